//! Reads a world's lanes side by side, and finds whom each call waited for.
//!
//! It goes in rounds. Within each of a round's steps, the shards need nothing of one another.
//!
//! | Step | Module | Job |
//! |---|---|---|
//! | 1 | `announce` | Reads each `lane` ahead, and tells the partners of its messages and `meetings`. |
//! | 2 | `pairing` | Gives each end of a message the time of the other. Most are still `fresh`. |
//! | 2 | `judge` | Finds the last partner of each call that returned before the round's horizon. |

mod announce;
mod fresh;
mod judge;
mod lane;
mod meetings;
mod outcome;
mod pairing;

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::identities::Identities;
use super::pace::{Backlog, Pace};
use super::roster::{Inbox, Outbox, Roster};
use crate::Graph;
use announce::Announcer;
use judge::Judge;
use kymo_job::progress::Progress;
use kymo_job::{FAR, Time};
pub use lane::Lane;
use meetings::{Meetings, News};
pub use outcome::{Outcome, Transfer, Wait, WaitKind};
use pairing::{Notice, Pairing};

/// So many more unpaired ends, over all shards and in one, prompt a search for those that will stay so.
const SWEEP_EVERY: usize = 1 << 18;
const LEAST_SWEPT_IN_SHARD: usize = 1 << 12;

pub struct Shard<'a> {
    members: Range<usize>,
    /// One for each of those.
    identities: Vec<Identities<'a>>,
    pub lanes: Vec<Lane<'a>>,
    pairing: Pairing,
    news: News,
}

/// How far a shard has read.
#[derive(Serialize, Deserialize)]
struct Reach {
    /// The first return that is still to be taken up.
    earliest: Option<Time>,
    horizon: Time,
    news: News,
}

pub struct Matcher<'a> {
    pub roster: &'a Roster<'a>,
    /// This process's.
    pub shards: Vec<Shard<'a>>,
    pub pace: Pace,
    /// A round is no longer than this, counted from its first return.
    pub longest_round_ns: Time,
    has_gaps: Vec<bool>,
    meetings: Meetings,
}

impl<'a> Matcher<'a> {
    pub fn new(graph: &'a Graph<'a>, roster: &'a Roster<'a>) -> Self {
        let world = roster.world;
        let shard = |members: Range<usize>| Shard {
            identities: graph.identities(&world.members[members.clone()]),
            lanes: roster.lanes_of(&members).map(|lane| Lane::new(lane, roster.steps(lane))).collect(),
            members,
            pairing: Pairing::default(),
            news: News::default(),
        };
        let has_gaps: Vec<bool> = world.members.iter().map(|process| graph.has_mpi_gaps(process)).collect();
        Self {
            roster,
            shards: roster.own_shards().into_par_iter().map(shard).collect(),
            pace: Pace::new(roster.owners.len()),
            longest_round_ns: FAR,
            meetings: Meetings::new(has_gaps.contains(&true) || world.members.len() < world.size as usize),
            has_gaps,
        }
    }

    /// Calls `on_round` with the shards, whose lanes then have that round's calls, and with its horizon.
    pub fn run(&mut self, mut on_round: impl FnMut(&[Shard<'a>], Time)) {
        let Self { roster, shards, pace, longest_round_ns, has_gaps, meetings } = self;
        let (world, span) = (roster.world, roster.world.span(roster.corrections));
        let progress = Progress::begin("Matching messages", span.end.abs_diff(span.start));
        let sweep_every = (SWEEP_EVERY / world.members.len()).max(LEAST_SWEPT_IN_SHARD);
        loop {
            let (reaches, notices): (Vec<_>, Vec<_>) =
                shards.par_iter_mut().map(|shard| shard.read(roster, pace, has_gaps)).unzip();
            let reaches = roster.cluster.gather(reaches);
            let Some(earliest) = reaches.iter().filter_map(|reach| reach.earliest).min() else { return };
            let horizon = reaches.iter().map(|reach| reach.horizon).fold(earliest + *longest_round_ns, Time::min);
            meetings.learn(reaches.into_iter().map(|reach| reach.news));

            let judge = Judge { world, has_gaps, meetings, horizon };
            let shards_with_mail = shards.par_iter_mut().zip(roster.deliver(notices));
            let backlogs = shards_with_mail.map(|(shard, notices)| shard.judge(notices, &judge, pace, sweep_every));
            let backlogs = roster.cluster.gather(backlogs.collect());
            pace.adjust(backlogs);
            on_round(shards, horizon);
            progress.reach(horizon.max(span.start).abs_diff(span.start));
        }
    }
}

impl<'a> Shard<'a> {
    fn read(&mut self, roster: &Roster<'a>, pace: &Pace, has_gaps: &[bool]) -> (Reach, Outbox<Notice>) {
        let Self { members, identities, lanes, pairing, news } = self;
        let (mut notices, mut deeds, mut horizon) = (roster.outbox(), Vec::new(), FAR);
        pairing.begin_round();
        for (place, lane) in (0..).zip(lanes.iter_mut()) {
            lane.begin_round(pace);
            if !lane.has_ended {
                let identities = &mut identities[roster.member_of(lane.number) - members.start];
                let (calls, notices) = (pace.to_read(&mut lane.ahead), &mut notices);
                Announcer { roster, has_gaps, lane, place, identities, pairing, notices, news }.read(calls, &mut deeds);
            }
            if !lane.has_ended {
                horizon = horizon.min(pace.first_left(&lane.ahead).0.entered);
            }
        }
        let earliest = lanes.iter().filter_map(|lane| Some(lane.deciding(0)?.0.exited)).min();
        (Reach { earliest, horizon, news: std::mem::take(news) }, notices)
    }

    fn judge(&mut self, notices: Inbox<Notice>, judge: &Judge, pace: &Pace, sweep_every: usize) -> Backlog {
        self.pairing.pair(&mut self.lanes, notices);
        self.pairing.sweep(&mut self.lanes, sweep_every);
        let mut backlog = Backlog::default();
        for lane in &mut self.lanes {
            judge.take_up(lane, &mut self.news);
            pace.note(&mut backlog, lane.ahead.len() - lane.taken.0, lane.has_ended);
        }
        backlog
    }
}
