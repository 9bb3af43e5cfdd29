//! Every wait of a job, with its root causes.
//!
//! | Module | Job |
//! |---|---|
//! | `track`, `history` | Keep what each lane did. |
//! | `in_step` | Knows since when two lanes have drifted apart. |
//! | `evidence`, `account` | Gather, for like waits, what both lanes did since. |
//! | `verdict` | Finds what the late lane did more of. |
//! | `chains` | Follows the waits that it only passed on. |

mod account;
mod chains;
mod evidence;
mod history;
mod in_step;
mod track;
mod verdict;

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::activity::{Activities, Activity};
use super::matching::{Matcher, Shard};
use super::roster::Roster;
use super::totals::CallTotals;
use crate::Graph;
pub use account::LaneReport;
use account::{Account, AccountKey};
use chains::Roots;
use evidence::{Accounts, Evidence};
use kymo_job::mpi::{Manner, SiteId, Sites};
use kymo_job::{Process, TimeRange};
use kymo_job::{Time, seconds};
use verdict::Verdict;

/// A lane and what it did, or `None` for causes that are too small to follow.
pub type Cause = Option<(usize, Activity)>;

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
    /// By lane. Only the first process of a cluster has them.
    pub waits: Vec<Waits>,
    span: Range<Time>,
}

#[derive(Default)]
pub struct Blame {
    pub worlds: Vec<WorldBlame>,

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
    /// `on_round` may follow the matching too.
    pub fn add_world(
        &mut self,
        graph: &Graph,
        activities: &Activities,
        roster: &Roster,
        on_round: impl FnMut(&[Shard]),
    ) {
        let world = WorldBlame::new(graph, activities, roster, on_round);
        let places = world.lanes.iter().enumerate();
        self.lanes.extend(places.map(|(index, it)| ((it.process, it.thread), (self.worlds.len(), index))));
        self.worlds.push(world);
    }
}

impl WorldBlame {
    fn new(graph: &Graph, activities: &Activities, roster: &Roster, mut on_round: impl FnMut(&[Shard])) -> Self {
        let mut matcher = Matcher::new(graph, roster);
        let mut evidence = Evidence::new(graph, activities, &mut matcher);
        matcher.run(|shards, horizon| {
            evidence.add_round(shards, horizon);
            on_round(shards);
        });
        let (own_lanes, accounts): (Vec<_>, Vec<_>) = evidence.finish(matcher).into_iter().unzip();
        let first_own = roster.own_shards().first().map_or(0, |members| roster.lanes_of(members).start as usize);
        let lanes = roster.cluster.gather(own_lanes);

        let judge = |(index, accounts): (usize, Accounts)| {
            let judge = |(key, account): (AccountKey, Account)| {
                let late = key.late.filter(|_| account.examined_ns > 0.0).map(|late| &lanes[late as usize]);
                let verdict = late.map(|late| Verdict::new(&account, &lanes[first_own + index], late, activities));
                (key, account.waited_ns, verdict.unwrap_or_default())
            };
            Vec::from_iter(accounts.into_iter().map(judge))
        };
        let by_lane = roster.cluster.gather_at_first(accounts.into_par_iter().enumerate().map(judge).collect());
        let firsts =
            by_lane.iter().scan(0, |next, accounts| Some(std::mem::replace(next, *next + accounts.len() as u32)));
        let (firsts, mut verdicts, mut waits) = (Vec::from_iter(firsts), Vec::new(), Vec::new());
        for (lane, accounts) in by_lane.into_iter().enumerate() {
            for (key, waited_ns, mut verdict) in accounts {
                verdict.passed_on.iter_mut().for_each(|it| it.0 += key.late.map_or(0, |late| firsts[late as usize]));
                verdicts.push(verdict);
                waits.push(Waits { lane, key, waited_s: seconds(waited_ns), roots: Roots::new(), faults: Vec::new() });
            }
        }
        let roots = chains::roots(&verdicts);
        for ((waits, verdict), roots) in waits.iter_mut().zip(verdicts).zip(roots) {
            let own_share = verdict.own_share();
            waits.faults = verdict.own.into_iter().map(|(activity, share)| (activity, share / own_share)).collect();
            waits.roots = roots;
        }
        Self { lanes, waits, span: roster.world.span(roster.corrections) }
    }

    /// The part of the run that is selected and recorded in `process`.
    pub fn run_s(&self, process: &Process) -> f64 {
        let (from_s, to_s) = process.range.clip(seconds(self.span.start), seconds(self.span.end)).unwrap_or_default();
        to_s - from_s - process.paused_s(TimeRange { from_s, to_s })
    }

    /// The lanes and activities that `waits` go back to, with seconds that add up to theirs.
    pub fn causes(&self, waits: &Waits) -> Vec<(Cause, f64)> {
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

impl Blame {
    pub fn waiting(&self, sites: &Sites, process: &Process, thread: u32, site: SiteId, totals: &CallTotals) -> Waiting {
        let (blame, duration_s) = (self, |ticks| process.recorded.timeline.duration_s(ticks));
        if sites.get(site).manner() == Manner::Local {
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
