//! What the sampler keeps for each thread.

use core::cell::{Cell, UnsafeCell};

use kymo_format::sample;

use super::trigger::Trigger;
use crate::os::pool::{Pool, Zeroed};
use crate::recorder::lane::Lane;
use crate::recorder::threads::Identity;
use crate::unwind::Unwinder;

static THREADS: Pool<Thread> = Pool::new();
thread_slot!(this_thread: Thread = "kymo_sampler_thread");

/// Used by its own thread only, and by the handlers that interrupt it.
pub struct Thread {
    pub trigger: Trigger,
    pub lane: Lane,
    pub own_stack: Cell<(u64, u64)>,
    /// Only for the handler, which cannot interrupt itself.
    pub sampling: UnsafeCell<Sampling>,
}
// SAFETY: every field is valid as zeros.
unsafe impl Zeroed for Thread {}

pub struct Sampling {
    pub pace: Pace,
    pub encoder: sample::Context,
    pub unwinder: Unwinder,
}

#[derive(Default)]
pub struct Pace {
    pub previous_cost_ticks: u64,
    /// The lesser of the last two costs: one alone may include a preemption or a new module.
    pub usual_cost_ticks: u64,
    pub previous_end_tick: u64,
    /// Periods that passed without a sample, which the next one stands for.
    pub carried_periods: u64,
}

#[inline]
pub fn current() -> Option<&'static Thread> {
    this_thread::get()
}

pub fn start(new: &Identity) -> Option<&'static Thread> {
    let thread = THREADS.take()?;
    thread.lane.start(new.number);
    thread.own_stack.set((new.stack.start, new.stack.end));
    // SAFETY: the handler cannot find this thread's state yet.
    unsafe { (*thread.sampling.get()).pace = Pace::default() };
    this_thread::set(Some(thread));
    Some(thread)
}

pub fn end() {
    if let Some(thread) = current() {
        this_thread::set(None);
        // SAFETY: taken in `start`, and the slot is cleared.
        unsafe { THREADS.give_back(thread) };
    }
}

pub fn forget_all() {
    this_thread::set(None);
    THREADS.forget_all();
}

/// For the helper, which may only nudge them.
pub fn triggers() -> impl Iterator<Item = &'static Trigger> {
    THREADS.in_use().map(|thread| &thread.trigger)
}
