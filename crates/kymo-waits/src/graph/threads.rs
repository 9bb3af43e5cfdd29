//! A world's threads, and the shards that they lie in. The shards depend on the world alone.

use std::collections::BTreeSet;
use std::ops::Range;

use indexmap::IndexSet;
use kymo_format::chunk::Kind;
use kymo_job::mpi::{self, CallReader, Sites};
use kymo_job::{Clock, Clocks, Cluster, FAR, Job, Process, Rank, ThreadNumber, Time, Transferable, World};
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::mail::{self, Inbox, Outbox};
use super::pace::Pace;

/// The most bytes of records that one process's threads hold at once. Up to 640 threads each hold a whole chunk.
const MOST_RECORD_BYTES: usize = 40 << 20;
/// Past that they hold a piece each, since every piece takes an open: these bytes in all, and in one thread.
const RECORD_BYTES_IF_WIDE: usize = 128 << 20;
const RECORD_BYTES_IN_THREAD_IF_WIDE: Range<usize> = 2048..4096;

/// The run is cut into at most this many periods for each sample of its busiest process, or else into these.
const MOST_PERIODS_A_SAMPLE: u64 = 8;
const PERIODS_ALWAYS_ALLOWED: u64 = 1 << 15;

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

    /// This thread and the ones after it.
    pub(crate) fn onwards(self) -> impl Iterator<Item = Self> {
        (self.0..).map(Self)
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

/// What a member's owner tells the whole cluster of it.
#[derive(Serialize, Deserialize)]
struct Introduction {
    host: String,
    threads: Vec<ThreadNumber>,
    mpi_span: Range<Time>,
    period_s: Option<f64>,
    samples: u64,
}

/// Asking for the process, clock or calls of a thread panics, unless it lies in this process's shards or this is the
/// cluster's first.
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
    member_spans: Vec<Range<Time>>,
    shortest_period_s: Option<f64>,
    /// Those of the member that has most.
    most_samples: u64,
    shards: usize,
    own_count: usize,
}

/// The members of all the shards that this process of the cluster works on.
fn own_processes<'a, 'b>(world: &'b World<'a>, cluster: &Cluster) -> &'b [&'a Process] {
    let (own, first_of) =
        (cluster.own(world.shards()), |shard| kymo_job::part(shard, world.shards(), world.members.len()).start);
    &world.members[first_of(own.start)..first_of(own.end)]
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
        let introduce = |&process: &&Process| {
            let in_teams =
                process.recorded.image.thread_streams(Kind::OPENMP).filter(|_| has_teams).map(|it| it.thread);
            Introduction {
                host: process.recorded.identity.host.clone(),
                threads: BTreeSet::from_iter(mpi::threads(process).chain(in_teams)).into_iter().collect(),
                mpi_span: clocks.of(process).mpi_span(),
                period_s: job.period_s(process),
                samples: process.recorded.samples.totals().samples,
            }
        };
        let own = Vec::from_iter(own_processes(&world, cluster).iter().map(introduce));
        let own_count = own.iter().map(|it| it.threads.len()).sum::<usize>().max(1);
        let introductions = cluster.gather(own);
        let shortest_period_s = introductions.iter().filter_map(|it| it.period_s).reduce(f64::min);
        let most_samples = introductions.iter().map(|it| it.samples).max().unwrap_or(0);
        let (mut threads, mut members, mut member_spans) = (Vec::new(), Vec::new(), Vec::new());
        let (mut hosts, shards) = (IndexSet::new(), world.shards());
        for (member, Introduction { host, threads: numbers, mpi_span, .. }) in introductions.into_iter().enumerate() {
            threads.extend(numbers.into_iter().map(|number| Thread { member: member as u32, number }));
            members.push(Member { shard: world.shard_of(member) as u32, host: hosts.insert_full(host).0 as u32 });
            member_spans.push(mpi_span);
        }
        Self {
            job,
            sites,
            clocks,
            cluster,
            world,
            has_teams,
            threads,
            members,
            member_spans,
            shortest_period_s,
            most_samples,
            shards,
            own_count,
        }
    }

    /// What `fact` gives for each member, on every process of the cluster. Each works it out for its own.
    pub(crate) fn gather_by_member<T: Transferable>(&self, fact: impl Fn(&Process) -> T) -> Vec<T> {
        self.cluster.gather(own_processes(&self.world, self.cluster).iter().map(|&process| fact(process)).collect())
    }

    /// The same for each thread.
    pub fn gather_by_thread<T: Transferable>(&self, fact: impl Fn(ThreadIndex) -> T) -> Vec<T> {
        self.cluster.gather(self.by_shard(fact).into_iter().flatten().collect())
    }

    pub fn count(&self) -> usize {
        self.threads.len()
    }

    /// Of the threads that this process works on, and at least 1. No result may depend on it.
    pub fn own_count(&self) -> usize {
        self.own_count
    }

    pub fn all(&self) -> impl Iterator<Item = ThreadIndex> + use<> {
        (0..self.threads.len() as u32).map(ThreadIndex)
    }

    /// From the last return of `MPI_Init` to the last entry to `MPI_Finalize`.
    pub fn span(&self) -> Range<Time> {
        self.member_spans.iter().fold(-FAR..-FAR, |all, own| all.start.max(own.start)..all.end.max(own.end))
    }

    /// For each member: from the return of its `MPI_Init` to its entry to `MPI_Finalize`.
    pub fn member_spans(&self) -> &[Range<Time>] {
        &self.member_spans
    }

    /// The time that rounds and epochs are measured in: the shortest between two samples that was asked for. Where
    /// samples are far sparser than that, it is longer, so that the work grows with the records and not with the run's
    /// length. `None` without sampling.
    pub fn sampling_period_ns(&self) -> Option<Time> {
        let periods = self.most_samples.saturating_mul(MOST_PERIODS_A_SAMPLE).max(PERIODS_ALWAYS_ALLOWED);
        let span = self.member_spans.iter().map(|span| span.end - span.start).max().unwrap_or(0);
        let least_ns = (span.max(0) as u64 / periods) as Time;
        self.shortest_period_s.map(|period_s| ((period_s * 1e9) as Time).max(least_ns).max(1))
    }

    /// About how many calls a thread has in a round, at most.
    pub fn calls_a_round(&self) -> usize {
        Pace::new(self.count(), false).batch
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
        let Range { start, end } = RECORD_BYTES_IN_THREAD_IF_WIDE;
        let piece_bytes =
            (MOST_RECORD_BYTES / self.count()).max((RECORD_BYTES_IF_WIDE / self.count()).clamp(start, end));
        reader.events.hold_at_most((MOST_RECORD_BYTES / self.own_count / piece_bytes).max(1), piece_bytes);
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
