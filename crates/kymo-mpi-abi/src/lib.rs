//! The binary interfaces of MPI libraries: Open MPI's, MPICH's, and the standard one of MPI 5.
//!
//! | Module | Job |
//! |---|---|
//! | `families` | Every constant of each family. |
//! | `recognition` | Which family a loaded library is of. |
//! | `layout` | Reading handles and statuses from a program's memory. |
//!
//! The runtime's `header_tests.rs` checks all of it against the real headers and libraries.

#![no_std]

mod families;
#[allow(unsafe_code)]
mod layout;
#[allow(unsafe_code)]
mod recognition;

pub use families::{Abi, Handle, Handles, MPICH, OPEN_MPI, Predefined, STANDARD, UNDEFINED};
pub use layout::{MAX_STATUS_WORDS, Status};
pub use recognition::{LoadedSymbols, recognise};
