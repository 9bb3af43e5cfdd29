//! What the sampler keeps for each thread.

use core::cell::{Cell, UnsafeCell};

use kymo_format::sample;

use super::trigger::Trigger;
use crate::os::memory;
use crate::os::pool::{Pool, Zeroed};
use crate::recorder::lane::Lane;
use crate::recorder::threads::Identity;
use crate::unwind::Unwinder;

/// Also runs those of the program's handlers that ask for an alternate stack without having one.
pub const SIGNAL_STACK_BYTES: usize = 128 << 10;
/// Taking a sample needs about half of this, when it meets a new module.
const WORK_STACK_BYTES: usize = 48 << 10;

static THREADS: Pool<Thread> = Pool::new();
thread_slot!(this_thread: Thread = "kymo_sampler_thread");

/// Used by its own thread only, and by the handlers that interrupt it.
pub struct Thread {
    pub trigger: Trigger,
    pub lane: Lane,
    pub own_stack: Cell<(u64, u64)>,
    /// The signal stack's lowest address. The work stack lies above it.
    pub stacks: Cell<usize>,
    /// Whether the program believes that SIGURG is blocked.
    pub program_blocks: Cell<bool>,
    /// Whether it really is, because one of the program's own is pending.
    pub is_holding: Cell<bool>,
    /// The alternate stack that the program believes in while kymo's is installed. Size 0 for none.
    pub program_stack: Cell<libc::stack_t>,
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

impl Thread {
    pub fn work_stack_top(&self) -> usize {
        self.stacks.get() + SIGNAL_STACK_BYTES + WORK_STACK_BYTES
    }
}

#[inline]
pub fn current() -> Option<&'static Thread> {
    this_thread::get()
}

pub fn start(new: &Identity) -> Option<&'static Thread> {
    let thread = THREADS.take()?;
    if thread.stacks.get() == 0 {
        thread.stacks.set(memory::map_stack(SIGNAL_STACK_BYTES + WORK_STACK_BYTES)?);
    }
    thread.lane.start(new.number);
    thread.own_stack.set((new.stack.start, new.stack.end));
    thread.is_holding.set(false);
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
