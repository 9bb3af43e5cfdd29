//! Synthetic MPI jobs of any size, whose waits are known.

mod halo;
mod padded;
mod program;
mod ring;

pub use halo::Halo;
pub use padded::padded;
pub use ring::ring;

const CALL_NS: u64 = 100;
