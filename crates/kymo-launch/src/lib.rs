//! The parent of a program that kymo records.
//!
//! [`record`] checks the program, unpacks the runtime, claims a rank in an experiment, starts the program, relays its
//! signals, and ends as it did. The program dies with its parent, so once it runs the parent does nothing that can
//! fail or block: copying and summarising happen in forked workers. This crate prints nothing.
//!
//! [`Kit`] hands out the other embedded files: what a program needs to call the API. [`control`] steers a running job.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod arch;
mod archive;
mod armnn;
mod cache;
mod checks;
pub mod control;
mod directory;
mod embedded;
mod ending;
mod environment;
mod error;
mod exclusions;
#[allow(unsafe_code)]
mod ffi;
mod files;
mod job;
mod kit;
mod numbering;
mod process_stat;
mod program;
mod record;
mod relay;
mod rendezvous;
mod siblings;
mod spawned;
pub mod true_time;
mod vdso;

pub use checks::{Check, Status, check_machine, why_unavailable};
pub use error::{Error, OWN_FAILURE};
pub use exclusions::FindExcluded;
pub use kit::{FortranCompiler, Kit, KitError};
pub use kymo_armnn::Extent as ArmnnExtent;
pub use record::{Message, Request, record};
pub use spawned::SpawnedWorker;
