//! Finds the tightest bounds between each two hosts' clocks in each span of the run.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::ops::Range;

use kymo_format::mpi::{Collective, Event, Pattern};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::bounds::{Bound, Bounds, SPANS, Spans};
use crate::Graph;
use crate::identities::{Identities, Key};
use crate::pace::{Backlog, Pace};
use crate::roster::{Inbox, Outbox, Roster};
use kymo_job::Time;
use kymo_job::mpi::Manner;
use kymo_job::mpi::{Form, Step, Steps};
use kymo_job::progress::Progress;

/// Ends that are still unmatched among so many, over all shards and in one, have lost their partners.
const MOST_UNMATCHED: usize = 1 << 20;
const LEAST_UNMATCHED_IN_SHARD: usize = 1 << 15;

pub struct Survey<'a> {
    pub roster: &'a Roster<'a>,
    /// By member.
    pub host_of: &'a [usize],
    /// By host: when `MPI_Init` returned.
    pub inits: &'a [Time],
    pub spacing_ns: f64,
}

/// A call at one end of a message or a barrier between two hosts.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Visit {
    host: u32,
    entered: Time,
    exited: Time,
    /// Whether the other end cannot return before this one began.
    is_needed: bool,
}

struct Lane<'a> {
    member: usize,
    steps: Steps<'a>,
    /// The entries to the calls beyond the horizon, from `MPI_Init`.
    ahead: VecDeque<Time>,
    has_ended: bool,
}

struct Shard<'a> {
    members: Range<usize>,
    identities: Vec<Identities<'a>>,
    lanes: Vec<Lane<'a>>,
    unmatched: FxHashMap<Key, Visit>,
    bounds: FxHashMap<(u32, u32), Box<Spans>>,
}

impl<'a> Survey<'a> {
    pub fn run(&self, graph: &'a Graph<'a>) -> Bounds {
        let (roster, cluster) = (self.roster, self.roster.cluster);
        let lane = |lane| Lane {
            member: roster.member_of(lane),
            steps: roster.steps(lane),
            ahead: VecDeque::new(),
            has_ended: false,
        };
        let shard = |members: Range<usize>| Shard {
            identities: graph.identities(&roster.world.members[members.clone()]),
            lanes: roster.lanes_of(&members).map(lane).collect(),
            members,
            unmatched: FxHashMap::default(),
            bounds: FxHashMap::default(),
        };
        let mut shards: Vec<Shard> = roster.own_shards().into_par_iter().map(shard).collect();
        let progress = Progress::begin("Aligning clocks", (self.spacing_ns * SPANS as f64) as u64);
        let mut pace = Pace::new(roster.owners.len());
        loop {
            let (horizons, visits): (Vec<_>, Vec<_>) = shards.par_iter_mut().map(|it| self.read(it, &pace)).unzip();
            let horizon = cluster.gather(horizons).into_iter().flatten().min();
            let shards_with_mail = shards.par_iter_mut().zip(roster.deliver(visits));
            let backlogs =
                shards_with_mail.map(|(shard, visits)| self.compare(shard, visits, horizon, &pace)).collect();
            let Some(horizon) = horizon else { break };
            pace.adjust(cluster.gather(backlogs));
            progress.reach(horizon.max(0) as u64);
        }
        let mut bounds = Bounds::new();
        for ((from, to), spans) in cluster.gather(shards.into_iter().flat_map(|shard| shard.bounds).collect()) {
            let kept = bounds.entry((from as usize, to as usize)).or_default();
            kept.iter_mut().zip(*spans).for_each(|(kept, more)| more.0.into_iter().for_each(|bound| kept.add(bound)));
        }
        bounds
    }

