//! Numbers the communicators of all jobs. OTF2 gives a peer's rank within its communicator, not within the world.

use indexmap::IndexMap;
use kymo_analysis::trace::{Communicator, ProcessId, Trace};
use kymo_format::mpi::{OUTSIDE, WORLD_ID, members};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::vocabulary::root;

/// The runtime's number for `MPI_COMM_WORLD`.
const WORLD_NUMBER: u32 = 1;

pub struct Communicators<'a> {
    trace: &'a Trace<'a>,
    /// By world and id.
    pub all: IndexMap<(u32, u64), Communicator<'a>, FxBuildHasher>,
    by_number: FxHashMap<(ProcessId, u32), Option<Seen<'a>>>,
}

/// A communicator as one of its members sees it.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub id: u32,
    communicator: Communicator<'a>,
    own_rank: u32,
}

impl<'a> Communicators<'a> {
    /// The worlds come first.
    pub fn new(trace: &'a Trace) -> Self {
        let mut communicators = Self { trace, all: IndexMap::default(), by_number: FxHashMap::default() };
        (0..trace.processes().len() as u32).for_each(|process| _ = communicators.get(ProcessId(process), WORLD_NUMBER));
        communicators
    }

    /// Each world's number and size.
    pub fn worlds(&self) -> impl Iterator<Item = (u32, u32)> {
        self.all.iter().filter(|((_, id), _)| *id == WORLD_ID).map(|((world, _), it)| (*world, it.members.len() as u32))
    }

    /// `None` for one whose definition was lost, or that reaches into another job.
    pub fn get(&mut self, process: ProcessId, number: u32) -> Option<Seen<'a>> {
        *self.by_number.entry((process, number)).or_insert_with(|| {
            let (own, communicator) =
                (&self.trace.processes()[process.index()], self.trace.communicator(process, number)?);
            let (world, own_rank) = own.world.zip(own.rank)?;
            let id = match self.all.get_index_of(&(world, communicator.id)) {
                Some(id) => id,
                None if communicator.id != WORLD_ID && !self.all.contains_key(&(world, WORLD_ID)) => return None,
                None if communicator.members.iter().chain(communicator.remote).any(|&it| it == OUTSIDE) => return None,
                None => self.all.insert_full((world, communicator.id), communicator).0,
            };
            Some(Seen { id: id as u32, communicator, own_rank })
        })
    }
}

impl Seen<'_> {
    pub fn peer(&self, world_rank: u32) -> Option<u32> {
        let Communicator { members, remote, .. } = self.communicator;
        members::position(if remote.is_empty() { members } else { remote }, world_rank).map(|position| position as u32)
    }

    /// Of a collective that has one.
    pub fn root(&self, world_rank: Option<u32>) -> u32 {
        match world_rank {
            Some(rank) if rank == self.own_rank && !self.communicator.remote.is_empty() => root::SELF,
            rank => rank.and_then(|rank| self.peer(rank)).unwrap_or(root::THIS_GROUP),
        }
    }
}
