//! The server that an Arm NN application connects to, to send its counters and its timeline.
//!
//! The socket's name is fixed, so a host has one server. The first `kymo run` starts it, and every one holds a
//! [`Tenancy`] of it while its program runs. The server outlives them all until its last peer has closed, because
//! closing first aborts the application.
//!
//! | Module | Does |
//! |---|---|
//! | `tenancy` | The side of `kymo run`: finds or starts the server, and waits for its records at the end. |
//! | `terms` | What the two sides tell each other. |
//! | `server` | Accepts connections. |
//! | `tenant` | The server's side of a tenancy: what one launch wants recorded. |
//! | `peer` | Reads one application's connection to its end. |
//! | `process`, `ledger` | Whose connection that is, and what a process's connections share. |
//! | `protocol` | Arm NN's packets, which are untrusted. |
//! | `session`, `timeline`, `readings`, `ticks` | Turn packets into the records of [`kymo_format::armnn`]. |
//! | `wishes` | Follows the counters and period that the process asks for. |
//! | `spool` | Writes those on another thread, so that reading never waits for the disk. |

#![forbid(unsafe_code)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod ledger;
mod peer;
mod process;
mod protocol;
mod readings;
mod server;
mod session;
mod spool;
mod tenancy;
mod tenant;
mod terms;
#[cfg(test)]
mod tests;
mod ticks;
mod timeline;
mod wishes;

pub use server::Server;
pub use tenancy::Tenancy;
pub use terms::{Extent, Outcome};

/// A thread that panicked has left nothing half done that is worth an application's connection.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
