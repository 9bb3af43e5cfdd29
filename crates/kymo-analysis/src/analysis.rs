//! An opened experiment. The passes over it add their own methods, and keep their results in its memo.

use std::collections::{BTreeMap, BTreeSet};

use crate::code::Code;
use crate::job::{Job, Process};
use crate::memo::Memo;
use crate::profile::Profile;
use crate::ranks::Ranks;
use crate::selection::Selection;
use crate::symbols::Search;
use crate::team::{Parcel, Team};

pub struct Analysis {
    pub(crate) selection: Selection,
    pub(crate) search: Search,
    pub(crate) team: Team,
    pub(crate) job: Job,
    pub(crate) code: Code,
    pub(crate) profile: Profile,
    pub(crate) memo: Memo,
}

impl Analysis {
    /// As asked for, with labels and the region spelt as they were recorded where they are known.
    pub fn selection(&self) -> &Selection {
        &self.selection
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

    /// From the first selected moment to the last.
    pub(crate) fn selected_wall_s(&self) -> f64 {
        let spans = self.selected().filter_map(|process| process.range.clip(process.start_s, process.end_s));
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).map_or(0.0, |(from_s, to_s)| to_s - from_s)
    }

    /// The most selected ranks that ran at once, or 1: a sum over processes, divided by this, is wall time.
    pub(crate) fn side_by_side(&self) -> f64 {
        let mut jobs: BTreeMap<u32, (f64, f64, BTreeSet<u32>)> = BTreeMap::new();
        for process in self.selected() {
            if let Some((job, rank)) = process.job.zip(process.rank) {
                let (start_s, end_s, ranks) = jobs.entry(job).or_insert((f64::MAX, f64::MIN, BTreeSet::new()));
                (*start_s, *end_s) = (start_s.min(process.start_s), end_s.max(process.end_s));
                ranks.insert(rank);
            }
        }
        let mut changes = Vec::new();
        for (start_s, end_s, ranks) in jobs.into_values() {
            changes.extend([(start_s, ranks.len() as f64), (end_s.max(start_s.next_up()), -(ranks.len() as f64))]);
        }
        changes.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let running = changes.into_iter().scan(0.0, |ranks, (_, change)| {
            *ranks += change;
            Some(*ranks)
        });
        running.fold(1.0, f64::max)
    }

    /// What `work` gives for each process, selected or not. They are taken in parallel, and `label` tells of that.
    pub(crate) fn map_processes<T: Parcel>(&self, label: &'static str, work: impl Fn(&Process) -> T + Sync) -> Vec<T> {
        self.team.map(label, &self.job.processes, work)
    }

    pub(crate) fn selected(&self) -> impl Iterator<Item = &Process> {
        self.job.processes.iter().filter(|process| self.selection.has_process(process))
    }
}
