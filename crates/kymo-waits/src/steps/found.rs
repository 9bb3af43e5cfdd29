//! The job's steps: the loop that its reference threads agree on.

use std::ops::Range;

use kymo_job::mpi::Sites;
use kymo_job::{Clocks, Cluster, Code, Job, Process, ProcessIndex, ThreadNumber, Time};
use serde::{Deserialize, Serialize};

use super::period::{Loop, NoLoop};
use super::sequences::{MpiCalls, Regions, Teams};
use super::stretch::Stretch;

/// A loop that lasts less than this share of another's time is a side show.
const LEAST_SHARE_OF_LONGEST: f64 = 0.5;
/// Ranks that were killed, or paused, at different moments differ by a few steps.
const MOST_STEPS_APART: u64 = 2;
const MOST_SHARE_APART: f64 = 0.01;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Steps {
    /// The thread whose events mark them.
    pub process: ProcessIndex,
    pub thread: ThreadNumber,
    /// For a sentence: what comes in each, as in `MPI_Allreduce from main (app.c:9)`.
    pub marker: String,
    /// In order, and never empty. Only an uncounted pause leaves time between two.
    pub stretches: Vec<Stretch>,
    /// The last step before the first pause whose steps could not be counted. 0 if that precedes all steps.
    pub uncounted_after: Option<u64>,
    /// Where steps are known only from the count of a site that is called several times in each: how many times.
    pub assumed_calls: Option<u64>,
}

/// The more it says, the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum NoSteps {
    /// There is no record of MPI, OpenMP, regions or hooks.
    NoEvents,
    NoPeriod,
    /// Each rank has a number of its own, as the workers of a task farm do.
    RanksDiffer,
    /// What repeats was in part only counted, with no place in time.
    OnlyCounted,
    Damaged,
}

impl Steps {
    /// Every process of the cluster gets the result. It does not depend on the selection.
    pub fn find(job: &Job, sites: &Sites, code: &Code, cluster: &Cluster) -> Result<Self, NoSteps> {
        let references = cluster.broadcast(|| references(job));
        let of_process = |it: &Process| references.contains(&it.index).then(|| Self::of(it, sites, code));
        let own = job.map_own(cluster, "Finding steps", of_process);
        let mut all = cluster.gather_at_first(own.into_iter().filter_map(|(index, it)| Some((index, it?))).collect());
        all.sort_by_key(|(index, _)| references.iter().position(|it| it == index));
        cluster.broadcast(|| agreed(all.into_iter().map(|(_, steps)| steps).collect()))
    }

    /// MPI's calls mark the steps, unless a user region is their body. Parallel regions come next, and hooks last.
    fn of(process: &Process, sites: &Sites, code: &Code) -> Result<Self, NoSteps> {
        let mut why_none = NoSteps::NoEvents;
        let mut accept = |found: Result<Loop, NoLoop>, is_damaged: bool| {
            why_none = why_none.max(match found {
                _ if is_damaged => NoSteps::Damaged,
                Ok(found) => return Some(found),
                Err(NoLoop::NoPeriod) => NoSteps::NoPeriod,
                Err(NoLoop::Unplaced) => NoSteps::OnlyCounted,
            });
            None
        };
        let steps = |found: Loop, thread, marker| {
            let Loop { stretches, uncounted_after, assumed_calls, .. } = found;
            Self { process: process.index, thread, marker, stretches, uncounted_after, assumed_calls }
        };
        let is_minor = |best: &Option<Self>, length: Time| {
            best.as_ref().is_none_or(|best| (best.length() as f64) < length as f64 * LEAST_SHARE_OF_LONGEST)
        };
        let life = ((process.end_s - process.start_s) * 1e9) as Time;
        let mut best = None;
        if let Some(calls) = MpiCalls::of(process, sites)
            && let Some(found) = accept(Loop::find(&calls), calls.is_damaged())
        {
            let marker = calls.describe(found.marker, code);
            best = Some(steps(found, calls.thread, marker));
        }
        if is_minor(&best, life)
            && let Some(teams) = Teams::of(process, code)
            && let Some(found) = accept(Loop::find(&teams), teams.is_damaged)
            && is_minor(&best, found.length())
        {
            let marker = teams.describe(found.marker, code);
            best = Some(steps(found, teams.thread, marker));
        }
        if (is_minor(&best, life) || Regions::has_user_regions(process))
            && let Some(regions) = Regions::of(process)
            && let Some(found) = accept(Loop::find(&regions), regions.is_damaged)
            && (is_minor(&best, found.length())
                || regions.is_user_region(found.marker) && best.as_ref().is_some_and(|best| is_body_of(&found, best)))
        {
            let marker = regions.describe(found.marker, code);
            best = Some(steps(found, regions.thread, marker));
        }
        best.ok_or(why_none)
    }

