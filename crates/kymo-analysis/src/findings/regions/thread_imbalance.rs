//! The evidence and text of a `thread_imbalance` finding.

use std::collections::BTreeMap;

use kymo_job::{Ranks, SourceSite, ThreadNumber};
use kymo_waits::openmp::{RegionTime, Share};
use serde::Serialize;

use crate::finding::{Evidence, Finding};

/// A thread with this much of the busiest one's excess over the mean is named with it.
const NEAR_BUSIEST: f64 = 0.5;

/// Describes the process in which the region is least even.
#[derive(Serialize)]
pub struct ThreadImbalance {
    pub region: SourceSite,
    /// The line that is uneven, if the samples tell.
    pub work: Option<SourceSite>,
    /// `None` unless several processes are selected.
    pub process: Option<String>,
    idle_share: f64,
    /// By OpenMP's numbers. Empty if the threads take turns at being the slowest.
    busy_threads: Ranks,
    other_threads: usize,
    /// The mean busy time of `busy_threads`. `others_s` is that of the other threads.
    busy_s: f64,
    others_s: f64,
}

impl ThreadImbalance {
    pub fn of(site: &SourceSite, region: &RegionTime, openmp_numbers: &BTreeMap<ThreadNumber, u32>) -> Self {
        let sum = |part: fn(&Share) -> f64| region.by_thread.values().map(part).sum::<f64>();
        let most_s = region.by_thread.values().map(Share::busy).fold(0.0, f64::max);
        let mean_s = sum(Share::busy) / region.by_thread.len() as f64;
        let take_turns = most_s - mean_s < region.imbalance_s() / 2.0;
        let is_busy = |(_, share): &(&ThreadNumber, &Share)| {
            !take_turns && share.busy() - mean_s >= NEAR_BUSIEST * (most_s - mean_s)
        };
        let (busy, others): (Vec<_>, Vec<_>) = region.by_thread.iter().partition(is_busy);
        let [busy_s, others_s] =
            [&busy, &others].map(|it| it.iter().map(|it| it.1.busy()).sum::<f64>() / it.len().max(1) as f64);
        // Version 1 has only kymo's own numbers.
        let numbers = busy.iter().map(|(thread, _)| openmp_numbers.get(thread).copied().unwrap_or(thread.0));
        let (idle_share, busy_threads) = (sum(Share::idle) / sum(|it| it.present), Ranks::of_numbers(numbers));
        let (region, other_threads) = (site.clone(), others.len());
        Self { region, work: None, process: None, idle_share, busy_threads, other_threads, busy_s, others_s }
    }
}

impl Evidence for ThreadImbalance {
    const KIND: &str = "thread_imbalance";

    fn text(&self, finding: &Finding) -> String {
        let (Self { busy_s, others_s, .. }, percent) = (self, 100.0 * self.idle_share);
        let how = match self.busy_threads.count() {
            0 => format!("they take turns at being the slowest, and are idle for {percent:.0}% of their time"),
            count => format!(
                "{} work{} for {busy_s:.2} s and the other{} for {others_s:.2} s, so {percent:.0}% of their time is idle",
                self.busy_threads.called("thread"),
                if count == 1 { "s" } else { "" },
                if self.other_threads == 1 { "" } else { "s" },
            ),
        };
        format!(
            "The threads{} are uneven {}in the parallel region at {}: {how}. Even work would save about {:.2} s.",
            self.process.as_ref().map(|process| format!(" of {process}")).unwrap_or_default(),
            self.work.as_ref().map(|work| format!("in {}, ", work.short())).unwrap_or_default(),
            self.region.short(),
            finding.saves_s(),
        )
    }
}
