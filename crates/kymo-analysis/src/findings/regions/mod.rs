//! Parallel regions that lose time: `thread_imbalance` where some threads have more to do, `serial` where one does it all,
//! and `tiny_regions` where the work is too brief to be worth sharing.

mod thread_imbalance;

use std::collections::BTreeMap;

use kymo_job::{FunctionId, Location, Process, SourceSite, ThreadNumber};
use kymo_waits::openmp::{RegionTime, Share};
use kymo_waits::replay::Scenario;
use serde::Serialize;
use thread_imbalance::ThreadImbalance;

use super::serial::{self, shedding};
use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};
use crate::fixes::{Fix, Suspects};
use crate::wording::subject;

/// Noise alone makes threads uneven for some percent of a run.
const LEAST_GAIN_SHARE: f64 = 0.05;
const LEAST_GAIN_S: f64 = 0.05;
const MOST_REGIONS: usize = 3;
/// A rank with this much of the worst one's loss is at fault too.
const NEAR_WORST: f64 = 0.5;
/// A function is serial if one thread has nearly all of it, or if it mostly runs on one at a time. Samples blur the turns.
const NEARLY_ALL: f64 = 0.95;
const MOSTLY: f64 = 0.8;
/// Forks and barriers take some microseconds, so they cannot cost much of a longer phase.
const LONGEST_TINY_PHASE_S: f64 = 100e-6;
/// Of a region's time.
const LEAST_OVERHEAD_SHARE: f64 = 1.0 / 3.0;

/// One region in one process.
struct Loss<'a> {
    process: &'a Process,
    region: &'a RegionTime,
    /// Whether it is lost to forks, joins and barriers, and not to uneven work.
    is_overhead: bool,
    lost_s: f64,
}

impl<'a> Loss<'a> {
    fn of(analysis: &Analysis, process: &'a Process, site: &SourceSite, region: &'a RegionTime) -> Self {
        let sum = |part: fn(&Share) -> f64| region.by_thread.values().map(part).sum::<f64>();
        let (time_s, threads) = (sum(|it| it.time), f64::from(region.threads.max(1)));
        // The clock takes part of the runtime's and kymo's own time for work. The samples do not.
        let sampled_s: f64 = team_lines(analysis, process, site).flat_map(|(_, line)| line.by_thread_s.values()).sum();
        let work_s = if sampled_s > 0.0 { sampled_s.min(sum(Share::busy)) } else { sum(Share::busy) };
        let overhead_s = time_s - (work_s + sum(|it| it.lock)) / threads - region.imbalance_s();
        let is_tiny = threads > 1.0 && time_s < LONGEST_TINY_PHASE_S * region.phases();
        if is_tiny
            && overhead_s + region.imbalance_s() >= LEAST_OVERHEAD_SHARE * time_s
            && overhead_s >= region.imbalance_s()
        {
            return Self { process, region, is_overhead: true, lost_s: overhead_s + region.imbalance_s() };
        }
        // A thread that waited for a core only seems to have more work.
        let preempted_s = process.threads().iter().filter_map(|thread| thread.preempted_s).fold(0.0, f64::max);
        let is_real = region.imbalance_s() > preempted_s * process.selected_share();
        Self { process, region, is_overhead: false, lost_s: if is_real { region.imbalance_s() } else { 0.0 } }
    }
}

