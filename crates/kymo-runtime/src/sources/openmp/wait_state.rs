//! What a thread's barriers and locks share with its tracker.

use core::cell::Cell;

use super::activity::ThreadActivity;
use crate::recorder::budget::{Stamp, ThreadBudget};
use crate::recorder::stride::Stride;

// The tracker's, once it has started.
thread_variable!(OPENMP_WAITS: Option<&'static Waits>);

#[derive(Clone, Copy, PartialEq)]
pub enum WaitKind {
    Barrier,
    /// A lock that is known to be taken.
    HeldLock,
    /// A lock that may be free. It is a wait only if taking it turns out to be slow.
    AnyLock,
}

/// The waits of one kind.
pub struct Skipping {
    /// While the stamp is this, they may skip the clock.
    pub stamp: Cell<Stamp>,
    pub stride: Stride,
}

/// The wait that the thread is in.
#[derive(Clone, Copy, Default)]
#[repr(u8)]
pub enum OpenWait {
    #[default]
    None,
    Skipped(WaitKind),
    /// A lock that may be free, since this tick.
    Attempt(ThreadActivity, u64),
    /// The tracker has switched to it, from this activity.
    Switched(ThreadActivity),
}

pub struct Waits {
    pub budget: Cell<&'static ThreadBudget>,
    pub open: Cell<OpenWait>,
    by_kind: [Skipping; 3],
}

impl Waits {
    pub fn new(budget: &'static ThreadBudget) -> Self {
        let by_kind = [(); 3].map(|()| Skipping { stamp: Cell::new(Stamp::NONE), stride: Stride::default() });
        Self { budget: Cell::new(budget), open: Cell::default(), by_kind }
    }

    pub fn install(&'static self, budget: &'static ThreadBudget) {
        self.budget.set(budget);
        self.open.take();
        OPENMP_WAITS.set(Some(self));
    }

    #[inline(always)]
    pub fn of(&self, kind: WaitKind) -> &Skipping {
        let [barriers, held_locks, any_locks] = &self.by_kind;
        match kind {
            WaitKind::Barrier => barriers,
            WaitKind::HeldLock => held_locks,
            WaitKind::AnyLock => any_locks,
        }
    }
}

pub fn forget() {
    OPENMP_WAITS.set(None);
}

#[inline(always)]
pub fn current() -> Option<&'static Waits> {
    OPENMP_WAITS.get()
}
