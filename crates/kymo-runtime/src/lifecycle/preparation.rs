//! What must be done before any library's constructor runs, whether or not the process is recorded.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::start_cost::Stopwatch;
use super::{exports, sanitizers};

static PREPARING_NS: AtomicU64 = AtomicU64::new(0);

/// If this library is not initialised first, the first library's call of `__gmon_start__` gets here instead.
pub fn prepare() {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    if !IS_PREPARED.swap(true, Relaxed) {
        sanitizers::start();
        let stopwatch = Stopwatch::start();
        exports::hide_missing();
        PREPARING_NS.store(stopwatch.elapsed_ns(), Relaxed);
    }
}

/// What [`prepare`] took, before there was an image to charge.
pub fn preparing_ns() -> u64 {
    PREPARING_NS.load(Relaxed)
}
