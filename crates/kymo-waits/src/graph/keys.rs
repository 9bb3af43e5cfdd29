//! Gives each message and collective a key that all who take part in it compute alike.

use kymo_format::mpi::{Communicator, Event, Message, OUTSIDE, Ordinal, WORLD_ID, members};
use kymo_job::mpi::{self, EventReader};
use kymo_job::{Process, Rank};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::threads::ThreadIndex;
use crate::totals::Cancellation;

/// The most ordinals that [`OrdinalFinder`] keeps from reading ahead.
const MOST_RESOLVED: usize = 1 << 14;

/// A hash of all that tells a message or a collective from the others. It need only differ from the keys in flight in
/// one shard: with ten thousand there, a job of a billion messages has one chance in 400,000 of a wrong match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key(#[serde(with = "postcard::fixint::le")] u64);

impl Key {
    pub const FINALIZE: Self = Self(0);

    #[inline(always)]
    pub fn with(self, more: u64) -> Self {
        // Folding the halves of a wide product spreads every bit over the word.
        let product = u128::from(self.0 ^ more ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
        Self(product as u64 ^ (product >> 64) as u64)
    }

    /// Its slot in a hash table, before masking. This leaves out the two flag bits of an announcement's key.
    #[inline(always)]
    pub fn slot(self) -> usize {
        (self.0 >> 2) as usize
    }

    /// The key of the announcement that a message's sender sends. `is_expected` says that the receive is sure to be read.
    #[inline(always)]
    pub fn of_send(self, is_expected: bool) -> Self {
        Self(self.0 << 2 | u64::from(is_expected))
    }

    /// The key of the receiver's announcement. It is never expected: a send whose request was freed has no completion.
    #[inline(always)]
    pub fn of_posting(self) -> Self {
        Self(!self.0 << 2 | 2)
    }

    pub fn is_expected(self) -> bool {
        self.0 & 1 == 1
    }
}

#[derive(Clone, Copy)]
pub struct Membership<'a> {
    pub communicator: Communicator<'a>,
    /// The process's own rank in it.
    pub position: u32,
    /// Whether some members belong to another job, and so are never seen to arrive.
    pub reaches_outside: bool,
    key: Key,
}

impl Membership<'_> {
    #[inline(always)]
    pub fn collective(&self, ordinal: u64) -> Key {
        self.key.with(u64::MAX).with(ordinal)
    }

    #[inline(always)]
    fn message(&self, sender: Rank, receiver: Rank, tag: i32, ordinal: u64) -> Key {
        self.key.with(u64::from(sender.0) << 32 | u64::from(receiver.0)).with((tag as u64) << 32 ^ ordinal)
    }
}

/// The keys of the messages and collectives of one process.
pub struct MatchKeys<'a> {
    process: &'a Process,
    pub rank: Rank,
    cancellations: &'a [Cancellation],
    /// For each of them: the earliest start of that one and all later ones.
    earliest_starts: Vec<u64>,
    memberships: FxHashMap<u32, Option<Membership<'a>>>,
    last_asked: (u32, Option<Membership<'a>>),
    /// One for each thread, since threads are read ahead by different lengths of time.
    ordinal_finders: FxHashMap<ThreadIndex, OrdinalFinder<'a>>,
}

impl<'a> MatchKeys<'a> {
    pub fn new(process: &'a Process, cancellations: &'a [Cancellation]) -> Self {
        let mut earliest_starts = Vec::from_iter(cancellations.iter().map(|it| it.ticks.start));
        for index in (1..earliest_starts.len()).rev() {
            earliest_starts[index - 1] = earliest_starts[index - 1].min(earliest_starts[index]);
        }
        let (rank, memberships) = (process.rank.unwrap_or_default(), FxHashMap::default());
        Self {
            process,
            rank,
            cancellations,
            memberships,
            last_asked: (0, None),
            ordinal_finders: FxHashMap::default(),
            earliest_starts,
        }
    }

