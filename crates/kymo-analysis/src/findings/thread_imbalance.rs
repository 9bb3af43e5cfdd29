//! A parallel region in which some threads wait for others that have more to do.

use std::collections::BTreeMap;

use kymo_job::{Process, Ranks, SourceSite, ThreadNumber};
use kymo_waits::openmp::{RegionTime, Share};
use serde::Serialize;

use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};
use crate::wording::subject;

const LEAST_SHARE: f64 = 0.05;
const LEAST_GAIN_S: f64 = 0.05;
const MOST_REGIONS: usize = 3;
/// A thread with this much of the busiest one's excess over the mean is named with it.
const NEAR_BUSIEST: f64 = 0.5;
/// A rank with this much of the worst one's imbalance is at fault too.
const NEAR_WORST: f64 = 0.5;

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let job = &analysis.job;
    let mut by_site: BTreeMap<&SourceSite, Vec<(&Process, &RegionTime)>> = BTreeMap::new();
    for (process, times) in analysis.openmp().by_process(job) {
        times.by_site.iter().for_each(|(site, region)| by_site.entry(site).or_default().push((process, region)));
    }
    let (ranks, least_gain_s) = (job.concurrent_ranks(), LEAST_GAIN_S.max(LEAST_SHARE * job.selected_wall_s()));
    let finding = |(site, parts): (&SourceSite, Vec<(&Process, &RegionTime)>)| {
        let &(worst, region) = parts.iter().max_by(|a, b| a.1.imbalance_s().total_cmp(&b.1.imbalance_s()))?;
        // A thread that waited for a core only seems to have more work.
        let preempted_s = worst.threads().iter().filter_map(|thread| thread.preempted_s).fold(0.0, f64::max);
        let gain_s = parts.iter().map(|(_, region)| region.imbalance_s()).sum::<f64>() / ranks;
        if region.imbalance_s() <= preempted_s * worst.selected_share() || gain_s < least_gain_s {
            return None;
        }
        let uneven = parts.iter().filter(|(_, other)| other.imbalance_s() >= NEAR_WORST * region.imbalance_s());
        let finding = Finding {
            ranks: ranks_of(uneven.map(|&(process, _)| process)),
            sites: vec![site.clone()],
            gain_s: Some(gain_s),
            advice: Some(
                "Spread the region's work evenly over its threads; for a loop, try schedule(dynamic).".to_owned(),
            ),
            ..Finding::default()
        };
        Some(finding.with_evidence(ThreadImbalance::of(
            region,
            &worst.recorded.openmp_numbers,
            (job.selected().count() > 1).then(|| subject::of(&[worst])),
        )))
    };
    let mut findings: Vec<Finding> = by_site.into_iter().filter_map(finding).collect();
    findings.sort_by(|a, b| b.saves_s().total_cmp(&a.saves_s()));
    findings.truncate(MOST_REGIONS);
    findings
}

/// Describes the process in which the region is least even.
#[derive(Serialize)]
struct ThreadImbalance {
    /// `None` unless several processes are selected.
    process: Option<String>,
    idle_share: f64,
    /// By OpenMP's numbers. Empty if the threads take turns at being the slowest.
    busy_threads: Ranks,
    other_threads: usize,
    /// The mean busy time of `busy_threads`. `others_s` is that of the other threads.
    busy_s: f64,
    others_s: f64,
}

impl ThreadImbalance {
    fn of(region: &RegionTime, openmp_numbers: &BTreeMap<ThreadNumber, u32>, process: Option<String>) -> Self {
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
        Self { process, idle_share, busy_threads, other_threads: others.len(), busy_s, others_s }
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
            "The threads{} are uneven in the parallel region at {}: {how}. Even work would save about {:.2} s.",
            self.process.as_ref().map(|process| format!(" of {process}")).unwrap_or_default(),
            finding.sites[0].text,
            finding.saves_s(),
        )
    }
}
