//! When one lane was last in step with each other: when one of them ended a wait of the other's, or both met.

use kymo_format::mpi::Communicator;
use rustc_hash::FxHashMap;

use kymo_job::Process;
use kymo_job::Time;

const REMEMBERED_MEETINGS: usize = 4;

#[derive(Default)]
pub struct InStep<'a> {
    /// By the other lane.
    paired: FxHashMap<u32, Time>,
    /// When others' waits for this lane ended, and whose, where it has not been followed that far. Latest first.
    to_come: Vec<(Time, u32)>,
    is_unsorted: bool,
    /// By the process's number for the communicator, latest first.
    meetings: Vec<(u32, Option<Communicator<'a>>, Time)>,
}

impl<'a> InStep<'a> {
    pub fn was_awaited(&mut self, by: u32, until: Time) {
        self.to_come.push((until, by));
        self.is_unsorted = true;
    }

    /// Takes in the waits for this lane that ended by `now`.
    pub fn catch_up(&mut self, now: Time) {
        if std::mem::take(&mut self.is_unsorted) {
            self.to_come.sort_unstable_by(|a, b| b.cmp(a));
        }
        while let Some((time, other)) = self.to_come.pop_if(|(time, _)| *time <= now) {
            self.pair(other, time);
        }
    }

    pub fn pair(&mut self, other: u32, time: Time) {
        let kept = self.paired.entry(other).or_insert(time);
        *kept = time.max(*kept);
    }

    pub fn meet(&mut self, process: &'a Process, number: u32, time: Time) {
        let known = self.meetings.iter().position(|meeting| meeting.0 == number).map(|at| self.meetings.remove(at).1);
        self.meetings.truncate(REMEMBERED_MEETINGS - 1);
        self.meetings
            .insert(0, (number, known.unwrap_or_else(|| process.recorded.mpi.definitions.communicator(number)), time));
    }

    /// With a lane of `rank`, in a world of `ranks`. Both are known to be in the communicator numbered `shared`.
    #[inline]
    pub fn last_with(&self, lane: u32, rank: u32, ranks: u32, shared: Option<u32>) -> Option<Time> {
        // A search that misses a member of a reordered group only makes the answer earlier.
        let has_it = |Communicator { members, remote, .. }| {
            members.len() + remote.len() >= ranks as usize
                || [members, remote].iter().any(|it| it.binary_search(&rank).is_ok())
        };
        let met = self.meetings.iter().find(|meeting| Some(meeting.0) == shared || meeting.1.is_some_and(has_it));
        met.map(|meeting| meeting.2).max(self.paired.get(&lane).copied())
    }
}
