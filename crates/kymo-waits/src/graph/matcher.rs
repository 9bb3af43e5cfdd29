//! Reads a world's threads in rounds, and matches their calls.

use std::ops::Range;

use kymo_job::mpi::CallReader;
use kymo_job::progress::Progress;
use kymo_job::{Clock, FAR, Process, ProcessIndex, Time};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::announce::Announcer;
use super::between_hosts::HostAnnouncer;
use super::classifier::WaitClassifier;
use super::collectives::{Collectives, Updates};
use super::keys::MatchKeys;
use super::mail::{Inbox, Outbox};
use super::pace::{Backlog, Pace};
use super::pairing::{Announcement, Pairing};
use super::peers::Peers;
use super::queue::CallQueue;
use super::stalls::{self, ShardQueues};
use super::team_nodes::TeamNodes;
use super::threads::{ThreadIndex, WorldThreads};
use crate::heap_ffi;
use crate::totals::{MpiTotals, ThreadSummer, Totals};

/// How many new unpaired message ends prompt `Pairing::sweep`: over all ranks, and at least in one shard.
const SWEEP_EVERY: usize = 1 << 18;
const LEAST_SWEPT_IN_SHARD: usize = 1 << 12;

/// The calls of a world that returned within one stretch of time.
pub struct Round<'a> {
    pub threads: &'a WorldThreads<'a>,
    /// The shards that this process of the cluster works on.
    pub shards: &'a [Shard<'a>],
    /// No call of the round returned before `earliest`, except a run of polls, and none after `horizon`.
    pub earliest: Time,
    pub horizon: Time,
}

/// One thread's part of a round.
#[derive(Clone, Copy)]
pub struct ThreadCalls<'a> {
    pub thread: ThreadIndex,
    pub mpi: &'a CallQueue,
    /// Its forks, barriers and joins, where those were asked for.
    pub teams: Option<&'a CallQueue>,
}

struct Reader<'a> {
    thread: ThreadIndex,
    calls: CallReader<'a>,
    has_ended: bool,
    /// Only in the first reading.
    summer: Option<Box<(ThreadSummer<'a>, Clock<'a>)>>,
}

pub struct Shard<'a> {
    members: Range<usize>,
    /// One for each member.
    keys: Vec<MatchKeys<'a>>,
    /// One reader and one queue for each of the members' threads.
    readers: Vec<Reader<'a>>,
    queues: Vec<CallQueue>,
    /// OpenMP's readers, by member, and its queues, by thread. Both are empty unless teams were asked for.
    team_nodes: Vec<TeamNodes<'a>>,
    team_queues: Vec<CallQueue>,
    pairing: Pairing,
    updates: Updates,
}

/// How far a shard has been read.
#[derive(Serialize, Deserialize)]
struct ShardProgress {
    earliest: Option<Time>,
    horizon: Time,
    updates: Updates,
}

pub struct Matcher<'a> {
    threads: &'a WorldThreads<'a>,
    /// The shards that this process of the cluster works on.
    shards: Vec<Shard<'a>>,
    peers: Peers,
    is_between_hosts: bool,
}

impl<'a> Matcher<'a> {
    /// Without `totals`, it finds only the dependencies between hosts, and sums the totals itself.
    pub fn new(threads: &'a WorldThreads<'a>, totals: Option<&'a MpiTotals>) -> Self {
        heap_ffi::prepare_for(threads.own_count());
        let keys =
            |&process: &&'a Process| MatchKeys::new(process, totals.map_or(&[], |it| &it.of(process).cancellations));
        let reader = |thread| Reader {
            thread,
            calls: threads.calls(thread),
            has_ended: false,
            summer: totals
                .is_none()
                .then(|| Box::new((ThreadSummer::new(threads.process(thread), threads.sites), threads.clock(thread)))),
        };
        let shard = |members: Range<usize>| Shard {
            keys: threads.world.members[members.clone()].iter().map(keys).collect(),
            readers: threads.threads_of(&members).map(reader).collect(),
            queues: threads.threads_of(&members).map(|_| CallQueue::default()).collect(),
            team_nodes: members
                .clone()
                .filter(|_| threads.has_teams)
                .map(|it| TeamNodes::new(threads, &members, it))
                .collect(),
            team_queues: threads
                .threads_of(&members)
                .filter(|_| threads.has_teams)
                .map(|_| CallQueue::default())
                .collect(),
            members,
            pairing: Pairing::default(),
            updates: Updates::default(),
        };
        Self {
            threads,
            shards: Vec::from_iter(threads.own_members()).into_par_iter().map(shard).collect(),
            peers: Peers::new(threads, totals),
            is_between_hosts: totals.is_none(),
        }
    }

