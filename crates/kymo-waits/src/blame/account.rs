//! What is gathered for each kind of wait.
//!
//! Two threads that were last in step at one moment differ, by the time that one of them waits, by exactly what the
//! other did more of since. Single waits are often too short to hold a sample, so like waits share an [`Account`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::activity::Activity;
use crate::matching::WaitKind;
use crate::unsampled::{LaneTimes, Unsampled};
use kymo_job::Time;
use kymo_job::mpi::SiteId;

const FEW_PARTS: usize = 16;

/// What fills a stretch of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Doing {
    /// Outside MPI. The samples say more.
    Work,
    Known(Activity),
    /// With the index of its account among the lane's.
    Waiting(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AccountKey {
    pub site: SiteId,
    pub kind: WaitKind,
    /// `None` for small waits for too many different lanes.
    pub late: Option<u32>,
    pub is_selected: bool,
    /// How large the waits are beside the time in which they built up. Large ones would drown among small ones.
    pub steepness: u8,
}

/// What one lane did before some waits, in nanoseconds.
#[derive(Default, Serialize, Deserialize)]
pub struct Testimony {
    pub work_ns: f64,
    /// In order. The samples among them lie within the work.
    pub parts: Vec<(Doing, f64)>,
}

impl Testimony {
    #[inline]
    pub fn add(&mut self, doing: Doing, nanoseconds: f64) {
        match doing {
            _ if nanoseconds == 0.0 => {}
            Doing::Work => self.work_ns += nanoseconds,
            // They are seldom in the cache, and the loads of a binary search wait for one another.
            _ => match self.parts.iter_mut().take(FEW_PARTS).find(|part| part.0 == doing) {
                Some(part) => part.1 += nanoseconds,
                None => self.add_by_search(doing, nanoseconds),
            },
        }
    }

    fn add_by_search(&mut self, doing: Doing, nanoseconds: f64) {
        match self.parts.binary_search_by_key(&doing, |part| part.0) {
            Ok(index) => self.parts[index].1 += nanoseconds,
            Err(index) => {
                // Room for a few at once spares the heap most of its work.
                self.parts.reserve(if self.parts.is_empty() { FEW_PARTS / 2 } else { 1 });
                self.parts.insert(index, (doing, nanoseconds));
            }
        }
    }
}

#[derive(Default)]
pub struct Account {
    /// Within the selected time.
    pub waited_ns: Time,
    /// What the late lane and the waiting one did.
    pub late: Testimony,
    pub own: Testimony,
    /// The waiting that those stand for, and the part of it that was looked into.
    pub explained_ns: f64,
    pub examined_ns: f64,
    pub unexamined_ns: Time,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SiteWaits {
    pub waited_ns: Time,
    /// Whether some call had all its partners.
    pub is_known: bool,
    /// The rest of the time of the calls that lacked one.
    pub unknown_ns: Time,
}

/// What is left of a lane once it has been followed.
#[derive(Default, Serialize, Deserialize)]
pub struct LaneReport {
    /// An index into the job's processes.
    pub process: usize,
    pub thread: u32,
    /// These three are of the selected time.
    pub sites: BTreeMap<SiteId, SiteWaits>,
    pub sampled_ns: BTreeMap<Activity, Time>,
    pub selected_outside_ns: Time,
    pub times: LaneTimes,
    pub unsampled: Unsampled,
}
