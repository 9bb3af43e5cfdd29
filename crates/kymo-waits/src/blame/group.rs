//! What is gathered for each group of like waits.
//!
//! Two threads that were synchronised at one moment differ, by the time that one waits for the other, by exactly what
//! the late one did more of since. Single waits are often too short to hold a sample, so like waits are pooled.

use std::collections::BTreeMap;

use kymo_job::mpi::SiteId;
use kymo_job::{Cluster, ProcessIndex, ThreadNumber, Time};
use serde::{Deserialize, Serialize};

use super::origins::Origin;
use super::phases::Phase;
use crate::activity::Activity;
use crate::graph::{ThreadIndex, WaitKind};
use crate::unsampled::{ThreadTimes, Unsampled};

/// Up to this many parts are searched one by one. They are seldom in the cache, so a scan beats a binary search.
const FEW_PARTS: usize = 16;

/// What fills a stretch of a thread's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Doing {
    /// Outside MPI. The samples say more.
    Work,
    Known(Activity),
    /// With the index of its group among the thread's.
    Waiting(u32),
}

/// What the waits of a group have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupKey {
    pub site: SiteId,
    pub kind: WaitKind,
    /// `None` for small waits, once there are too many groups.
    pub late: Option<ThreadIndex>,
    /// From 0 to 2: the waits' length relative to the time in which they built up. Long ones would drown among short.
    pub steepness: u8,
    pub phases: JointPhase,
    pub is_selected: bool,
}

/// The phases of the threads that a wait concerns.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JointPhase {
    pub own: Phase,
    pub late: Phase,
    /// Where the chain of waits begins, unless that is the late thread itself.
    pub origin: Origin,
}

/// What one thread did before some waits, in nanoseconds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ActivitySums {
    pub work_ns: f64,
    /// Sorted by `Doing`. The sampled parts are included in `work_ns`.
    pub parts: Vec<(Doing, f64)>,
    /// Of the sampled parts. A run of samples in one function is uncertain only at its ends, so it counts as one.
    pub variance_ns2: f64,
}

impl ActivitySums {
    #[inline(always)]
    pub fn add(&mut self, doing: Doing, nanoseconds: f64) {
        match doing {
            _ if nanoseconds == 0.0 => {}
            Doing::Work => self.work_ns += nanoseconds,
            _ => match self.parts.iter_mut().take(FEW_PARTS).find(|part| part.0 == doing) {
                Some(part) => part.1 += nanoseconds,
                None => self.add_by_search(doing, nanoseconds),
            },
        }
    }

    #[inline(never)]
    fn add_by_search(&mut self, doing: Doing, nanoseconds: f64) {
        match self.parts.binary_search_by_key(&doing, |part| part.0) {
            Ok(index) => self.parts[index].1 += nanoseconds,
            Err(index) => {
                // There may be a million of these, so they grow by little.
                if self.parts.len() == self.parts.capacity() {
                    self.parts.reserve_exact((self.parts.len() / 2).max(4));
                }
                self.parts.insert(index, (doing, nanoseconds));
            }
        }
    }
}

/// What both threads did before a group's waits.
#[derive(Clone, Default)]
pub struct Evidence {
    pub late: ActivitySums,
    pub own: ActivitySums,
    /// The waiting that the two sums stand for, and the part of it that was examined.
    pub explained_ns: f64,
    pub examined_ns: f64,
}

impl Evidence {
    /// A `sign` of -1 takes out what was added.
    pub fn add(&mut self, other: &Self, sign: f64) {
        for (sums, more) in [(&mut self.late, &other.late), (&mut self.own, &other.own)] {
            more.parts.iter().for_each(|&(doing, nanoseconds)| sums.add(doing, sign * nanoseconds));
            sums.work_ns += sign * more.work_ns;
            sums.variance_ns2 += sign * more.variance_ns2;
        }
        self.explained_ns += sign * other.explained_ns;
        self.examined_ns += sign * other.examined_ns;
    }
}

#[derive(Default)]
pub struct WaitGroup {
    /// Within the selected time.
    pub waited_ns: Time,
    /// How many waits it has, selected or not.
    pub count: u32,
    /// The waiting since the last wait that was examined.
    pub unexamined_ns: Time,
    pub evidence: Evidence,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SiteWaits {
    pub waited_ns: Time,
    /// Whether some call had all its partners.
    pub is_known: bool,
    /// The time of the calls that lacked a partner, less their known waiting.
    pub unknown_ns: Time,
    /// The time of the counted calls whose waiting was estimated, or is in `unknown_ns`.
    pub counted_ns: Time,
    pub is_estimated: bool,
}

/// What is kept of a thread once it has been followed.
#[derive(Default, Serialize, Deserialize)]
pub struct ThreadReport {
    pub process: ProcessIndex,
    pub thread: ThreadNumber,
    /// These three are of the selected time.
    pub sites: BTreeMap<SiteId, SiteWaits>,
    pub sampled_ns: BTreeMap<Activity, Time>,
    pub selected_outside_ns: Time,
    pub times: ThreadTimes,
    pub unsampled: Unsampled,
}

impl ThreadReport {
    /// Those of all threads. Only the first process of the cluster gets their `sites` and `sampled_ns`.
    pub fn gather(mut own: Vec<Self>, cluster: &Cluster) -> Vec<Self> {
        let take = |it: &mut Self| (std::mem::take(&mut it.sites), std::mem::take(&mut it.sampled_ns));
        let details = cluster.gather_at_first(own.iter_mut().map(take).collect());
        let mut all = cluster.gather(own);
        all.iter_mut().zip(details).for_each(|(report, details)| (report.sites, report.sampled_ns) = details);
        all
    }
}
