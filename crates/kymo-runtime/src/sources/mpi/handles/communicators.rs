//! Communicators, windows and files by handle, and their groups.

use kymo_format::fact::{MpiCommunicator, MpiGroup};
use kymo_format::mpi::members;
use kymo_mpi_abi::Handle;
use zerocopy::{FromBytes, IntoBytes};

use super::channels::{ChannelSet, Channels};
use super::slab::{Key, Slab};
use crate::os::map::Map;
use crate::os::memory;
use crate::recorder::room::Use;
use crate::recorder::{Image, facts};
use crate::sources::mpi::library::LocalRank;

/// The hash from which every rank computes the same id for a communicator. Never 0.
pub fn mix(hash: u64, word: u64) -> u64 {
    let mixed = (hash.rotate_left(27) ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 31).wrapping_mul(0x94d0_49bb_1331_11eb);
    (mixed ^ mixed >> 29).max(1)
}

/// It is never freed, and all communicators with these members share it.
pub struct Group {
    pub number: u32,
    pub hash: u64,
    /// World ranks.
    pub members: &'static [u32],
}

#[derive(Clone, Copy)]
pub struct Communicator {
    /// What this process's records call it.
    pub number: u32,
    /// The same in all of its members, so that a reader can match their records.
    pub id: u64,
    pub group: &'static Group,
    pub remote: Option<&'static Group>,
    /// This process's rank in `group`.
    pub rank: LocalRank,
    pub next_collective: u64,
    pub(super) channels: ChannelSet,
    references: u32,
}

impl Communicator {
    /// The group that ranks in calls refer to.
    #[inline(always)]
    pub fn peers(&self) -> &'static Group {
        self.remote.unwrap_or(self.group)
    }

    #[inline(always)]
    pub fn world_rank(&self, peer: i32) -> Option<u32> {
        self.peers().members.get(usize::try_from(peer).ok()?).copied()
    }

    #[inline(always)]
    pub fn set(&self) -> ChannelSet {
        self.channels
    }
}

pub struct Communicators {
    all: Slab<Communicator>,
    by_handle: Map<Key>,
    groups: Map<&'static Group>,
    /// How often each seed has been used.
    repeats: Map<u64>,
    /// Changes whenever a handle's meaning does.
    pub(super) handle_generation: u64,
    last_number: u32,
    last_group: u32,
}

impl Communicators {
    pub const fn new() -> Self {
        let (by_handle, groups, repeats) = (Map::new(), Map::new(), Map::new());
        Self { all: Slab::new(), by_handle, groups, repeats, handle_generation: 0, last_number: 0, last_group: 0 }
    }

    #[inline(always)]
    pub fn find(&mut self, handle: Handle) -> Option<Key> {
        self.by_handle.get(handle).copied()
    }

    #[inline(always)]
    pub fn get(&mut self, key: Key) -> Option<&mut Communicator> {
        self.all.get(key)
    }

    pub fn group(&mut self, image: &Image, ranks: &[u32]) -> Option<&'static Group> {
        let hash = ranks.iter().fold(1, |hash, &rank| mix(hash, rank.into()));
        if let Some(known) = self.groups.get(hash) {
            return Some(known);
        }
        self.last_group += 1;
        let members = <[u32]>::ref_from_bytes(memory::leak_bytes(ranks.as_bytes())?).unwrap_or_default();
        let group = memory::leak(Group { number: self.last_group, hash, members })?;
        let (mut left, mut runs) = (members, [0; facts::SMALL - 32]);
        while !left.is_empty() {
            let (length, rest) = members::encode(left, &mut runs);
            let first = (members.len() - left.len()) as u32;
            image.write(MpiGroup { number: group.number, first, runs: runs.get(..length)? });
            left = rest;
        }
        self.groups.insert(hash, group).copied()
    }

    /// An id for a communicator whose members share no parent. They all make it with the same seed, in the same order.
    pub fn next_id_from(&mut self, seed: u64) -> Option<u64> {
        let repeats = self.repeats.get(seed).map_or(0, |repeats| *repeats + 1);
        self.repeats.insert(seed, repeats).map(|_| mix(seed, repeats))
    }

    /// It starts with one reference: that of its handle, or of the persistent collective that it is made for.
    pub fn add(
        &mut self,
        image: &Image,
        channels: &mut Channels,
        id: u64,
        (group, remote): (&'static Group, Option<&'static Group>),
        rank: LocalRank,
    ) -> Option<Key> {
        self.last_number = self.last_number.checked_add(1)?;
        let number = self.last_number;
        // A program may make one in each step. The calls on one that has no fact are never matched.
        if image.admits(Use::Lifetimes) {
            let remote_group = remote.map(|it| it.number);
            image.write_paced(Use::Lifetimes, MpiCommunicator { number, id, group: group.number, remote_group });
        }
        let channels = channels.open()?;
        self.all.add(Communicator { number, id, group, remote, rank, next_collective: 0, channels, references: 1 })
    }

    /// Returns the communicator that had the handle before, for the caller to release.
    pub fn bind_handle(&mut self, handle: Handle, key: Key) -> Option<Key> {
        let stale = self.find(handle);
        self.handle_generation += 1;
        self.by_handle.insert(handle, key);
        stale
    }

    pub fn number_of(&mut self, handle: Handle) -> Option<u32> {
        self.find(handle).and_then(|key| self.all.get(key)).map(|communicator| communicator.number)
    }

    /// Does nothing if MPI has reused the handle already, for another thread's new communicator.
    pub fn unbind_handle(&mut self, handle: Handle, number: u32) -> Option<Key> {
        self.handle_generation += 1;
        (self.number_of(handle) == Some(number)).then(|| self.by_handle.remove(handle))?
    }

    #[inline(always)]
    pub fn retain(&mut self, key: Key) {
        if let Some(communicator) = self.all.get(key) {
            communicator.references += 1;
        }
    }

    /// Returns the communicator if that was the last reference.
    #[inline(always)]
    pub(super) fn release(&mut self, key: Key) -> Option<Communicator> {
        let communicator = self.all.get(key)?;
        communicator.references -= 1;
        (communicator.references == 0).then(|| self.all.remove(key))?
    }
}