    pub fn count(&self) -> u64 {
        self.stretches.last().map_or(0, Stretch::last)
    }

    fn length(&self) -> Time {
        self.span(1, self.count()).map_or(0, |span| span.end - span.start)
    }

    /// The stretch that holds this step.
    pub fn stretch_of(&self, step: u64) -> Option<&Stretch> {
        self.stretches.get(self.stretches.partition_point(|it| it.last() < step)).filter(|it| it.first <= step)
    }

    /// From the start of one step to the end of another. `None` unless both exist.
    pub fn span(&self, first: u64, last: u64) -> Option<Range<Time>> {
        Some(self.stretch_of(first)?.start_of(first)..self.stretch_of(last)?.start_of(last + 1))
    }

    /// One of the steps' spans, on the clock that all hosts share.
    pub(super) fn corrected(&self, span: &Range<Time>, clocks: &Clocks) -> Range<Time> {
        let corrected = |time: Time| time.saturating_add(clocks.0[self.process.0].at(time as f64).round() as Time);
        corrected(span.start)..corrected(span.end)
    }
}

/// Whether a user region's loop says better than `other` what a step is. A region around a solver's iteration does not.
fn is_body_of(region: &Loop, other: &Steps) -> bool {
    let (own, others) = (region.steps(), other.count());
    // The other marker may be what every tenth step does.
    let period = (own as f64 / others as f64 / 5.0).round() as u64 * 5;
    region.is_marked_by_body
        && region.length() as f64 >= other.length() as f64 * LEAST_SHARE_OF_LONGEST
        && (own <= others + MOST_STEPS_APART || own.abs_diff(period.saturating_mul(others)) <= period)
}

/// The first, middle and last rank of the world that ran longest, since one may be a master. Without MPI, the process
/// with events that used most CPU time.
pub(super) fn references(job: &Job) -> Vec<ProcessIndex> {
    let length_s = |members: &[&Process]| members.iter().map(|it| it.end_s - it.start_s).sum::<f64>();
    if let Some(world) = job.worlds().max_by(|a, b| length_s(&a.members).total_cmp(&length_s(&b.members))) {
        let count = world.members.len();
        let mut chosen = Vec::from_iter([0, count / 2, count - 1].map(|member| world.members[member].index));
        chosen.dedup();
        return chosen;
    }
    let has_events =
        |it: &&Process| it.recorded.mpi.is_used || !it.recorded.openmp.0.is_empty() || !it.recorded.calls.is_empty();
    let busiest = job.processes.iter().filter(has_events).max_by(|a, b| a.cpu.total_s().total_cmp(&b.cpu.total_s()));
    Vec::from_iter(busiest.map(|process| process.index))
}

/// Takes each reference's result, by rank.
fn agreed(results: Vec<Result<Steps, NoSteps>>) -> Result<Steps, NoSteps> {
    let why_none = results.iter().filter_map(|it| it.as_ref().err()).max().copied().unwrap_or(NoSteps::NoEvents);
    let mut found = Vec::from_iter(results.into_iter().flatten());
    let longest = found.iter().map(Steps::length).max().ok_or(why_none)?;
    found.retain(|steps| steps.length() as f64 >= longest as f64 * LEAST_SHARE_OF_LONGEST);
    let agree = |a: &Steps, b: &Steps| {
        a.count().abs_diff(b.count()) <= MOST_STEPS_APART.max((a.count() as f64 * MOST_SHARE_APART) as u64)
    };
    let has_support = |steps: &Steps| found.iter().filter(|other| agree(steps, other)).count() > 1;
    let supported = found.iter().enumerate().filter(|(_, steps)| has_support(steps));
    // Where two differ, the first is the likelier to be a master.
    let chosen = match supported.rev().max_by_key(|(_, steps)| steps.uncounted_after.is_none()) {
        Some((place, _)) => place,
        None if found.len() > 2 => return Err(NoSteps::RanksDiffer),
        None => found.len() - 1,
    };
    Ok(found.swap_remove(chosen))
}
