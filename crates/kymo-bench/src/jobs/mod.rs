//! Synthetic MPI jobs of any size, whose waits are known.

mod halo;
mod program;
mod ring;

pub use halo::Halo;
pub use ring::ring;

const CALL_NS: u64 = 100;
