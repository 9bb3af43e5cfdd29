//! What a replay supposes.

use std::collections::BTreeMap;
use std::ops::Range;

use kymo_job::mpi::SiteId;
use kymo_job::{FunctionId, Location, ProcessIndex, Time};
use serde::{Deserialize, Serialize};

use crate::activity::Activity;

/// The default changes nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Scenario {
    pub changes: Vec<Change>,
    /// Added to each message.
    pub latency_ns: f64,
    /// Messages move without their other end's calling MPI.
    pub has_progress: bool,
    /// No rank waits for another.
    pub has_no_waits: bool,
    /// The work that the first change removes is shared evenly among the ranks in which it holds.
    pub evens_ranks: bool,
}

impl Scenario {
    pub fn of(changes: impl IntoIterator<Item = Change>) -> Self {
        Self { changes: changes.into_iter().collect(), ..Self::default() }
    }
}

/// Makes some work take a share of its time. Where several changes concern the same work, their shares multiply.
#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub work: Work,
    pub left: Left,
    /// Ascending. Empty for the whole run.
    pub during: Vec<Range<Time>>,
    /// What is left of the work is spread evenly over all the ranks and threads of its job.
    pub is_spread: bool,
}

impl Change {
    pub fn new(work: Work, left: Left) -> Self {
        Self { work, left, during: Vec::new(), is_spread: false }
    }

    pub fn removing(work: Work) -> Self {
        Self::new(work, Left::Everywhere(0.0))
    }
}

/// The share of its time that work keeps.
#[derive(Clone, Serialize, Deserialize)]
pub enum Left {
    Everywhere(f32),
    /// In other processes, the change does not hold.
    In(BTreeMap<ProcessIndex, f32>),
}

impl Left {
    pub(super) fn of(&self, process: ProcessIndex) -> Option<f32> {
        match self {
            Self::Everywhere(share) => Some(*share),
            Self::In(shares) => shares.get(&process).copied(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Work {
    /// All time outside MPI.
    All,
    /// The time outside MPI that is in no sample.
    Unplaced,
    /// Any of these functions, with all that it calls but MPI.
    Within(Vec<FunctionId>),
    /// A function's own lines, with what they call in the language's libraries.
    Own(FunctionId),
    /// Lines, each in one state. Ascending.
    Lines(Vec<Activity>),
    /// Taking, awaiting and releasing locks, in the function of this site.
    Locking(Location),
    /// A share of the time that MPI calls take beyond waiting, by site.
    Transfers(Vec<(SiteId, f32)>),
}
