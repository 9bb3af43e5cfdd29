//! The start and end of a barrier or of taking a lock. Where one is hot, most cost a count and a comparison here, and never
//! reach the tracker.

use kymo_format::openmp::Activity;

use super::activity::ThreadActivity;
use super::tracker;
use super::wait_state::{self, OpenWait, Skipping, WaitKind};

/// `address` gives that of the program's call.
#[inline(always)]
pub fn begin(kind: WaitKind, activity: Activity, address: impl FnOnce() -> u64) {
    let Some(waits) = wait_state::current() else { return };
    let Skipping { stamp, stride } = waits.of(kind);
    if stamp.get() == waits.budget.get().stamp() && stride.skip() {
        waits.open.set(OpenWait::Skipped(kind));
    } else {
        waits.open.set(tracker::begin_wait(kind, ThreadActivity::at(activity, address())));
    }
}

/// False if the thread was in no wait, as after it has run tasks in one.
#[inline(always)]
pub fn end(kind: WaitKind) -> bool {
    let Some(waits) = wait_state::current() else { return false };
    match waits.open.get() {
        OpenWait::None => return false,
        OpenWait::Skipped(_) if waits.of(kind).stamp.get() == waits.budget.get().stamp() => {
            waits.open.set(OpenWait::None)
        }
        _ => tracker::end_wait(kind, waits),
    }
    true
}

/// Runs `call` as a wait.
#[inline(always)]
pub fn during<T>(kind: WaitKind, activity: Activity, address: u64, call: impl FnOnce() -> T) -> T {
    begin(kind, activity, || address);
    let result = call();
    if !end(kind) && kind == WaitKind::Barrier {
        tracker::switch(ThreadActivity::WORK);
    }
    result
}
