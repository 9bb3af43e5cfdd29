//! The messages that one end has told of, until both are done with them.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use super::identities::MessageKey;
use super::time::Time;

/// So many more messages in flight prompt a search for those that will never land.
const SWEEP_EVERY: usize = 1 << 18;

/// When a thread came to an operation.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub time: Time,
    pub lane: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Flight {
    pub key: MessageKey,
    pub sent: Option<Arrival>,
    /// When the receive was posted.
    pub posted: Option<Arrival>,
    pub bytes: u64,
    /// Whether a send was judged before its receive was seen.
    pub is_in_doubt: bool,
    is_listed: bool,
    has_outlived_a_sweep: bool,
    holders: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FlightId(u32);

#[derive(Default)]
pub struct Flights {
    listed: FxHashMap<MessageKey, FlightId>,
    slots: Vec<Flight>,
    free: Vec<FlightId>,
    listed_after_sweep: usize,
}

impl Flights {
    #[inline]
    pub fn find(&self, key: &MessageKey) -> Option<FlightId> {
        self.listed.get(key).copied()
    }

    #[inline]
    pub fn find_or_add(&mut self, key: MessageKey) -> FlightId {
        *self.listed.entry(key).or_insert_with(|| {
            let id = self.free.pop().unwrap_or_else(|| {
                self.slots.push(Flight::default());
                FlightId(self.slots.len() as u32 - 1)
            });
            self.slots[id.0 as usize] = Flight { key, is_listed: true, ..Flight::default() };
            id
        })
    }

    /// Keeps it until a matching [`Self::release`].
    #[inline]
    pub fn hold(&mut self, id: FlightId) -> FlightId {
        self[id].holders += 1;
        id
    }

    /// Once it `has_landed`, no call that is yet to be read can have waited for it.
    #[inline]
    pub fn release(&mut self, id: FlightId, has_landed: bool) {
        let flight = &mut self.slots[id.0 as usize];
        flight.holders -= 1;
        if has_landed && std::mem::take(&mut flight.is_listed) {
            self.listed.remove(&flight.key);
        }
        if flight.holders == 0 && !flight.is_listed {
            self.free.push(id);
        }
    }

    /// Forgets old messages whose receive may have gone unrecorded. That can lose a match, but never makes a wrong one.
    #[inline]
    pub fn sweep(&mut self, has_gaps: impl Fn(u32) -> bool) {
        if self.listed.len() < self.listed_after_sweep + SWEEP_EVERY {
            return;
        }
        self.listed.retain(|key, &mut id| {
            let flight = &mut self.slots[id.0 as usize];
            let is_old = std::mem::replace(&mut flight.has_outlived_a_sweep, true);
            let is_lost = is_old && flight.holders == 0 && has_gaps(key.receiver);
            self.free.extend(is_lost.then_some(id));
            !is_lost
        });
        self.listed_after_sweep = self.listed.len();
    }
}

impl Index<FlightId> for Flights {
    type Output = Flight;

    #[inline]
    fn index(&self, id: FlightId) -> &Flight {
        &self.slots[id.0 as usize]
    }
}

impl IndexMut<FlightId> for Flights {
    #[inline]
    fn index_mut(&mut self, id: FlightId) -> &mut Flight {
        &mut self.slots[id.0 as usize]
    }
}
