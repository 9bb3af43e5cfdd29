//! Every wait of a job, with its root causes.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::activity::{Activities, Activity};
use super::chains::{self, Roots};
use super::evidence::{AccountKey, Evidence, LaneReport};
use super::matching::{Matcher, Outcome};
use super::sites::{Manner, SiteId};
use super::time::{Time, seconds};
use super::totals::CallTotals;
use super::verdict::Verdict;
use crate::Analysis;
use crate::job::Process;
use crate::progress::Progress;
use crate::selection::TimeRange;

/// Like waits of one lane, within the selected time.
pub struct Waits {
    pub lane: usize,
    pub key: AccountKey,
    pub waited_s: f64,
    /// Indices into the same world's waits.
    pub roots: Roots,
    /// What the late lane did itself, in shares that add up to 1.
    pub faults: Vec<(Activity, f32)>,
}

pub struct WorldBlame {
    pub lanes: Vec<LaneReport>,
    pub waits: Vec<Waits>,
    span: Range<Time>,
}

#[derive(Default)]
pub struct Blame {
    pub worlds: Vec<WorldBlame>,
    pub activities: Activities,
    /// The world and lane of each process and thread.
    lanes: FxHashMap<(usize, u32), (usize, usize)>,
}

/// How much of a site's time was waiting.
#[derive(Clone, Copy)]
pub struct Waiting {
    /// `None` if none of the calls had its partners recorded.
    pub wait_s: Option<f64>,
    /// Time that may be waiting too.
    pub unmatched_s: f64,
}

impl Blame {
    pub fn new(analysis: &Analysis) -> Self {
        let mut blame = Self::default();
        for (world, corrections) in analysis.mpi_worlds() {
            let mut matcher = Matcher::new(analysis, &world, corrections);
            let mut evidence = Evidence::new(analysis, &matcher, &mut blame.activities);
            let span = world.span(corrections);
            let progress = Progress::begin("Matching messages", span.end.abs_diff(span.start));
            let add = |outcome: &Outcome| {
                progress.reach(outcome.step.exited.max(span.start).abs_diff(span.start));
                evidence.add(outcome);
            };
            matcher.run(|_| {}, add);
            let (mut lanes, accounts) = evidence.finish();
            for (&(lane, site), &nanoseconds) in &matcher.overlooked {
                if let Some(site) = lanes[lane as usize].sites.get_mut(&site) {
                    site.unknown_ns += nanoseconds;
                }
            }
            drop(matcher);

            let judge = |account| {
                (Verdict::new(&account, &lanes, &blame.activities), (account.lane, account.key, account.waited_ns))
            };
            let (verdicts, accounts): (Vec<_>, Vec<_>) = accounts.into_par_iter().map(judge).unzip();
            let roots = chains::roots(&verdicts);
            let waits =
                accounts.into_iter().zip(verdicts).zip(roots).map(|(((lane, key, waited_ns), verdict), roots)| {
                    let own_share = verdict.own_share();
                    let faults =
                        verdict.own.into_iter().map(|(activity, share)| (activity, share / own_share)).collect();
                    Waits { lane: lane as usize, key, waited_s: seconds(waited_ns), roots, faults }
                });
            let places =
                lanes.iter().enumerate().map(|(index, it)| ((it.process, it.thread), (blame.worlds.len(), index)));
            blame.lanes.extend(places);
            blame.worlds.push(WorldBlame { lanes, waits: waits.collect(), span });
        }
        blame
    }
}

impl WorldBlame {
    /// The part of the run that is selected and recorded in `process`.
    pub fn run_s(&self, process: &Process) -> f64 {
        let (from_s, to_s) = process.range.clip(seconds(self.span.start), seconds(self.span.end)).unwrap_or_default();
        to_s - from_s - process.paused_s(TimeRange { from_s, to_s })
    }

    /// The lanes and activities that `waits` go back to, with seconds that add up to theirs.
    pub fn causes(&self, waits: &Waits) -> Vec<(Option<(usize, Activity)>, f64)> {
        let mut causes = Vec::new();
        for &(root, share) in &waits.roots {
            match root.map(|root| &self.waits[root as usize]).and_then(|root| Some((root.key.late?, &root.faults))) {
                Some((lane, faults)) => {
                    causes.extend(
                        faults.iter().map(|&(what, part)| (Some((lane as usize, what)), f64::from(share * part))),
                    );
                }
                None => causes.push((None, share.into())),
            }
        }
        let all: f64 = causes.iter().map(|cause| cause.1).sum();
        causes.iter_mut().for_each(|cause| cause.1 *= waits.waited_s / all);
        causes
    }
}

impl Analysis {
    pub(crate) fn waiting(&self, process: &Process, thread: u32, site: SiteId, totals: &CallTotals) -> Waiting {
        let (blame, duration_s) = (self.mpi_blame(), |ticks| process.recorded.timeline.duration_s(ticks));
        if self.mpi.sites.get(site).manner == Manner::Local {
            return Waiting { wait_s: Some(0.0), unmatched_s: 0.0 };
        }
        let Some(&(world, lane)) = blame.lanes.get(&(process.index, thread)) else {
            return Waiting { wait_s: None, unmatched_s: duration_s(totals.ticks) };
        };
        let (waits, counted_s) = (blame.worlds[world].lanes[lane].sites.get(&site), duration_s(totals.counted_ticks));
        match waits {
            Some(waits) => Waiting {
                wait_s: (waits.is_known || waits.waited_ns > 0).then(|| seconds(waits.waited_ns)),
                unmatched_s: seconds(waits.unknown_ns) + counted_s,
            },
            None => Waiting { wait_s: (totals.counted_calls == 0).then_some(0.0), unmatched_s: counted_s },
        }
    }
}
