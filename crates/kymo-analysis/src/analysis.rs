//! An opened experiment. The `planner` runs the passes over it, as questions need them.

use std::collections::BTreeSet;

use crate::planner::Results;
use kymo_job::{Cluster, Code, Job, Ranks, Selection};
use kymo_profile::Profile;
use kymo_symbols::Search;

pub struct Analysis {
    pub(crate) search: Search,
    pub(crate) cluster: Cluster,
    pub(crate) job: Job,
    pub(crate) code: Code,
    pub(crate) profile: Profile,
    pub(crate) results: Results,
}

impl Analysis {
    /// As asked for, with labels and the region spelt as they were recorded where they are known.
    pub fn selection(&self) -> &Selection {
        &self.job.selection
    }

    /// The labels of the marks of all processes.
    pub fn mark_labels(&self) -> BTreeSet<&str> {
        self.job.mark_labels()
    }

    /// The names of the regions and instrumented functions of all processes.
    pub fn region_names(&self) -> BTreeSet<&str> {
        self.catalog().named().map(|region| region.name).collect()
    }

    /// Every rank that was recorded, selected or not.
    pub fn ranks(&self) -> Ranks {
        self.job.processes.iter().filter_map(|process| process.rank).collect()
    }

    /// Whether a rank's number may stand for processes of different MPI worlds.
    pub fn has_several_jobs(&self) -> bool {
        self.job.processes.iter().any(|process| process.shown_job.is_some())
    }

    /// The time of the job's last record.
    pub fn end_s(&self) -> f64 {
        self.job.processes.iter().map(|process| process.end_s).fold(0.0, f64::max)
    }
}
