//! Numbers the communicators of all jobs. OTF2 gives a peer's rank within its communicator, not within the world.
//!
//! Scalasca knows no intercommunicators, so each is written as a communicator of one side and then the other.

use indexmap::IndexMap;
use kymo_analysis::Rank;
use kymo_analysis::trace::{Communicator, ProcessId, Trace};
use kymo_format::mpi::{OUTSIDE, WORLD_ID, members};
use rustc_hash::{FxBuildHasher, FxHashMap};

/// The runtime's number for `MPI_COMM_WORLD`.
const WORLD_NUMBER: u32 = 1;

pub struct Communicators<'a> {
    trace: &'a Trace<'a>,
    /// By world and id.
    pub all: IndexMap<(u32, u64), Communicator<'a>, FxBuildHasher>,
    by_number: FxHashMap<(ProcessId, u32), Option<Written<'a>>>,
}

/// A communicator as it is written.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub id: u32,
    communicator: Communicator<'a>,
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
    pub fn get(&mut self, process: ProcessId, number: u32) -> Option<Written<'a>> {
        *self.by_number.entry((process, number)).or_insert_with(|| {
            let (own, communicator) =
                (&self.trace.processes()[process.index()], self.trace.communicator(process, number)?);
            let world = own.rank.and(own.world)?;
            let id = match self.all.get_index_of(&(world, communicator.id)) {
                Some(id) => id,
                None if communicator.id != WORLD_ID && !self.all.contains_key(&(world, WORLD_ID)) => return None,
                None if communicator.members.iter().chain(communicator.remote).any(|&it| it == OUTSIDE) => return None,
                None => self.all.insert_full((world, communicator.id), communicator).0,
            };
            Some(Written { id: id as u32, communicator: self.all[id] })
        })
    }
}

impl Written<'_> {
    pub fn peer(&self, Rank(world_rank): Rank) -> Option<u32> {
        let Communicator { members, remote, .. } = self.communicator;
        let in_remote = || Some(members.len() + members::position(remote, world_rank)?);
        members::position(members, world_rank).or_else(in_remote).map(|position| position as u32)
    }

    pub fn has_two_sides(&self) -> bool {
        !self.communicator.remote.is_empty()
    }
}
