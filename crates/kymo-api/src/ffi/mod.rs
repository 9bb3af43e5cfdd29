//! The `unsafe` code beneath the Rust API.

pub mod counters;
pub mod runtime;
pub mod shared_clock;
