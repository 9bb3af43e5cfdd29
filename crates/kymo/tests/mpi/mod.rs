//! MPI programs, on real libraries and launchers.

mod attaching;
mod recording;
mod waits;
mod wide_jobs;
mod workloads;
