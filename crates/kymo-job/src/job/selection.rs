//! The part of a job to report on.

use std::collections::{BTreeMap, BTreeSet};

use kymo_format::read::Rank;

use super::metric::Metric;
use super::{Job, Process, StepRange, TimeRange};
use crate::cluster::Cluster;
use crate::ranks::Ranks;

/// Times are seconds from the earliest process's start.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// What the views of samples measure.
    pub metric: Metric,
    pub ranks: Option<Ranks>,
    pub from_s: Option<f64>,
    pub to_s: Option<f64>,
    /// Opening an analysis sets `from_s` and `to_s` to the time of these steps, if they exist.
    pub steps: Option<StepRange>,
    /// Two labels: each process counts from its first mark with the first label to its next with the second.
    pub between: Option<[String; 2]>,
    /// Only the samples taken while this region or instrumented function was open.
    pub region: Option<String>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.ranks.is_none() && self.region.is_none() && !self.limits_time()
    }

    pub fn limits_time(&self) -> bool {
        self.from_s.is_some() || self.to_s.is_some() || self.steps.is_some() || self.between.is_some()
    }

    pub fn has_rank_of(&self, process: &Process) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| process.rank.is_some_and(|rank| ranks.contains(rank)))
    }

    pub fn has_process(&self, process: &Process) -> bool {
        self.has_rank_of(process) && process.range.clip(process.start_s, process.end_s).is_some()
    }

    pub fn range_of(&self, process: &Process) -> TimeRange {
        let (from_s, to_s) = match &self.between {
            None => (TimeRange::ALL.from_s, TimeRange::ALL.to_s),
            Some([from, to]) => process.between(from, to).unwrap_or((f64::INFINITY, f64::NEG_INFINITY)),
        };
        TimeRange { from_s: from_s.max(self.from_s.unwrap_or(from_s)), to_s: to_s.min(self.to_s.unwrap_or(to_s)) }
    }
}

impl Job {
    /// Narrows the job to the selected ranks and time. Only once it has been read is it known what time a tick is.
    pub fn select(&mut self, mut selection: Selection, cluster: &Cluster) {
        if selection.limits_time() {
            select_time(self, &mut selection, cluster);
        }
        self.selection = selection;
    }

    pub fn is_selected(&self, process: &Process) -> bool {
        self.selection.has_process(process)
    }

    pub fn selected(&self) -> impl Iterator<Item = &Process> + Clone {
        self.processes.iter().filter(|process| self.is_selected(process))
    }

    /// From the first selected moment to the last.
    pub fn selected_wall_s(&self) -> f64 {
        let spans = self.selected().filter_map(|process| process.range.clip(process.start_s, process.end_s));
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).map_or(0.0, |(from_s, to_s)| to_s - from_s)
    }

    /// The most selected ranks that ran at once, or 1: a sum over processes, divided by this, is wall time.
    pub fn concurrent_ranks(&self) -> f64 {
        let mut jobs: BTreeMap<u32, (f64, f64, BTreeSet<Rank>)> = BTreeMap::new();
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
}

/// Gives each process its range, and the samples in it.
fn select_time(job: &mut Job, selection: &mut Selection, cluster: &Cluster) {
    selection.between = cluster.broadcast(|| {
        let labels = job.mark_labels();
        let respelt = |typed: String| spelling(&typed, labels.iter().copied()).map_or(typed.clone(), str::to_owned);
        Some(selection.between.take()?.map(respelt))
    });
    job.held_mut().for_each(|process| process.range = selection.range_of(process));
    let samples = job.map_own(cluster, "Selecting samples", |process| {
        (selection.has_process(process) && !process.is_whole() && selection.region.is_none())
            .then(|| Box::new(process.recorded.read_samples(|_, tick| process.has_tick(tick))))
    });
    for (process, samples) in Job::with_copies_at_first(cluster, samples) {
        job.processes[process.0].samples_in_range = samples;
    }
}

/// The name that was meant: `typed` itself, or the only one that differs from it just in letter case and spaces.
pub fn spelling<'a>(typed: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    let plain = |text: &str| text.to_lowercase().replace(' ', "");
    let wanted = plain(typed);
    let mut alike = names.clone().filter(|name| plain(name) == wanted);
    let first = alike.next()?;
    if alike.all(|other| other == first) { Some(first) } else { names.into_iter().find(|&name| name == typed) }
}
