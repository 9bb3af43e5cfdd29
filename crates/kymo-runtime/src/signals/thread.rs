//! What each thread's signals look like to the program, where the kernel has something else.

use core::cell::Cell;
use core::ffi::c_int;
use core::ops::Range;

use crate::os::memory;
use crate::os::pool::{Pool, Zeroed};

/// A sample needs a quarter of this. Go's runtime finds the stack installed, and runs its own handlers there.
const STACK_BYTES: usize = 128 << 10;

static THREADS: Pool<Thread> = Pool::new();
thread_slot!(this_thread: Thread = "kymo_signals_thread");

/// Used by its own thread only, and by the handlers that interrupt it.
pub struct Thread {
    pub sampling_signal: Cell<c_int>,
    /// The signals that the program believes blocked, and that are not.
    pub hidden: Cell<u64>,
    /// Signals that were really blocked along with those. If one no longer is, the mask was set past the wrappers.
    pub blocked_with_hidden: Cell<u64>,
    /// The signals that kymo needs and that are really blocked all the same, because one of the program's is pending.
    pub held: Cell<u64>,
    /// The alternate stack that the program believes in while kymo's is installed. Size 0 for none.
    pub program_stack: Cell<libc::stack_t>,
    stack_bottom: Cell<usize>,
}
// SAFETY: every field is valid as zeros.
unsafe impl Zeroed for Thread {}

impl Thread {
    /// kymo's signal stack.
    pub fn stack(&self) -> Range<usize> {
        self.stack_bottom.get()..self.stack_bottom.get() + STACK_BYTES
    }
}

#[inline]
pub fn current() -> Option<&'static Thread> {
    this_thread::get()
}

pub fn start(sampling_signal: c_int) -> Option<&'static Thread> {
    let thread = THREADS.take()?;
    if thread.stack_bottom.get() == 0 {
        thread.stack_bottom.set(memory::map_stack(STACK_BYTES)?);
    }
    thread.sampling_signal.set(sampling_signal);
    thread.hidden.set(0);
    thread.held.set(0);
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