    pub fn run(&mut self, mut on_round: impl FnMut(&Round)) {
        let Self { threads, ref mut shards, ref peers, is_between_hosts } = *self;
        let (world, span, mut pace) = (&threads.world, threads.span(), Pace::new(threads.count(), is_between_hosts));
        let label = if is_between_hosts { "Aligning clocks" } else { "Matching messages" };
        let progress = Progress::begin(label, span.end.abs_diff(span.start));
        let sweep_every = (SWEEP_EVERY / world.members.len()).max(LEAST_SWEPT_IN_SHARD);
        let mut collectives =
            Collectives::new(peers.0.iter().any(|peer| peer.has_gaps) || world.members.len() < world.size as usize);
        // Consumers hold a round's samples too, so a round lasts at most `batch` sampling periods.
        let period_ns = threads.sampling_period_ns().filter(|_| !is_between_hosts);
        let longest_ns = period_ns.map_or(FAR, |period_ns| period_ns * pace.batch as Time);
        loop {
            let (reaches, announcements): (Vec<_>, Vec<_>) =
                shards.par_iter_mut().map(|shard| shard.read(threads, &pace, peers)).unzip();
            let reaches = threads.cluster.gather(reaches);
            let Some(earliest) = reaches.iter().filter_map(|reach| reach.earliest).min() else { return };
            let horizon = reaches.iter().map(|reach| reach.horizon).fold(earliest + longest_ns, Time::min);
            collectives.update(reaches.into_iter().map(|reach| reach.updates));

            let classifier =
                WaitClassifier { collectives: &collectives, horizon, follows_overdue_receives: is_between_hosts };
            let with_mail = shards.par_iter_mut().zip(threads.deliver(announcements));
            let backlogs = with_mail
                .map(|(shard, announcements)| shard.settle(threads, announcements, &classifier, &pace, sweep_every));
            let backlogs = threads.cluster.gather(backlogs.collect());
            pace.adjust(backlogs);
            if !is_between_hosts {
                stalls::find(threads, shards.iter_mut().map(Shard::queues).collect());
            }
            on_round(&Round { threads, shards, earliest, horizon });
            progress.reach(horizon.max(span.start).abs_diff(span.start));
        }
    }

    /// The totals of the members of this process's shards, each with the index of its process.
    pub fn into_totals(self) -> Vec<(ProcessIndex, Totals)> {
        let (threads, mut all) = (self.threads, Vec::new());
        for Shard { members, readers, .. } in self.shards {
            let mut readers = readers.into_iter().peekable();
            for member in members {
                let (process, mut totals) = (threads.world.members[member], Totals::default());
                while let Some(Reader { thread, calls, summer: Some(summer), .. }) =
                    readers.next_if(|reader| threads.member(reader.thread) == member)
                {
                    summer.0.add_to(&mut totals, threads.number(thread), calls.events.unreadable_chunks);
                }
                all.push((process.index, totals.finish(process, threads.sites)));
            }
        }
        all
    }
}

impl<'a> Shard<'a> {
    pub fn threads(&self) -> impl Iterator<Item = ThreadCalls<'_>> {
        let threads = self.readers.iter().zip(&self.queues).enumerate();
        threads.map(|(place, (reader, mpi))| ThreadCalls {
            thread: reader.thread,
            mpi,
            teams: self.team_queues.get(place),
        })
    }

    fn queues(&mut self) -> ShardQueues<'_> {
        ShardQueues { first: self.readers.first().map_or_else(<_>::default, |it| it.thread), queues: &mut self.queues }
    }

    fn read(
        &mut self,
        threads: &WorldThreads<'a>,
        pace: &Pace,
        peers: &Peers,
    ) -> (ShardProgress, Outbox<Announcement>) {
        let Self { members, keys, readers, queues, team_nodes, team_queues, pairing, updates } = self;
        let (mut announcements, mut horizon) = (threads.outbox().reusing(&mut pairing.spare), FAR);
        for (place, (reader, queue)) in (0..).zip(readers.iter_mut().zip(queues.iter_mut())) {
            queue.begin_round();
            let (thread, wanted) = (reader.thread, pace.to_read(queue.calls_ahead().len()));
            if wanted > 0 && !reader.has_ended {
                queue.make_room(wanted);
                let (keys, announcements) = (&mut keys[threads.member(thread) - members.start], &mut announcements);
                let enough = queue.calls.len() + wanted;
                reader.read(Announcer {
                    threads,
                    peers,
                    has_gaps: peers.0[threads.member(thread)].has_gaps,
                    thread,
                    place,
                    queue,
                    keys,
                    pairing,
                    announcements,
                    updates,
                    enough,
                    joined: None,
                });
            }
            if !reader.has_ended {
                horizon = horizon.min(queue.calls[queue.calls.len() - pace.lookahead].entered);
            }
        }
        let horizon = team_nodes.iter_mut().map(|nodes| nodes.read(team_queues, pace.batch)).fold(horizon, Time::min);
        let earliest = queues.iter().chain(&*team_queues).filter_map(CallQueue::earliest).min();
        (ShardProgress { earliest, horizon, updates: std::mem::take(updates) }, announcements)
    }

    fn settle(
        &mut self,
        threads: &WorldThreads,
        announcements: Inbox<Announcement>,
        classifier: &WaitClassifier,
        pace: &Pace,
        sweep_every: usize,
    ) -> Backlog {
        self.pairing.pair(&mut self.queues, announcements);
        self.pairing.sweep(&mut self.queues, sweep_every);
        let mut backlog = Backlog::default();
        let mut team_queues = self.team_queues.iter_mut();
        for (reader, queue) in self.readers.iter().zip(&mut self.queues) {
            let keys = &mut self.keys[threads.member(reader.thread) - self.members.start];
            classifier.take_calls(reader.thread, queue, keys, &mut self.updates);
            if let Some(teams) = team_queues.next() {
                classifier.take_calls(reader.thread, teams, keys, &mut self.updates);
            }
            pace.note(&mut backlog, queue.calls_ahead().len(), reader.has_ended);
        }
        backlog
    }
}

impl<'a> Reader<'a> {
    #[inline(never)]
    fn read(&mut self, mut announcer: Announcer<'a, '_>) {
        self.has_ended = !match self.summer.as_deref_mut() {
            Some((summer, clock)) => HostAnnouncer::new(announcer, clock).read(&mut self.calls.events, summer),
            None => self.calls.read(&mut announcer),
        };
    }
}
