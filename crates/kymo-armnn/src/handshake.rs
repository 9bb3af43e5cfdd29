//! What `kymo run` and the server tell each other.

use std::time::Duration;

pub const WELCOME: u8 = b'W';
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// What became of a launch's connections. The greatest of their outcomes is the launch's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    NoPeer,
    Recorded,
    /// The server died, or could not even write what it had lost.
    Incomplete,
}

/// What to record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Everything,
    /// With the timeline off.
    Counters,
}
