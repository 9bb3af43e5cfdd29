//! The messages that one end has told of, until both are done with them.
//!
//! Each receiver has a small table of its own, so that a lane's messages lie together in memory. What does not fit
//! goes to one that all share, so that memory follows the messages in flight, and not each receiver's busiest moment.

use std::ops::{Index, IndexMut};

use kymo_format::scatter;

use super::identities::MessageKey;
use super::time::Time;

/// So many more messages in flight prompt a search for those that will never land.
const SWEEP_EVERY: usize = 1 << 18;
const MOST_IN_OWN_TABLE: usize = 128;
const NONE: u32 = u32::MAX;

/// When a thread came to an operation.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub time: Time,
    pub lane: u32,
}

/// It fits a cache line.
#[derive(Clone, Copy)]
pub struct Flight {
    pub key: MessageKey,
    pub bytes: u64,
    /// Of the send, and of the posting of the receive.
    times: [Time; 2],
    lanes: [u32; 2],
    /// In its bucket, or among the free places.
    next: u32,
    holders: u8,
    /// Whether a send was judged before its receive was seen.
    pub is_in_doubt: bool,
    is_listed: bool,
    has_outlived_a_sweep: bool,
}

impl Flight {
    #[inline]
    fn end(&self, which: usize) -> Option<Arrival> {
        (self.lanes[which] != NONE).then_some(Arrival { time: self.times[which], lane: self.lanes[which] })
    }

    #[inline]
    pub fn sent(&self) -> Option<Arrival> {
        self.end(0)
    }

    /// When the receive was posted.
    #[inline]
    pub fn posted(&self) -> Option<Arrival> {
        self.end(1)
    }

    #[inline]
    pub fn send(&mut self, at: Arrival, bytes: u64) {
        (self.times[0], self.lanes[0], self.bytes) = (at.time, at.lane, bytes);
    }

