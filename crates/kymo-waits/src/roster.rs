//! A world's lanes, in shards that are worked on side by side and that write to one another.
//!
//! The shards depend on the world alone, and mail comes in their order. So results do not depend on how many threads
//! or processes share them.

use std::ops::Range;

use kymo_format::chunk::Kind;

use crate::heap_ffi;
use kymo_job::Correction;
use kymo_job::Process;
use kymo_job::World;
use kymo_job::mpi::Sites;
use kymo_job::mpi::Steps;
use kymo_job::{Cluster, Transferable};

/// So many members keep a shard's work in the cache.
const MEMBERS_A_SHARD: usize = 24;
/// Enough to keep many cores busy, and few enough that each can have a box for every other.
const SHARDS: Range<usize> = 64..1024;

/// A thread that called MPI.
#[derive(Clone, Copy)]
pub struct Owner {
    /// An index into the world's members.
    pub member: u32,
    pub thread: u32,
}

pub struct Roster<'a> {
    pub world: &'a World<'a>,
    /// One for each member.
    pub corrections: &'a [Correction],
    pub cluster: &'a Cluster,
    sites: &'a Sites,
    /// By lane.
    pub owners: Vec<Owner>,
    shards: usize,
    /// By member.
    shard_of: Vec<u32>,
}

/// What one shard sends, by the shard that is to get it.
pub struct Outbox<T>(Vec<Vec<T>>);

/// What one shard gets.
pub struct Inbox<T>(Vec<Vec<T>>);

impl<T> Inbox<T> {
    pub fn count(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }

    pub fn into_letters(self) -> impl Iterator<Item = T> {
        self.0.into_iter().flatten()
    }
}

impl<'a> Roster<'a> {
    pub fn new(world: &'a World<'a>, corrections: &'a [Correction], sites: &'a Sites, cluster: &'a Cluster) -> Self {
        let threads = |(member, process): (u32, &&'a Process)| {
            let lanes = process.recorded.image.thread_streams(Kind::MPI);
            lanes.map(move |lane| Owner { member, thread: lane.thread })
        };
        let members = world.members.len();
        heap_ffi::keep_freed_memory();
        let shards = (members / MEMBERS_A_SHARD).clamp(SHARDS.start, SHARDS.end).min(members);
        let shard_of = (0..members).map(|member| (member * shards / members) as u32).collect();
        let owners = (0..).zip(&world.members).flat_map(threads).collect();
        Self { world, corrections, cluster, sites, owners, shards, shard_of }
    }

    /// The members of each shard that this process works on.
    pub fn own_shards(&self) -> Vec<Range<usize>> {
        self.cluster
            .own(self.shards)
            .map(|shard| kymo_job::part(shard, self.shards, self.world.members.len()))
            .collect()
    }

    pub fn lanes_of(&self, members: &Range<usize>) -> Range<u32> {
        let first = |member| self.owners.partition_point(|owner| (owner.member as usize) < member) as u32;
        first(members.start)..first(members.end)
    }

    #[inline]
    pub fn member_of(&self, lane: u32) -> usize {
        self.owners[lane as usize].member as usize
    }

    pub fn process_of(&self, lane: u32) -> &'a Process {
        self.world.members[self.member_of(lane)]
    }

    pub fn steps(&self, lane: u32) -> Steps<'a> {
        let (correction, thread) = (&self.corrections[self.member_of(lane)], self.owners[lane as usize].thread);
        Steps::new(self.process_of(lane), thread, correction, self.sites).expect("a lane has calls")
    }

    pub fn outbox<T>(&self) -> Outbox<T> {
        Outbox((0..self.shards).map(|_| Vec::new()).collect())
    }

    #[inline(always)]
    pub fn send<T>(&self, outbox: &mut Outbox<T>, member: usize, letter: T) {
        let letters = &mut outbox.0[self.shard_of[member] as usize];
        if letters.len() == letters.capacity() {
            // Growing copies them, and most shards have a few neighbours that get a great many.
            letters.reserve(3 * letters.len());
        }
        letters.push(letter);
    }

    /// Returns an inbox for each shard of this process.
    pub fn deliver<T: Transferable>(&self, outboxes: Vec<Outbox<T>>) -> Vec<Inbox<T>> {
        let mut parts: Vec<Vec<(usize, Vec<T>)>> = (0..self.cluster.size()).map(|_| Vec::new()).collect();
        let bundles = outboxes.into_iter().flat_map(|outbox| outbox.0.into_iter().enumerate());
        for (shard, letters) in bundles.filter(|(_, letters)| !letters.is_empty()) {
            parts[self.cluster.owner(shard, self.shards)].push((shard, letters));
        }
        let own = self.cluster.own(self.shards);
        let mut inboxes: Vec<Inbox<T>> = own.clone().map(|_| Inbox(Vec::new())).collect();
        self.cluster
            .exchange(parts)
            .into_iter()
            .for_each(|(shard, letters)| inboxes[shard - own.start].0.push(letters));
        inboxes
    }
}