    /// Returns how far it has come, unless that is the end.
    #[inline(never)]
    fn read(&self, shard: &mut Shard<'a>, pace: &Pace) -> (Option<Time>, Outbox<(Key, Visit)>) {
        let (mut outbox, mut deeds) = (self.roster.outbox(), Vec::new());
        for lane in shard.lanes.iter_mut().filter(|lane| !lane.has_ended) {
            let (identities, host) =
                (&mut shard.identities[lane.member - shard.members.start], self.host_of[lane.member]);
            let elsewhere = |rank| self.roster.world.member(rank).filter(|&member| self.host_of[member] != host);
            let is_wanted = |deed: &Event| match deed {
                Event::Sent { message, .. } | Event::Received { message, .. } => {
                    elsewhere(message.envelope.peer).is_some()
                }
                _ => matches!(deed, Event::Collective { .. } | Event::Collected { .. }),
            };
            for _ in 0..pace.to_read(&mut lane.ahead) {
                let Some(step) = lane.steps.next_with(&mut deeds, is_wanted) else {
                    lane.has_ended = true;
                    break;
                };
                lane.ahead.push_back(step.entered - self.inits[host]);
                let visit =
                    |is_needed| Visit { host: host as u32, entered: step.entered, exited: step.exited, is_needed };
                let mut send = |member, key, is_needed| self.roster.send(&mut outbox, member, (key, visit(is_needed)));
                for deed in &deeds {
                    match deed {
                        Event::Sent { message, .. } => {
                            if let Some(receiver) = elsewhere(message.envelope.peer)
                                && let Some(key) = identities.sent(message, lane.steps.entered_tick)
                            {
                                send(receiver, key, true);
                            }
                        }
                        Event::Received { message, .. } if elsewhere(message.envelope.peer).is_some() => {
                            identities.received(message).inspect(|&key| send(lane.member, key, false));
                        }
                        Event::Collective { collective, is_blocking: true }
                            if holds_everyone(collective, &step, &deeds) =>
                        {
                            for (key, child, other) in edges(identities, collective) {
                                if let (Some(_), Some(child)) = (elsewhere(other), self.roster.world.member(child)) {
                                    send(child, key, true);
                                }
                            }
                        }
                        _ => {}
                    }
                }
            }
        }
        let horizon = shard.lanes.iter().filter(|lane| !lane.has_ended).map(|lane| *pace.first_left(&lane.ahead)).min();
        (horizon, outbox)
    }

    #[inline(never)]
    fn compare(&self, shard: &mut Shard, visits: Inbox<(Key, Visit)>, horizon: Option<Time>, pace: &Pace) -> Backlog {
        shard.unmatched.reserve(visits.count() / 2);
        for (key, visit) in visits.into_letters() {
            let other = match shard.unmatched.entry(key) {
                Entry::Occupied(first) => first.remove(),
                Entry::Vacant(place) => {
                    place.insert(visit);
                    continue;
                }
            };
            for (from, to) in [(visit, other), (other, visit)].into_iter().filter(|(from, _)| from.is_needed) {
                let at_ns = (from.entered - self.inits[from.host as usize]) as f64;
                let spans = shard.bounds.entry((from.host, to.host)).or_default();
                let bound = Bound { at_ns, slack_ns: (to.exited - from.entered) as f64 };
                spans[((at_ns / self.spacing_ns) as usize).min(SPANS - 1)].add(bound);
            }
        }
        if shard.unmatched.len() > (MOST_UNMATCHED / self.host_of.len()).max(LEAST_UNMATCHED_IN_SHARD) {
            shard.unmatched.clear();
        }
        if shard.unmatched.capacity() > 8 * shard.unmatched.len() {
            shard.unmatched.shrink_to_fit();
        }
        let mut backlog = Backlog::default();
        for lane in &mut shard.lanes {
            let passed = lane.ahead.partition_point(|&entered| Some(entered) <= horizon);
            pace.let_go(&mut lane.ahead, passed);
            pace.note(&mut backlog, lane.ahead.len(), lane.has_ended);
        }
        backlog
    }
}

fn holds_everyone(collective: &Collective, step: &Step, deeds: &[Event]) -> bool {
    let moves_data = || deeds.iter().any(|deed| matches!(deed, Event::Collected { bytes: 1.. }));
    let is_barrier = step.manner == Manner::Barrier || step.manner == Manner::Exchange && moves_data();
    collective.pattern == Pattern::AllToAll && step.form == Form::Call && is_barrier
}

/// A barrier's members are compared along a binary tree, so that none has work for all. Each of this member's edges
/// has a key, the rank of its child, and that of its other end.
fn edges<'a>(
    identities: &mut Identities<'a>,
    collective: &Collective,
) -> impl Iterator<Item = (Key, u32, u32)> + use<'a> {
    let membership = identities.membership(collective.communicator).filter(|it| it.communicator.remote.is_empty());
    let ordinal = collective.ordinal;
    membership.copied().into_iter().flat_map(move |membership| {
        let (own, members) = (membership.position as usize, membership.communicator.members);
        let upwards = own.checked_sub(1).map(|before| (own, before / 2));
        let edges = upwards.into_iter().chain([2 * own + 1, 2 * own + 2].map(|child| (child, child)));
        edges.filter_map(move |(child, other)| {
            Some((membership.collective(ordinal).with(child as u64), *members.get(child)?, members[other]))
        })
    })
}
