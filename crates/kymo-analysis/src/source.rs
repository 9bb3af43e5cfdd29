//! The reading side of a source: what its facts mean, what its figures lack, what it cost, and its spans.
//!
//! Every process's names, counts and notices are in its `recorded`, whatever their kind, and its chunks in
//! `recorded.image`. Names that go on the stack of open regions need nothing here: they are timed as regions.

use kymo_format::fact::Notice;
use kymo_job::{Name, Process, ThreadNumber};

use crate::finding::Gap;
use crate::spans::{Edges, Interval, Label, Labels, Records};
use crate::{Analysis, Passes};

/// The estimated overhead of recording some events. Samples measure their own.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub events: u64,
    pub seconds: f64,
}

impl Cost {
    pub fn of(events: u64, each_ns: u64) -> Self {
        Self { events, seconds: events as f64 * each_ns as f64 / 1e9 }
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let add = |a: Self, b: Self| Self { events: a.events.saturating_add(b.events), seconds: a.seconds + b.seconds };
        costs.fold(Self::default(), add)
    }
}

/// One thread of a process, or all of it.
#[derive(Clone, Copy, PartialEq)]
pub enum Threads {
    All,
    Only(ThreadNumber),
}

impl Threads {
    pub fn has(self, thread: ThreadNumber) -> bool {
        self == Self::All || self == Self::Only(thread)
    }
}

/// A source's own number for a track that is no thread of the program.
pub type TrackKey = (u64, u32);

/// Every method is optional.
pub trait Source: Sync {
    /// Explains a notice, if it is this source's. `who` names the processes that recorded it. `why` is empty, or a
    /// colon and the system's error.
    fn explain(&self, _notice: Notice, _who: &str, _why: &str) -> Option<Gap> {
        None
    }

    /// This source's gaps in the selected processes. It may use the results of `passes`, and of no others.
    fn gaps(&self, _analysis: &Analysis, _passes: Passes) -> Vec<Gap> {
        Vec::new()
    }

    /// This source's overhead in the selected time. It may use the results of [`Passes::COST`].
    fn cost(&self, _analysis: &Analysis, _process: &Process, _threads: Threads) -> Cost {
        Cost::default()
    }

    /// The labels that a name's spans can have, if the name is this source's. [`Labels::of_name`] gives the first.
    fn labels(&self, _analysis: &Analysis, _process: &Process, _id: u32, _name: &Name) -> Option<Vec<Label>> {
        None
    }

    /// Lists of labels for the names whose definitions were lost.
    fn stand_in_labels(&self) -> Vec<Vec<Label>> {
        Vec::new()
    }

    /// This source's spans on one of the program's threads.
    fn thread_spans<'a>(
        &self,
        _analysis: &'a Analysis,
        _records: &'a Records,
        _thread: ThreadNumber,
        _labels: &'a Labels,
    ) -> Option<Box<dyn Edges + 'a>> {
        None
    }

    /// The key and name of each track that this source adds to a process, such as a device's stream.
    fn tracks(&self, _records: &Records) -> Vec<(TrackKey, String)> {
        Vec::new()
    }

    /// The spans of one of [`Self::tracks`], in roughly the order of time.
    fn track_spans(&self, _records: &Records, _track: TrackKey, _labels: &Labels, _visit: &mut dyn FnMut(Interval)) {}
}
