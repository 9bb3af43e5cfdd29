//! A biased lock: it costs no atomic instruction while only one thread has ever taken it.
//!
//! An atomic instruction waits for the stores before it, and after a receive those are to memory that another rank's
//! core holds. So the first thread only sets a flag, with plain stores. A second thread calls `membarrier`, which
//! orders those stores for both, and from then on every thread uses a spin lock.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicUsize, compiler_fence};

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query, sched_yield};

const NONE: usize = 0;
const BEING_REVOKED: usize = 1;
const SHARED: usize = 2;

pub struct BiasedLock {
    /// The only thread to have taken the lock so far, or one of the constants.
    bias: AtomicUsize,
    /// Who holds the lock: before it is shared, and after.
    biased_holder: AtomicUsize,
    shared_holder: AtomicUsize,
}

pub struct LockGuard<'a>(&'a AtomicUsize);

impl BiasedLock {
    pub const fn new() -> Self {
        let [bias, biased_holder, shared_holder] = [const { AtomicUsize::new(NONE) }; 3];
        Self { bias, biased_holder, shared_holder }
    }

    /// `thread` is an address that no other live thread gives.
    #[inline(always)]
    pub fn lock(&self, thread: usize) -> LockGuard<'_> {
        if self.bias.load(Relaxed) == thread {
            self.biased_holder.store(thread, Relaxed);
            compiler_fence(SeqCst);
            if self.bias.load(Relaxed) == thread {
                return LockGuard(&self.biased_holder);
            }
            self.biased_holder.store(NONE, Release);
        }
        self.lock_slowly(thread)
    }

    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.bias.load(Relaxed) == SHARED
    }

    pub fn is_held_by(&self, thread: usize) -> bool {
        self.biased_holder.load(Relaxed) == thread || self.shared_holder.load(Relaxed) == thread
    }

    #[inline(never)]
    fn lock_slowly(&self, thread: usize) -> LockGuard<'_> {
        if self.bias.load(Acquire) != SHARED && self.take_or_revoke_bias(thread) {
            return self.lock(thread);
        }
        // The holder can be this same thread if a signal handler jumped out of a call. The lock is then taken over.
        while self
            .shared_holder
            .compare_exchange(NONE, thread, Acquire, Relaxed)
            .is_err_and(|shared_holder| shared_holder != thread)
        {
            sched_yield();
        }
        LockGuard(&self.shared_holder)
    }

    /// True if the lock is now biased to this thread. Otherwise it is shared from here on.
    #[cold]
    fn take_or_revoke_bias(&self, thread: usize) -> bool {
        let can_order = membarrier_query().contains_command(MembarrierCommand::PrivateExpedited);
        if self.bias.compare_exchange(NONE, if can_order { thread } else { SHARED }, SeqCst, SeqCst).is_ok() {
            return can_order;
        }
        if self.bias.fetch_update(SeqCst, SeqCst, |bias| (bias != SHARED).then_some(BEING_REVOKED)).is_ok() {
            let _ = membarrier(MembarrierCommand::RegisterPrivateExpedited);
            let _ = membarrier(MembarrierCommand::PrivateExpedited);
            while ![NONE, thread].contains(&self.biased_holder.load(Acquire)) {
                sched_yield();
            }
            self.bias.store(SHARED, Release);
        }
        false
    }
}

impl Drop for LockGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(NONE, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_update_is_lost_while_a_second_and_a_third_thread_arrive() {
        const UPDATES: usize = 20_000;
        for _ in 0..50 {
            let (lock, total) = (BiasedLock::new(), AtomicUsize::new(0));
            let update = || {
                for _ in 0..UPDATES {
                    let _held = lock.lock(crate::arch::thread_pointer());
                    total.store(std::hint::black_box(total.load(Relaxed)) + 1, Relaxed);
                }
            };
            std::thread::scope(|scope| [(); 3].map(|()| _ = scope.spawn(update)));
            assert_eq!(total.into_inner(), 3 * UPDATES);
        }
    }
}
