//! Communicators, windows and files by handle, and their groups.

use kymo_format::fact::{MpiCommunicator, MpiGroup};
use kymo_format::mpi::members;
use kymo_mpi_abi::Handle;
use zerocopy::{FromBytes, IntoBytes};

use super::channels::{Channels, Space};
use super::slab::{Key, Slab};
use crate::os::map::Map;
use crate::os::memory;
use crate::recorder::{Image, facts};

/// Ids are made of these, in every rank alike. Never 0.
pub fn mix(hash: u64, word: u64) -> u64 {
    let mixed = (hash.rotate_left(27) ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 31).wrapping_mul(0x94d0_49bb_1331_11eb);
    (mixed ^ mixed >> 29).max(1)
}

/// Kept for good, once for all communicators with these members.
pub struct Group {
    pub number: u32,
    pub hash: u64,
    /// World ranks.
    pub members: &'static [u32],
}

#[derive(Clone, Copy)]
pub struct Communicator {
    pub number: u32,
    pub id: u64,
    pub group: &'static Group,
    pub remote: Option<&'static Group>,
    /// This process's, in `group`.
    pub rank: u32,
    pub next_collective: u64,
    pub(super) channels: Space,
    users: u32,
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
    pub fn space(&self) -> Space {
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
    pub(super) naming: u64,
    last_number: u32,
    last_group: u32,
}

impl Communicators {
    pub const fn new() -> Self {
        let (by_handle, groups, repeats) = (Map::new(), Map::new(), Map::new());
        Self { all: Slab::new(), by_handle, groups, repeats, naming: 0, last_number: 0, last_group: 0 }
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

    /// An id for what has no parent that all its members share.
    pub fn next_id_from(&mut self, seed: u64) -> Option<u64> {
        let repeats = self.repeats.get(seed).map_or(0, |repeats| *repeats + 1);
        self.repeats.insert(seed, repeats).map(|_| mix(seed, repeats))
    }

    /// It has one user: its handle, or the request that it is made for.
    pub fn add(
        &mut self,
        image: &Image,
        channels: &mut Channels,
        id: u64,
        (group, remote): (&'static Group, Option<&'static Group>),
        rank: u32,
    ) -> Option<Key> {
        self.last_number = self.last_number.checked_add(1)?;
        let number = self.last_number;
        // Past the limit no event will name it.
        if !image.is_over_max_size() {
            image.write(MpiCommunicator { number, id, group: group.number, remote_group: remote.map(|it| it.number) });
        }
        let channels = channels.open()?;
        self.all.add(Communicator { number, id, group, remote, rank, next_collective: 0, channels, users: 1 })
    }

    /// Returns what had the handle before, for the caller to release.
    pub fn name(&mut self, handle: Handle, key: Key) -> Option<Key> {
        let stale = self.find(handle);
        self.naming += 1;
        self.by_handle.insert(handle, key);
        stale
    }

    pub fn number_of(&mut self, handle: Handle) -> Option<u32> {
        self.find(handle).and_then(|key| self.all.get(key)).map(|communicator| communicator.number)
    }

    /// Does nothing if another thread has been given the handle again already.
    pub fn unname(&mut self, handle: Handle, number: u32) -> Option<Key> {
        self.naming += 1;
        (self.number_of(handle) == Some(number)).then(|| self.by_handle.remove(handle))?
    }

    #[inline(always)]
    pub fn retain(&mut self, key: Key) {
        self.all.get(key).into_iter().for_each(|communicator| communicator.users += 1);
    }

    /// Returns it if that was its last user.
    #[inline(always)]
    pub(super) fn release(&mut self, key: Key) -> Option<Communicator> {
        let communicator = self.all.get(key)?;
        communicator.users -= 1;
        (communicator.users == 0).then(|| self.all.remove(key))?
    }
}
