//! A lock for data that threads seldom contend for. Not for signal handlers, which could interrupt its holder.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

#[derive(zerocopy::FromZeros)]
pub struct SpinLock<T> {
    is_locked: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: only the thread that set the flag touches the value.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    pub const fn new(value: T) -> Self {
        Self { is_locked: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        while self.is_locked.swap(true, Acquire) {
            rustix::thread::sched_yield();
        }
        // SAFETY: this thread holds the lock.
        let result = work(unsafe { &mut *self.value.get() });
        self.is_locked.store(false, Release);
        result
    }

    /// `None` if the lock is held.
    pub fn try_with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        (!self.is_locked.swap(true, Acquire)).then(|| {
            // SAFETY: this thread holds the lock.
            let result = work(unsafe { &mut *self.value.get() });
            self.is_locked.store(false, Release);
            result
        })
    }

    /// # Safety
    /// The holder, if there is one, must never run again. That is so for the parent's other threads, in a forked child.
    pub unsafe fn force_unlock(&self) {
        self.is_locked.store(false, Release);
    }
}
