//! Gives each message and communicator the name that its other ends know it by.

use indexmap::IndexMap;
use kymo_format::chunk::Kind;
use kymo_format::mpi::{Communicator, Event, Message, Ordinal, members};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::events::Events;
use super::totals::Cancellation;
use super::worlds::World;
use crate::Analysis;
use crate::job::Process;

/// Of ordinals that were found ahead of their use.
const MOST_RESOLVED: usize = 1 << 14;

/// Equal at both ends of a message, and for no other message of the world.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MessageKey {
    pub communicator: u32,
    pub tag: i32,
    pub sender: u32,
    pub receiver: u32,
    pub ordinal: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Membership {
    /// The same in all members.
    pub communicator: u32,
    /// The process's own rank in it.
    pub position: u32,
}

struct Member<'a> {
    process: &'a Process,
    cancellations: &'a [Cancellation],
    memberships: FxHashMap<u32, Option<Membership>>,
    last_asked: (u32, Option<Membership>),
    scout: Option<Box<Scout<'a>>>,
}

pub struct Identities<'a> {
    communicators: IndexMap<u64, Communicator<'a>, FxBuildHasher>,
    members: Vec<Member<'a>>,
}

impl<'a> Identities<'a> {
    pub fn new(analysis: &'a Analysis, world: &World<'a>) -> Self {
        let member = |&process: &&'a Process| Member {
            process,
            cancellations: &analysis.mpi_totals(process).cancellations,
            memberships: FxHashMap::default(),
            last_asked: (0, None),
            scout: None,
        };
        Self { communicators: IndexMap::default(), members: world.members.iter().map(member).collect() }
    }

    pub fn communicator(&self, membership: Membership) -> Communicator<'a> {
        self.communicators[membership.communicator as usize]
    }

    /// `member` is an index into the world's, and `number` is that process's own for the communicator.
    #[inline(always)]
    pub fn membership(&mut self, member: usize, number: u32) -> Option<Membership> {
        match self.members[member].last_asked {
            (asked, membership) if asked == number => membership,
            _ => self.look_up(member, number),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, member: usize, number: u32) -> Option<Membership> {
        let Member { process, memberships, last_asked, .. } = &mut self.members[member];
        let define = || {
            let communicator = process.recorded.mpi.definitions.communicator(number)?;
            let position = members::position(communicator.members, process.rank?)? as u32;
            let entry = self.communicators.entry(communicator.id);
            let index = entry.index() as u32;
            entry.or_insert(communicator);
            Some(Membership { communicator: index, position })
        };
        *last_asked = (number, *memberships.entry(number).or_insert_with(define));
        last_asked.1
    }

    /// `None` if the send was cancelled, or cannot be matched.
    #[inline(always)]
    pub fn sent(&mut self, member: usize, message: &Message, began: impl Fn() -> u64) -> Option<MessageKey> {
        let communicator = self.membership(member, message.envelope.communicator)?.communicator;
        let Member { process, cancellations, .. } = &self.members[member];
        let Ordinal::Known(mut ordinal) = message.ordinal else { return None };
        if !cancellations.is_empty() {
            ordinal = after_cancellations(cancellations, message, ordinal, began())?;
        }
        let (tag, receiver) = (message.envelope.tag, message.envelope.peer);
        Some(MessageKey { communicator, tag, sender: process.rank?, receiver, ordinal })
    }

    #[inline(always)]
    pub fn received(&mut self, member: usize, message: &Message) -> Option<MessageKey> {
        let communicator = self.membership(member, message.envelope.communicator)?.communicator;
        let Member { process, scout, .. } = &mut self.members[member];
        let ordinal = match message.ordinal {
            Ordinal::Known(ordinal) => ordinal,
            Ordinal::Later(token) => scout.get_or_insert_with(|| Box::new(Scout::new(process))).find(token)?,
            Ordinal::Unknown => return None,
        };
        let (tag, sender) = (message.envelope.tag, message.envelope.peer);
        Some(MessageKey { communicator, tag, sender, receiver: process.rank?, ordinal })
    }
}

/// A send made while an earlier one awaited its cancellation has an ordinal that is one too high.
#[cold]
fn after_cancellations(cancellations: &[Cancellation], message: &Message, mut ordinal: u64, began: u64) -> Option<u64> {
    let (mut cancelled, given) = (false, ordinal);
    for cancellation in &cancellations[cancellations.partition_point(|it| it.ticks.end <= began)..] {
        if cancellation.message.envelope == message.envelope && cancellation.ticks.start <= began {
            let is_same_call = cancellation.ticks.start == began;
            let Ordinal::Known(theirs) = cancellation.message.ordinal else { return None };
            cancelled |= is_same_call && theirs == given;
            ordinal = ordinal.checked_sub(u64::from(!is_same_call || theirs < given))?;
        }
    }
    (!cancelled).then_some(ordinal)
}

/// Reads ahead in a process's lanes for the ordinals that were not known when their messages came.
struct Scout<'a> {
    lanes: Vec<Events<'a>>,
    found: FxHashMap<u64, u64>,
}

impl<'a> Scout<'a> {
    fn new(process: &'a Process) -> Self {
        let images = process.recorded.mpi.image.iter();
        let lanes = images.flat_map(|image| image.lanes(Kind::MPI).map(move |lane| Events::new(image, lane)));
        Self { lanes: lanes.collect(), found: FxHashMap::default() }
    }

    #[inline(never)]
    fn find(&mut self, token: u64) -> Option<u64> {
        while !self.found.contains_key(&token) {
            if self.found.len() >= MOST_RESOLVED {
                // Tokens rise, so the old ones have been used. If all are newer, this one's fell in a gap.
                let oldest = *self.found.keys().min()?;
                let middle = oldest.midpoint(token);
                (oldest < middle).then(|| self.found.retain(|&other, _| other >= middle))?;
            }
            let earliest = (0..self.lanes.len()).min_by_key(|&lane| self.lanes[lane].call().exited)?;
            match self.lanes[earliest].next() {
                Some(Event::Resolved { token, ordinal }) => _ = self.found.insert(token, ordinal),
                Some(_) => {}
                None => _ = self.lanes.swap_remove(earliest),
            }
        }
        self.found.get(&token).copied()
    }
}
