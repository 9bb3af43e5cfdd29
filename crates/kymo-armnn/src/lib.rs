//! The server that an Arm NN application connects to, to send its counters and its timeline.
//!
//! The socket's name is fixed, so a host has one server. The first `kymo run` starts it, and each keeps a
//! [`Registration`] with it while its program runs. An application's connection is a *peer*. The server goes on until
//! its last peer has closed, because Arm NN aborts its application if the server closes first.
//!
//! | Module | Does |
//! |---|---|
//! | `registration` | The side of `kymo run`: finds or starts the server, and waits for its records at the end. |
//! | `handshake` | What the two sides tell each other. |
//! | `server` | Accepts connections. |
//! | `launches` | The server's side of a registration: what one launch wants recorded. |
//! | `peer` | Reads one application's connection to its end. |
//! | `process`, `peer_state` | Whose connection that is, and what a process's connections share. |
//! | `protocol` | Arm NN's packets, which are untrusted. |
//! | `session`, `timeline`, `readings` | Turn packets into the records of [`kymo_format::armnn`]. |
//! | `time_conversion` | From Arm NN's nanoseconds to the process's ticks. |
//! | `capture_settings` | Follows the counters and period that the process asks for. |
//! | `spool` | Writes the records on another thread, so that reading never waits for the disk. |

#![forbid(unsafe_code)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod capture_settings;
mod handshake;
mod launches;
mod peer;
mod peer_state;
mod process;
mod protocol;
mod readings;
mod registration;
mod server;
mod session;
mod spool;
#[cfg(test)]
mod tests;
mod time_conversion;
mod timeline;

pub use handshake::{Extent, Outcome};
pub use registration::Registration;
pub use server::Server;

/// Ignores poisoning. Whatever a panic left half done matters less than the application, which aborts if its connection
/// closes.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
