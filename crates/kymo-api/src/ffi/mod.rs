//! All of this crate's `unsafe` code.

#[cfg(kymo_stubs)]
mod c_timer;
pub mod runtime;
pub mod shared_clock;
