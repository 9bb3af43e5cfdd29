//! The system calls that have no safe wrapper. All of this crate's `unsafe` is here.

mod before_main;
pub mod close;
mod disposition;
pub mod probe;
pub mod process;
pub mod residence;
pub mod signal;
pub mod witness;
