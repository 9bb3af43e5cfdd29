//! A lock that costs no locked instruction while only one thread has ever taken it.
//!
//! A locked instruction waits for the stores before it, and after a receive those are to memory that another rank's
//! core holds. So the first thread only raises a flag, and a second has the kernel order that for both of them.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicUsize, compiler_fence};

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query, sched_yield};

const NO_ONE: usize = 0;
const BEING_SHARED: usize = 1;
const SHARED: usize = 2;

pub struct Lock {
    /// The only thread to have come so far, or one of the constants.
    sole: AtomicUsize,
    /// Who holds the lock: before it is shared, and after.
    sole_holder: AtomicUsize,
    holder: AtomicUsize,
}

pub struct Held<'a>(&'a AtomicUsize);

impl Lock {
    pub const fn new() -> Self {
        let [sole, sole_holder, holder] = [const { AtomicUsize::new(NO_ONE) }; 3];
        Self { sole, sole_holder, holder }
    }

    /// `me` is an address that no other live thread gives.
    #[inline(always)]
    pub fn take(&self, me: usize) -> Held<'_> {
        if self.sole.load(Relaxed) == me {
            self.sole_holder.store(me, Relaxed);
            compiler_fence(SeqCst);
            if self.sole.load(Relaxed) == me {
                return Held(&self.sole_holder);
            }
            self.sole_holder.store(NO_ONE, Release);
        }
        self.take_slowly(me)
    }

    pub fn is_held_by(&self, me: usize) -> bool {
        self.sole_holder.load(Relaxed) == me || self.holder.load(Relaxed) == me
    }

    #[inline(never)]
    fn take_slowly(&self, me: usize) -> Held<'_> {
        if self.sole.load(Acquire) != SHARED && self.claim_or_share(me) {
            return self.take(me);
        }
        // A thread finds its own lock only after a signal handler jumped out of a call.
        while self.holder.compare_exchange(NO_ONE, me, Acquire, Relaxed).is_err_and(|holder| holder != me) {
            sched_yield();
        }
        Held(&self.holder)
    }

    /// True if this thread is the first to come.
    #[cold]
    fn claim_or_share(&self, me: usize) -> bool {
        let can_order = membarrier_query().contains_command(MembarrierCommand::PrivateExpedited);
        if self.sole.compare_exchange(NO_ONE, if can_order { me } else { SHARED }, SeqCst, SeqCst).is_ok() {
            return can_order;
        }
        if self.sole.fetch_update(SeqCst, SeqCst, |sole| (sole != SHARED).then_some(BEING_SHARED)).is_ok() {
            let _ = membarrier(MembarrierCommand::RegisterPrivateExpedited);
            let _ = membarrier(MembarrierCommand::PrivateExpedited);
            while ![NO_ONE, me].contains(&self.sole_holder.load(Acquire)) {
                sched_yield();
            }
            self.sole.store(SHARED, Release);
        }
        false
    }
}

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(NO_ONE, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_update_is_lost_while_a_second_and_a_third_thread_arrive() {
        const UPDATES: usize = 20_000;
        for _ in 0..50 {
            let (lock, total) = (Lock::new(), AtomicUsize::new(0));
            let update = || {
                for _ in 0..UPDATES {
                    let _held = lock.take(crate::arch::thread_pointer());
                    total.store(std::hint::black_box(total.load(Relaxed)) + 1, Relaxed);
                }
            };
            std::thread::scope(|scope| [(); 3].map(|()| _ = scope.spawn(update)));
            assert_eq!(total.into_inner(), 3 * UPDATES);
        }
    }
}