/// The sampled lines of a region's teams.
fn team_lines<'a>(
    analysis: &'a Analysis,
    process: &'a Process,
    site: &SourceSite,
) -> impl Iterator<Item = (Location, &'a kymo_waits::workloads::TeamLine)> + use<'a> {
    let ids = analysis.openmp().of(process).and_then(|times| times.by_site.get(site)).map_or(&[][..], |it| &it.ids);
    let lines = analysis.workloads().of(process).team_lines.iter().filter(move |((region, _), _)| ids.contains(region));
    lines.filter_map(|((_, activity), line)| Some((analysis.activities().location(*activity)?, line)))
}

/// The regions that lose most in some process, each with its losses, the largest first.
fn losses(analysis: &Analysis) -> Vec<(&SourceSite, Vec<Loss<'_>>)> {
    let mut by_site: BTreeMap<&SourceSite, Vec<Loss>> = BTreeMap::new();
    for (process, times) in analysis.openmp().by_process(&analysis.job) {
        for (site, region) in &times.by_site {
            by_site.entry(site).or_default().push(Loss::of(analysis, process, site, region));
        }
    }
    let mut losses = Vec::from_iter(by_site);
    losses.iter_mut().for_each(|(_, losses)| losses.sort_by(|a, b| b.lost_s.total_cmp(&a.lost_s)));
    losses.retain(|(_, losses)| losses[0].lost_s >= least_gain_s(analysis));
    losses.sort_by(|a, b| b.1[0].lost_s.total_cmp(&a.1[0].lost_s));
    losses.truncate(MOST_REGIONS);
    losses
}

fn least_gain_s(analysis: &Analysis) -> f64 {
    analysis.least_gain_s(LEAST_GAIN_SHARE).max(LEAST_GAIN_S)
}

pub fn suspects(analysis: &Analysis) -> Suspects {
    let suspect = |(site, losses): (&SourceSite, Vec<Loss>)| {
        let change = shedding(analysis, losses.iter().map(|loss| (loss.process, loss.lost_s)));
        (Fix::MendRegion(site.clone()), Scenario::of([change]))
    };
    losses(analysis).into_iter().map(suspect).collect()
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    losses(analysis).into_iter().filter_map(|(site, losses)| describe(analysis, site, &losses)).collect()
}

fn describe(analysis: &Analysis, site: &SourceSite, losses: &[Loss]) -> Option<Finding> {
    let gain_s = analysis.gains().get(&Fix::MendRegion(site.clone())).filter(|&it| it >= least_gain_s(analysis))?;
    let Loss { process, region, is_overhead, lost_s } = losses[0];
    let ranks = ranks_of(losses.iter().filter(|it| it.lost_s >= NEAR_WORST * lost_s).map(|it| it.process));
    let finding = |work: &Option<SourceSite>, advice: String| Finding {
        ranks,
        sites: work.iter().chain([site]).cloned().collect(),
        gain_s: Some(gain_s),
        advice: Some(advice),
        ..Finding::default()
    };
    if is_overhead {
        let (time_s, phases) = (region.by_thread.values().map(|it| it.time).sum::<f64>(), region.phases());
        let advice = "Share out a loop further out, so that the threads meet less often.".to_owned();
        return Some(finding(&None, advice).with_evidence(TinyRegions { meetings: phases as u64, time_s }));
    }
    let (work, is_alone) = guilty_line(analysis, process, site).unzip();
    let work = work.map(|line| analysis.code.source_site(line));
    if let Some(work) = work.clone().filter(|_| is_alone == Some(true)) {
        let advice = format!("Share the work of {} among the threads.", kymo_symbols::shorten(&work.function));
        let (region_s, threads) = (region.by_thread.values().map(|it| it.time).sum(), region.threads);
        let serial_s = lost_s * f64::from(threads) / f64::from(threads.max(2) - 1);
        let evidence = serial::InRegion { region: site.clone(), serial_s, region_s, threads };
        return Some(finding(&Some(work), advice).with_evidence(evidence));
    }
    let advice = "Spread that work evenly over the threads; for a loop, try schedule(dynamic).".to_owned();
    let mut evidence = ThreadImbalance::of(site, region, &process.recorded.openmp_numbers);
    evidence.process = analysis.job.selected().nth(1).map(|_| subject::of(&[process]));
    let finding = finding(&work, advice);
    evidence.work = work;
    Some(finding.with_evidence(evidence))
}

/// The hottest line of the function that makes the region uneven, and whether one thread at a time runs that.
fn guilty_line(analysis: &Analysis, process: &Process, site: &SourceSite) -> Option<(Location, bool)> {
    #[derive(Default)]
    struct Sums {
        by_thread_s: BTreeMap<ThreadNumber, f64>,
        by_line_s: BTreeMap<Location, f64>,
        alone_s: f64,
        idle_beside_s: f64,
    }
    let mut by_function: BTreeMap<FunctionId, Sums> = BTreeMap::new();
    for (location, line) in team_lines(analysis, process, site) {
        let sums = by_function.entry(location.function).or_default();
        for (&thread, time_s) in &line.by_thread_s {
            *sums.by_thread_s.entry(thread).or_default() += time_s;
            *sums.by_line_s.entry(location).or_default() += time_s;
        }
        (sums.alone_s, sums.idle_beside_s) = (sums.alone_s + line.alone_s, sums.idle_beside_s + line.idle_beside_s);
    }
    let busy_s = |sums: &Sums| sums.by_thread_s.values().sum::<f64>();
    let most_s = |sums: &Sums| sums.by_thread_s.values().copied().fold(0.0, f64::max);
    // Phases that are shorter than a sample blur when each function ran, and then only its totals by thread tell.
    let least_idleness =
        by_function.values().map(|it| it.idle_beside_s).sum::<f64>() / by_function.values().map(busy_s).sum::<f64>();
    let threads = f64::from(analysis.workloads().of(process).width);
    let guilt = |it: &Sums| (most_s(it) * threads - busy_s(it)).max(it.idle_beside_s - least_idleness * busy_s(it));
    let sums = by_function.values().max_by(|a, b| guilt(a).total_cmp(&guilt(b)))?;
    let (&line, _) = sums.by_line_s.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    // In an uneven loop, less runs alone than the busiest thread has. More does only if threads take turns at all of it.
    let takes_turns = sums.alone_s > most_s(sums).max(MOSTLY * busy_s(sums));
    Some((line, takes_turns || most_s(sums) >= NEARLY_ALL * busy_s(sums)))
}

/// Describes the process that loses most.
#[derive(Serialize)]
struct TinyRegions {
    /// Its barriers and joins. Those that were only counted are estimated.
    meetings: u64,
    time_s: f64,
}

impl Evidence for TinyRegions {
    const KIND: &str = "tiny_regions";

    fn text(&self, finding: &Finding) -> String {
        let Self { meetings, time_s } = self;
        format!(
            "Forks, joins and barriers dominate the parallel region at {}: its threads meet about {meetings} times in {time_s:.2} s, \
             every {:.1} µs. Ending that cost would save about {:.2} s.",
            finding.sites[0].short(),
            time_s / *meetings as f64 * 1e6,
            finding.saves_s(),
        )
    }
}
