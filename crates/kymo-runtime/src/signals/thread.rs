//! The program's view of each thread's signals, where the kernel has something else. `mask` defines the terms.

use core::cell::Cell;
use core::ffi::c_int;
use core::ops::Range;

use crate::os::memory;

/// A sample needs a quarter of this. Go's runtime finds the stack installed, and runs its own handlers there.
const STACK_BYTES: usize = 128 << 10;

per_thread!(pub THREAD_SIGNALS: ThreadSignals);

/// Used by its own thread only, and by the handlers that interrupt it.
#[derive(zerocopy::FromZeros)]
pub struct ThreadSignals {
    pub sampling_signal: Cell<c_int>,
    /// The signals that the program has blocked, and kymo has not.
    pub hidden: Cell<u64>,
    /// Signals that were really blocked along with those. If one no longer is, the mask was set without the wrappers.
    pub blocked_with_hidden: Cell<u64>,
    /// The signals that kymo needs and that are really blocked all the same, because one of the program's is pending.
    pub held: Cell<u64>,
    program_stack: Cell<(usize, usize)>,
    stack_bottom: Cell<usize>,
}

impl ThreadSignals {
    /// The alternate stack that the program installed. Empty if it has none.
    pub fn program_stack(&self) -> Range<usize> {
        let (start, end) = self.program_stack.get();
        start..end
    }

    pub fn set_program_stack(&self, stack: Range<usize>) {
        self.program_stack.set((stack.start, stack.end));
    }
    /// kymo's signal stack.
    pub fn stack(&self) -> Range<usize> {
        self.stack_bottom.get()..self.stack_bottom.get() + STACK_BYTES
    }
}

#[inline]
pub fn current() -> Option<&'static ThreadSignals> {
    THREAD_SIGNALS.get()
}

pub fn start(sampling_signal: c_int) -> Option<&'static ThreadSignals> {
    THREAD_SIGNALS.start(|thread| {
        if thread.stack_bottom.get() == 0 {
            thread.stack_bottom.set(memory::map_stack(STACK_BYTES)?);
        }
        thread.sampling_signal.set(sampling_signal);
        thread.hidden.set(0);
        thread.held.set(0);
        Some(())
    })
}
