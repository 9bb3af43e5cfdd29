//! The kernel's id of a thread. It is not the thread's *number*, which counts the threads of one image from 0.

use core::sync::atomic::{AtomicU32, Ordering};

use zerocopy::FromZeros;

/// 0 names the calling thread in some system calls, and no thread elsewhere.
#[derive(Clone, Copy, PartialEq, FromZeros)]
pub struct Tid(pub u32);

impl Tid {
    pub fn current() -> Self {
        Self(rustix::thread::gettid().as_raw_pid() as u32)
    }

    /// The `clockid_t` of the thread's user time, in the kernel's encoding.
    pub fn user_clock(self) -> i32 {
        !(self.0 as i32) << 3 | 5
    }

    /// The `clockid_t` of the thread's user and system time, as the kernel's ticks count them.
    pub fn ticked_clock(self) -> i32 {
        !(self.0 as i32) << 3 | 4
    }

    /// The `clockid_t` of the thread's user and system time, as the scheduler counts it.
    pub fn cpu_clock(self) -> i32 {
        !(self.0 as i32) << 3 | 6
    }
}

/// An `Option<Tid>` that threads share.
#[derive(FromZeros)]
pub struct AtomicTid(pub(super) AtomicU32);

impl AtomicTid {
    pub fn load(&self, order: Ordering) -> Option<Tid> {
        Some(Tid(self.0.load(order))).filter(|tid| tid.0 != 0)
    }

    pub fn store(&self, tid: Option<Tid>, order: Ordering) {
        self.0.store(tid.map_or(0, |tid| tid.0), order);
    }
}
