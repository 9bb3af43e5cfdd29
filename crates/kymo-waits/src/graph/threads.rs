//! A world's threads, and the shards that they lie in. The shards depend on the world alone.

use std::collections::BTreeSet;
use std::ops::Range;

use indexmap::IndexSet;
use kymo_format::chunk::Kind;
use kymo_job::mpi::{self, CallReader, Sites};
use kymo_job::{Clock, Clocks, Cluster, Job, Process, Rank, ThreadNumber, Time, Transferable, World};
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::mail::{self, Inbox, Outbox};
use super::pace::Pace;
use crate::heap_ffi;

/// Few enough members that a shard's work stays in the cache.
const MEMBERS_A_SHARD: usize = 24;
/// Enough to keep many cores busy, and few enough that each can keep a place for every other in its outbox.
const SHARDS: Range<usize> = 64..1024;

/// The most bytes of records that all threads hold at once. In jobs of up to 640 threads, each holds a whole chunk.
const MOST_RECORD_BYTES: usize = 40 << 20;
const LEAST_RECORD_BYTES_IN_THREAD: usize = 1 << 12;

/// An index into the threads of one world.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    FromBytes,
    IntoBytes,
    Immutable,
)]
#[repr(transparent)]
pub struct ThreadIndex(u32);

impl ThreadIndex {
    pub(super) const NONE: Self = Self(u32::MAX);

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy)]
struct Thread {
    member: u32,
    number: ThreadNumber,
}

/// Where one of the world's processes is.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub shard: u32,
    /// Hosts are numbered in the order of their lowest ranks.
    pub host: u32,
}

pub struct WorldThreads<'a> {
    pub job: &'a Job,
    pub sites: &'a Sites,
    pub clocks: &'a Clocks,
    pub cluster: &'a Cluster,
    pub world: World<'a>,
    /// Whether OpenMP's threads and edges are in its graph.
    pub(super) has_teams: bool,
    threads: Vec<Thread>,
    pub(super) members: Vec<Member>,
    shards: usize,
}

impl<'a> WorldThreads<'a> {
    pub(super) fn new(
        job: &'a Job,
        sites: &'a Sites,
        clocks: &'a Clocks,
        cluster: &'a Cluster,
        world: World<'a>,
        has_teams: bool,
    ) -> Self {
        heap_ffi::keep_freed_memory();
        let count = world.members.len();
        let shards = (count / MEMBERS_A_SHARD).clamp(SHARDS.start, SHARDS.end).min(count);
        let (mut threads, mut members, mut hosts) = (Vec::new(), Vec::new(), IndexSet::new());
        for (member, process) in world.members.iter().enumerate() {
            let in_teams =
                process.recorded.image.thread_streams(Kind::OPENMP).filter(|_| has_teams).map(|it| it.thread);
            let numbers = BTreeSet::from_iter(mpi::threads(process).chain(in_teams));
            threads.extend(numbers.into_iter().map(|number| Thread { member: member as u32, number }));
            let host = hosts.insert_full(&process.recorded.identity.host).0 as u32;
            members.push(Member { shard: (member * shards / count) as u32, host });
        }
        Self { job, sites, clocks, cluster, world, has_teams, threads, members, shards }
    }

    pub fn count(&self) -> usize {
        self.threads.len()
    }

    pub fn all(&self) -> impl Iterator<Item = ThreadIndex> + use<> {
        (0..self.threads.len() as u32).map(ThreadIndex)
    }

    /// From the last return of `MPI_Init` to the last entry to `MPI_Finalize`.
    pub fn span(&self) -> Range<Time> {
        self.clocks.span(&self.world)
    }

    /// The shortest time between two samples that was asked for. `None` without sampling.
    pub fn sampling_period_ns(&self) -> Option<Time> {
        let periods_s = self.world.members.iter().filter_map(|process| self.job.period_s(process));
        periods_s.reduce(f64::min).map(|period_s| ((period_s * 1e9) as Time).max(1))
    }

    /// About how many calls a thread has in a round, at most.
    pub fn calls_a_round(&self) -> usize {
        Pace::new(self.count()).batch
    }

    /// The members of each shard that this process works on.
    pub(super) fn own_members(&self) -> impl Iterator<Item = Range<usize>> {
        self.cluster.own(self.shards).map(|shard| kymo_job::part(shard, self.shards, self.members.len()))
    }

    pub(super) fn threads_of(&self, members: &Range<usize>) -> impl Iterator<Item = ThreadIndex> + use<> {
        let first = |member| self.threads.partition_point(|thread| (thread.member as usize) < member) as u32;
        (first(members.start)..first(members.end)).map(ThreadIndex)
    }

    /// What `state` gives for each thread of each shard that this process works on, in the order of a round's shards.
    pub fn by_shard<T>(&self, state: impl Fn(ThreadIndex) -> T) -> Vec<Vec<T>> {
        self.own_members().map(|members| self.threads_of(&members).map(&state).collect()).collect()
    }

    /// An index into the world's members.
    #[inline]
    pub fn member(&self, thread: ThreadIndex) -> usize {
        self.threads[thread.index()].member as usize
    }

    pub fn process(&self, thread: ThreadIndex) -> &'a Process {
        self.world.members[self.member(thread)]
    }

    /// The thread's number in its process.
    pub fn number(&self, thread: ThreadIndex) -> ThreadNumber {
        self.threads[thread.index()].number
    }

    pub fn rank(&self, thread: ThreadIndex) -> Rank {
        self.world.rank(self.member(thread))
    }

    /// The host of one of the world's members. Hosts are numbered from 0.
    pub fn host(&self, member: usize) -> usize {
        self.members[member].host as usize
    }

    pub fn clock(&self, thread: ThreadIndex) -> Clock<'a> {
        self.clocks.of(self.process(thread))
    }

    pub fn calls(&self, thread: ThreadIndex) -> CallReader<'a> {
        let process = self.process(thread);
        let mut reader = CallReader::new(process, self.number(thread), self.clocks.correction(process), self.sites);
        reader.events.hold_at_most((MOST_RECORD_BYTES / self.count()).max(LEAST_RECORD_BYTES_IN_THREAD));
        reader
    }

    pub fn outbox<T>(&self) -> Outbox<T> {
        Outbox::new(self.shards)
    }

    /// Addresses `item` to the shard of `thread`.
    #[inline(always)]
    pub fn send<T>(&self, outbox: &mut Outbox<T>, thread: ThreadIndex, item: T) {
        outbox.push(self.members[self.member(thread)].shard as usize, item);
    }

    /// Takes the outbox of each of this process's shards, and returns their inboxes.
    pub fn deliver<T: Transferable>(&self, outboxes: Vec<Outbox<T>>) -> Vec<Inbox<T>> {
        mail::deliver(self.cluster, self.shards, outboxes)
    }
}
