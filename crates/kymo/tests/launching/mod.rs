//! `kymo run` around the program: its processes and signals, its job, and the machine that it finds.

mod brief_lives;
mod doctor;
mod jobs;
mod launch;
mod processes;
mod shared_files;
mod signals;
mod slurm;
