//! The system calls that have no safe wrapper. All of this crate's `unsafe` is here.

mod before_main;
pub mod close;
mod disposition;
pub mod embedded_pages;
pub mod kernel_features;
pub mod process;
pub mod signal;
pub mod signal_probe;
