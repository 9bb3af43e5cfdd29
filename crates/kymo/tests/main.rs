//! kymo as its users meet it, a folder for each subject. They are one program, since each more takes seconds to build.

mod docs;
mod experiments;
mod gains;
mod harm;
mod instrumentation;
mod launching;
mod live;
mod loops;
mod mpi;
mod project;
mod reports;
mod sources;
mod stacks;
mod support;
mod time;
mod torture;
