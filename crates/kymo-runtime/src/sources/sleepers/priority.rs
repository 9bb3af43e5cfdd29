//! Tells the *working* threads, whose sleeps may hold the program up, from the *idle* ones, which get few visits.

use core::sync::atomic::Ordering::Relaxed;

use super::watch::{Moment, Watch};
use crate::recorder::threads::{self, ThreadRecord};

/// A thread that was sampled twice within this many periods is computing. Other signs of work count for as long.
const RECENT_PERIODS: u64 = 128;
/// In a process with more threads, one that has been in one sleep for so many periods is taken for parked.
const FEW_THREADS: usize = 16;
const PARKED_PERIODS: u64 = 32;

/// For one round of visits.
pub struct Priority {
    parked_ns: u64,
    recent_tick: u64,
    has_few_threads: bool,
    /// Whether the program may be waiting for a thread that does not compute.
    is_held_up: bool,
}

impl Priority {
    /// `waited_tick` is when a thread that [`Self::leads`] was last found waiting for another.
    pub fn new(moment: Moment, waited_tick: u64) -> Self {
        let recent_tick = moment.tick_before(RECENT_PERIODS * moment.period_ns);
        let parked_ns = PARKED_PERIODS * moment.period_ns;
        let has_few_threads = threads::all().nth(FEW_THREADS).is_none();
        // No thread of a new process has had the time to be sampled.
        let can_tell = has_few_threads || moment.now_ns > parked_ns;
        let computes = |thread: &ThreadRecord| thread.situation.has_worked_since(recent_tick);
        let is_held_up = waited_tick > recent_tick || can_tell && !threads::all().any(computes);
        Self { parked_ns, recent_tick, has_few_threads, is_held_up }
    }

    /// The first thread, those that compute, and OpenMP's, whose team spins while one of them sleeps.
    pub fn leads(&self, thread: &ThreadRecord) -> bool {
        thread.number() == Some(0)
            || thread.situation.openmp_number.load(Relaxed) > 0
            || thread.situation.has_worked_since(self.recent_tick)
    }

    pub fn is_working(&self, thread: &ThreadRecord, watch: &Watch) -> bool {
        let is_parked = !self.has_few_threads && watch.still_ns() > self.parked_ns;
        self.leads(thread) || watch.lock_tick() > self.recent_tick || self.is_held_up && !is_parked
    }
}
