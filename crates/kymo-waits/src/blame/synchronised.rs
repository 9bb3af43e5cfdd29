//! When one thread was last synchronised with each other thread: when either ended a wait of the other's, or both left
//! an all-to-all. A later wait can be due only to what they have done since.

use kymo_format::mpi::Communicator;
use kymo_job::{Process, Rank, Time};
use rustc_hash::FxHashMap;

use crate::graph::ThreadIndex;

const REMEMBERED_COMMUNICATORS: usize = 4;
/// Without a limit, memory could grow with the square of the ranks.
const REMEMBERED_THREADS: usize = 448;

/// An all-to-all that all members have arrived at.
#[derive(Clone, Copy)]
pub struct AllToAll {
    /// The process's own number for the communicator.
    pub communicator: u32,
    pub last_arrival: Time,
}

#[derive(Default)]
pub struct Synchronised<'a> {
    by_thread: FxHashMap<ThreadIndex, Time>,
    /// The ends of others' waits for this thread that `catch_up` has not reached yet. Latest first, once sorted.
    to_come: Vec<(Time, ThreadIndex)>,
    is_unsorted: bool,
    /// The latest on each communicator, latest first.
    all_to_alls: Vec<(AllToAll, Option<Communicator<'a>>)>,
}

impl<'a> Synchronised<'a> {
    pub fn was_awaited(&mut self, by: ThreadIndex, until: Time) {
        self.to_come.push((until, by));
        self.is_unsorted = true;
    }

    /// Takes in the waits for this thread that ended by `now`.
    #[inline]
    pub fn catch_up(&mut self, now: Time) {
        if std::mem::take(&mut self.is_unsorted) {
            self.to_come.sort_unstable_by(|a, b| b.cmp(a));
        }
        while let Some((time, other)) = self.to_come.pop_if(|(time, _)| *time <= now) {
            self.add_pair(other, time);
        }
    }

    #[inline]
    pub fn add_pair(&mut self, other: ThreadIndex, time: Time) {
        let kept = self.by_thread.entry(other).or_insert(time);
        *kept = time.max(*kept);
        if self.by_thread.len() > REMEMBERED_THREADS {
            self.forget_older_half();
        }
    }

    /// A wait for a forgotten thread is then compared over a longer time.
    #[cold]
    fn forget_older_half(&mut self) {
        let mut times = Vec::from_iter(self.by_thread.iter().map(|(&thread, &time)| (time, thread)));
        let middle = *times.select_nth_unstable(REMEMBERED_THREADS / 2).1;
        self.by_thread.retain(|&thread, &mut time| (time, thread) > middle);
    }

    pub fn add_all_to_all(&mut self, process: &'a Process, latest: AllToAll) {
        let members = match self.all_to_alls.iter().position(|(known, _)| known.communicator == latest.communicator) {
            Some(place) => self.all_to_alls.remove(place).1,
            None => process.recorded.mpi.definitions.communicator(latest.communicator),
        };
        self.all_to_alls.truncate(REMEMBERED_COMMUNICATORS - 1);
        self.all_to_alls.reserve_exact(1);
        self.all_to_alls.insert(0, (latest, members));
    }

    /// The last synchronisation with `thread`, whose rank is `rank` in a world of size `ranks`. Both threads are known
    /// to be in the communicator numbered `shared`.
    #[inline]
    pub fn last_with(&self, thread: ThreadIndex, rank: Rank, ranks: u32, shared: Option<u32>) -> Option<Time> {
        // A search that misses a member of a reordered group only makes the answer earlier.
        let has_it = |Communicator { members, remote, .. }| {
            members.len() + remote.len() >= ranks as usize
                || [members, remote].iter().any(|it| it.binary_search(&rank.0).is_ok())
        };
        let both = self
            .all_to_alls
            .iter()
            .find(|(it, members)| Some(it.communicator) == shared || members.is_some_and(has_it));
        both.map(|(it, _)| it.last_arrival).max(self.by_thread.get(&thread).copied())
    }
}