    /// `number` is the process's own for the communicator.
    #[inline(always)]
    pub fn membership(&mut self, number: u32) -> Option<&Membership<'a>> {
        if self.last_asked.0 != number {
            self.look_up(number);
        }
        self.last_asked.1.as_ref()
    }

    #[inline(never)]
    fn look_up(&mut self, number: u32) {
        // Most processes use one communicator, and then the map takes no memory.
        if self.last_asked.0 != 0 {
            self.memberships.insert(self.last_asked.0, self.last_asked.1);
        }
        let define = || {
            let communicator = self.process.recorded.mpi.definitions.communicator(number)?;
            let position = members::position(communicator.members, self.rank.0)? as u32;
            let sides = [communicator.members, communicator.remote];
            let reaches_outside = communicator.id != WORLD_ID && sides.iter().any(|side| side.contains(&OUTSIDE));
            Some(Membership {
                communicator,
                position,
                reaches_outside,
                key: Key(1).with(communicator.id.rotate_left(32)),
            })
        };
        self.last_asked = (number, self.memberships.get(&number).copied().unwrap_or_else(define));
    }

    /// `None` if the send was cancelled, or cannot be matched.
    #[inline(always)]
    pub fn sent(&mut self, message: &Message, began: u64) -> Option<Key> {
        let (Ordinal::Known(mut ordinal), envelope, rank) = (message.ordinal, message.envelope, self.rank) else {
            return None;
        };
        if !self.cancellations.is_empty() {
            let begun = &self.cancellations[..self.earliest_starts.partition_point(|&start| start <= began)];
            ordinal = after_cancellations(begun, message, ordinal, began)?;
        }
        Some(self.membership(envelope.communicator)?.message(rank, Rank(envelope.peer), envelope.tag, ordinal))
    }

    #[inline(always)]
    pub fn received(&mut self, thread: ThreadIndex, message: &Message) -> Option<Key> {
        let (envelope, rank) = (message.envelope, self.rank);
        let ordinal = match message.ordinal {
            Ordinal::Known(ordinal) => ordinal,
            Ordinal::Later(token) => self.find_ordinal(thread, token)?,
            Ordinal::Unknown => return None,
        };
        Some(self.membership(envelope.communicator)?.message(Rank(envelope.peer), rank, envelope.tag, ordinal))
    }

    #[inline(never)]
    fn find_ordinal(&mut self, thread: ThreadIndex, token: u64) -> Option<u64> {
        self.ordinal_finders.entry(thread).or_insert_with(|| OrdinalFinder::new(self.process)).find(token)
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

/// Reads ahead in a process's threads for the ordinals that were not known when their messages came.
struct OrdinalFinder<'a> {
    threads: Vec<EventReader<'a>>,
    found: FxHashMap<u64, u64>,
}

impl<'a> OrdinalFinder<'a> {
    fn new(process: &'a Process) -> Self {
        let threads = mpi::threads(process).map(|thread| EventReader::new(process, thread));
        Self { threads: threads.collect(), found: FxHashMap::default() }
    }

    fn find(&mut self, token: u64) -> Option<u64> {
        while !self.found.contains_key(&token) {
            if self.found.len() >= MOST_RESOLVED {
                // Tokens rise, so the oldest have been used. If all kept ones are newer, this ordinal was not recorded.
                let oldest = *self.found.keys().min()?;
                let middle = oldest.midpoint(token);
                if oldest >= middle {
                    return None;
                }
                self.found.retain(|&other, _| other >= middle);
            }
            let earliest = (0..self.threads.len()).min_by_key(|&thread| self.threads[thread].call().exited)?;
            let has_more = self.threads[earliest].read_while(|_, event| {
                if let Event::Resolved { token, ordinal } = event {
                    self.found.insert(token, ordinal);
                }
                false
            });
            if !has_more {
                self.threads.swap_remove(earliest);
            }
        }
        self.found.get(&token).copied()
    }
}
