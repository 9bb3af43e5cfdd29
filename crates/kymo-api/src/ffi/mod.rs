//! All of this crate's `unsafe` code.

#[cfg(kymo_stubs)]
mod c_timer;
pub mod counters;
pub mod runtime;
pub mod shared_clock;
