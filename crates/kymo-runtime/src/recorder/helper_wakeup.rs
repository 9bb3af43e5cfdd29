//! Waking the helper thread, for work that is too slow for a signal handler.

use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

use rustix::thread::futex;

static REQUESTED: AtomicU32 = AtomicU32::new(0);

pub fn request() {
    crate::os::idle_helper::activate();
    if REQUESTED.swap(1, SeqCst) == 0 {
        let _ = futex::wake(&REQUESTED, futex::Flags::PRIVATE, 1);
    }
}

/// Returns after a request, or after the time given.
pub fn wait(nanoseconds: u64) {
    let timeout =
        futex::Timespec { tv_sec: (nanoseconds / 1_000_000_000) as _, tv_nsec: (nanoseconds % 1_000_000_000) as _ };
    let _ = futex::wait(&REQUESTED, futex::Flags::PRIVATE, 0, Some(&timeout));
    // An exchange, so that what came before a request that needed no wake-up is seen too.
    REQUESTED.swap(0, SeqCst);
}
