//! The machine's best clock, with or without kymo. All of it may run in a signal handler.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kymo_clock::Clock;
pub use kymo_clock::Support;

use crate::ffi::shared_clock;

/// From an arbitrary origin, at [`frequency`].
#[inline]
pub fn cycles() -> u64 {
    shared_clock::with(Clock::cycles)
}

/// From an arbitrary origin.
pub fn microseconds() -> u64 {
    shared_clock::with(Clock::microseconds)
}

/// Cycles a second. A hardware counter is measured, so this waits until 50 ms after the timer's first use.
pub fn frequency() -> u64 {
    static HERTZ: AtomicU64 = AtomicU64::new(0);
    if HERTZ.load(Relaxed) == 0 {
        let _ = HERTZ.compare_exchange(0, shared_clock::with(Clock::frequency), Relaxed, Relaxed);
    }
    HERTZ.load(Relaxed)
}

pub fn cycle_support() -> Support {
    shared_clock::with(|clock| clock.component().cycle_support())
}

pub fn microsecond_support() -> Support {
    shared_clock::with(|clock| clock.component().microsecond_support())
}