    #[inline]
    pub fn post(&mut self, at: Arrival) {
        (self.times[1], self.lanes[1]) = (at.time, at.lane);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FlightId {
    receiver: u32,
    table: u32,
    place: u32,
}

/// Chained, so that a flight keeps its place.
struct Table {
    buckets: Vec<u32>,
    places: Vec<Flight>,
    free: u32,
    /// How many of its receiver's flights are listed in the shared table.
    elsewhere: usize,
}

impl Table {
    fn new() -> Self {
        Self { buckets: vec![NONE; 4], places: Vec::new(), free: NONE, elsewhere: 0 }
    }

    #[inline(always)]
    fn bucket(&self, key: &MessageKey) -> usize {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let channel = scatter(pair(key.communicator, key.tag as u32)) ^ pair(key.sender, key.receiver);
        let hash = scatter(scatter(channel).rotate_left(32) ^ key.ordinal);
        ((u128::from(hash) * self.buckets.len() as u128) >> 64) as usize
    }

    #[inline(always)]
    fn find(&self, key: &MessageKey) -> Option<u32> {
        let mut place = self.buckets[self.bucket(key)];
        while self.places.get(place as usize)?.key != *key {
            place = self.places[place as usize].next;
        }
        Some(place)
    }

    #[inline(always)]
    fn add(&mut self, key: MessageKey) -> u32 {
        let (times, lanes, [is_in_doubt, has_outlived_a_sweep]) = ([0; 2], [NONE; 2], [false; 2]);
        let flight = Flight {
            key,
            bytes: 0,
            times,
            lanes,
            next: NONE,
            holders: 0,
            is_in_doubt,
            is_listed: true,
            has_outlived_a_sweep,
        };
        if self.free == NONE {
            self.grow(Flight { is_listed: false, ..flight });
        }
        let (place, bucket) = (self.free, self.bucket(&key));
        let next = std::mem::replace(&mut self.buckets[bucket], place);
        self.free = std::mem::replace(&mut self.places[place as usize], Flight { next, ..flight }).next;
        place
    }

    #[cold]
    fn grow(&mut self, spare: Flight) {
        self.free = self.places.len() as u32;
        self.places.push(spare);
        if self.buckets.len() < 2 * self.places.len() {
            self.buckets = vec![NONE; 2 * self.buckets.len()];
            for place in 0..self.places.len() {
                if self.places[place].is_listed {
                    let bucket = self.bucket(&self.places[place].key);
                    self.places[place].next = std::mem::replace(&mut self.buckets[bucket], place as u32);
                }
            }
        }
    }

    #[inline(always)]
    fn unlist(&mut self, place: u32) {
        let Flight { ref key, next, .. } = self.places[place as usize];
        let bucket = self.bucket(key);
        let mut link = &mut self.buckets[bucket];
        while *link != place {
            let earlier = *link as usize;
            link = &mut self.places[earlier].next;
        }
        *link = next;
        self.places[place as usize].is_listed = false;
    }
}

pub struct Flights {
    /// One for each member of the world, and then the shared one.
    tables: Vec<Table>,
    listed: usize,
    listed_after_sweep: usize,
}

impl Flights {
    pub fn new(members: usize) -> Self {
        Self { tables: (0..=members).map(|_| Table::new()).collect(), listed: 0, listed_after_sweep: 0 }
    }

    #[inline(always)]
    fn shared(&self) -> usize {
        self.tables.len() - 1
    }

    /// `receiver` is an index into the world's members.
    #[inline(always)]
    pub fn find(&self, receiver: usize, key: &MessageKey) -> Option<FlightId> {
        let id = |table: usize, place| FlightId { receiver: receiver as u32, table: table as u32, place };
        match self.tables[receiver].find(key) {
            Some(place) => Some(id(receiver, place)),
            None if self.tables[receiver].elsewhere == 0 => None,
            None => self.tables[self.shared()].find(key).map(|place| id(self.shared(), place)),
        }
    }

    #[inline(always)]
    pub fn find_or_add(&mut self, receiver: usize, key: MessageKey) -> FlightId {
        if let Some(id) = self.find(receiver, &key) {
            return id;
        }
        let (shared, own) = (self.shared(), &mut self.tables[receiver]);
        let is_full = own.free == NONE && own.places.len() >= MOST_IN_OWN_TABLE;
        own.elsewhere += usize::from(is_full);
        self.listed += 1;
        let table = if is_full { shared } else { receiver };
        FlightId { receiver: receiver as u32, table: table as u32, place: self.tables[table].add(key) }
    }

    /// Keeps it until a matching [`Self::release`], or for good if a great many calls probe it.
    #[inline(always)]
    pub fn hold(&mut self, id: FlightId) -> FlightId {
        self[id].holders = self[id].holders.saturating_add(1);
        id
    }

    /// Once it `has_landed`, no call that is yet to be read can have waited for it.
    #[inline(always)]
    pub fn release(&mut self, id: FlightId, has_landed: bool) {
        let flight = &mut self[id];
        flight.holders -= u8::from(flight.holders < u8::MAX);
        if has_landed && flight.is_listed {
            self.tables[id.table as usize].unlist(id.place);
            self.tables[id.receiver as usize].elsewhere -= usize::from(id.table != id.receiver);
            self.listed -= 1;
        }
        let table = &mut self.tables[id.table as usize];
        let flight = &mut table.places[id.place as usize];
        if flight.holders == 0 && !flight.is_listed {
            flight.next = std::mem::replace(&mut table.free, id.place);
        }
    }

    /// Forgets old messages whose receive may have gone unrecorded. That can lose a match, but never makes a wrong one.
    /// `with_gaps` gives the member that a rank is, if it has gaps.
    #[inline]
    pub fn sweep(&mut self, with_gaps: impl Fn(u32) -> Option<usize>) {
        if self.listed < self.listed_after_sweep + SWEEP_EVERY {
            return;
        }
        for table in 0..self.tables.len() {
            for place in 0..self.tables[table].places.len() {
                let flight = &mut self.tables[table].places[place];
                let is_old = flight.is_listed && std::mem::replace(&mut flight.has_outlived_a_sweep, true);
                if let Some(receiver) = with_gaps(flight.key.receiver).filter(|_| is_old && flight.holders == 0) {
                    let id =
                        self.hold(FlightId { receiver: receiver as u32, table: table as u32, place: place as u32 });
                    self.release(id, true);
                }
            }
        }
        self.listed_after_sweep = self.listed;
    }
}

impl Index<FlightId> for Flights {
    type Output = Flight;

    #[inline(always)]
    fn index(&self, id: FlightId) -> &Flight {
        &self.tables[id.table as usize].places[id.place as usize]
    }
}

impl IndexMut<FlightId> for Flights {
    #[inline(always)]
    fn index_mut(&mut self, id: FlightId) -> &mut Flight {
        &mut self.tables[id.table as usize].places[id.place as usize]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn flights_keep_their_places_as_tables_grow_overflow_and_empty() {
        let (mut flights, mut model, mut random) = (Flights::new(3), HashMap::new(), fastrand::Rng::with_seed(3));
        for step in 0..50_000 {
            let (receiver, ordinal) = (random.usize(..3), random.u64(..if step / 5000 % 2 == 0 { 300 } else { 3 }));
            let key =
                MessageKey { communicator: 0, tag: random.i32(0..2), sender: 1, receiver: receiver as u32, ordinal };
            assert_eq!(flights.find(receiver, &key).map(|id| flights[id].bytes), model.get(&key).copied());
            let id = flights.find_or_add(receiver, key);
            if model.remove(&key).is_some() {
                flights.hold(id);
                flights.release(id, true);
            } else {
                flights[id].bytes = step;
                model.insert(key, step);
            }
        }
        assert_eq!(flights.listed, model.len());
        assert!(flights.tables.iter().map(|table| table.places.len()).sum::<usize>() < 3 * 2 * 300);
        assert!(flights.tables[3].places.len() > MOST_IN_OWN_TABLE);
    }
}
