//! The time of day, as the runtime reads it.

use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

/// Not through the C library, where a preloaded wrapper such as libfaketime would put it off the records' time.
pub fn since_epoch() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Realtime)).unwrap_or_default()
}

pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + since_epoch()
}
