//! What a thread's samples say beside their stacks. The thread writes it, and its signal handler and the helper read it.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use kymo_format::situation::{LockId, Situation};

#[derive(zerocopy::FromZeros)]
pub struct SharedSituation {
    /// The OpenMP region that it last joined as a worker, or 0.
    pub region: AtomicU32,
    /// Its number in its first OpenMP team, plus one.
    pub openmp_number: AtomicU32,
    /// Of OpenMP's locks: the one that it waits for, and the two that it took last.
    awaited_lock: AtomicU32,
    held_lock: AtomicU32,
    outer_lock: AtomicU32,
    /// Of its last two samples of CPU time, the older first.
    sample_ticks: [AtomicU64; 2],
}

impl SharedSituation {
    pub fn clear(&self) {
        for word in [&self.region, &self.openmp_number, &self.awaited_lock, &self.held_lock, &self.outer_lock] {
            word.store(0, Relaxed);
        }
        self.sample_ticks.iter().for_each(|tick| tick.store(0, Relaxed));
    }

    pub fn get(&self) -> Situation {
        let [awaited_lock, held_lock] = [&self.awaited_lock, &self.held_lock].map(|lock| LockId(lock.load(Relaxed)));
        Situation { region: self.region.load(Relaxed), awaited_lock, held_lock, ..Situation::default() }
    }

    #[inline(always)]
    pub fn await_lock(&self, lock: LockId) {
        self.awaited_lock.store(lock.0, Relaxed);
    }

    #[inline(always)]
    pub fn take_lock(&self, lock: LockId) {
        self.awaited_lock.store(0, Relaxed);
        self.outer_lock.store(self.held_lock.load(Relaxed), Relaxed);
        self.held_lock.store(lock.0, Relaxed);
    }

    /// Does nothing for a lock that is not among the last two.
    #[inline(always)]
    pub fn release_lock(&self, lock: LockId) {
        let outer = self.outer_lock.load(Relaxed);
        if self.held_lock.load(Relaxed) == lock.0 {
            self.held_lock.store(outer, Relaxed);
        } else if outer != lock.0 {
            return;
        }
        self.outer_lock.store(0, Relaxed);
    }

    pub fn note_sample(&self, tick: u64) {
        let [older, newer] = &self.sample_ticks;
        older.store(newer.load(Relaxed), Relaxed);
        newer.store(tick, Relaxed);
    }

    /// One sample may be chance, so it takes two.
    pub fn has_worked_since(&self, tick: u64) -> bool {
        let [older, _] = &self.sample_ticks;
        older.load(Relaxed) > tick
    }
}
