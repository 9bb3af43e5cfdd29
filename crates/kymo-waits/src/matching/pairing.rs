//! Pairs the ends of messages in one shard's lanes with the notices that the other ends send.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::fresh::Fresh;
use super::lane::Lane;
use super::outcome::Arrival;
use crate::identities::Key;
use crate::roster::Inbox;
use kymo_job::Time;

/// Tells one end of a message when the other came to it.
#[derive(Serialize, Deserialize)]
pub struct Notice {
    pub key: Key,
    pub time: Time,
    pub lane: u32,
    /// Whether the end that it is for is bound to be read.
    pub is_expected: bool,
}

/// A need, by its lane's place in the shard and its serial number.
pub type NeedId = (u32, u64);

#[derive(Clone, Copy)]
pub enum End {
    Own {
        lane: u32,
        serial: u64,
    },
    /// Of a send that cannot wait.
    Indifferent,
    Other {
        time: Time,
        lane: u32,
        is_expected: bool,
    },
}

#[derive(Default)]
pub struct Pairing {
    /// Read in this round.
    pub new_ends: Vec<(Key, End)>,
    pub new_probes: Vec<(Key, NeedId)>,
    unpaired: FxHashMap<Key, End>,
    /// They leave the message for its receive.
    probes: FxHashMap<Key, Vec<NeedId>>,
    /// What the last sweep would have forgotten, had it been older.
    suspects: FxHashSet<Key>,
    unpaired_after_sweep: usize,
    last_count: usize,
}

impl Pairing {
    /// One round is much like the last.
    pub fn begin_round(&mut self) {
        self.new_ends.reserve_exact(self.last_count + self.last_count / 8);
    }

    pub fn pair(&mut self, lanes: &mut [Lane], notices: Inbox<Notice>) {
        for (key, (lane, serial)) in std::mem::take(&mut self.new_probes) {
            match self.unpaired.get(&key) {
                Some(&End::Other { time, lane: other, .. }) => {
                    lanes[lane as usize].pair(serial, Arrival { time, lane: other })
                }
                _ => self.probes.entry(key).or_default().push((lane, serial)),
            }
        }
        self.last_count = self.new_ends.len();
        let mut fresh = Fresh::new(std::mem::take(&mut self.new_ends));
        for Notice { key, time, lane, is_expected } in notices.into_letters() {
            if !self.probes.is_empty() {
                for (own, serial) in self.probes.remove(&key).unwrap_or_default() {
                    lanes[own as usize].pair(serial, Arrival { time, lane });
                }
            }
            if !fresh.offer(key, Arrival { time, lane }) {
                self.meet(lanes, key, End::Other { time, lane, is_expected });
            }
        }
        for ((key, end), partner) in fresh.into_ends() {
            match (end, partner) {
                (End::Own { lane, serial }, Some(partner)) => lanes[lane as usize].pair(serial, partner),
                (_, Some(_)) => {}
                (_, None) => self.meet(lanes, key, end),
            }
        }
        if self.unpaired.capacity() > 8 * self.unpaired.len() {
            self.unpaired.shrink_to_fit();
        }
    }

    #[inline(always)]
    fn meet(&mut self, lanes: &mut [Lane], key: Key, end: End) {
        match self.unpaired.entry(key) {
            Entry::Vacant(place) => _ = place.insert(end),
            Entry::Occupied(first) => match (first.remove(), end) {
                (End::Own { lane: own, serial }, End::Other { time, lane, .. })
                | (End::Other { time, lane, .. }, End::Own { lane: own, serial }) => {
                    lanes[own as usize].pair(serial, Arrival { time, lane });
                }
                _ => {}
            },
        }
    }

    /// Once there are `more` ends than last time, forgets old ones whose partner may have gone unrecorded. That can lose
    /// a match, but never makes a wrong one.
    pub fn sweep(&mut self, lanes: &mut [Lane], more: usize) {
        let count = self.unpaired.len() + self.probes.len();
        if count < self.unpaired_after_sweep + more.max(self.unpaired_after_sweep / 2) {
            return;
        }
        let suspects = std::mem::take(&mut self.suspects);
        self.unpaired.retain(|key, end| {
            let is_wanted = match *end {
                End::Own { lane, serial } => lanes[lane as usize].is_pending(serial),
                End::Indifferent => false,
                End::Other { is_expected, .. } => is_expected,
            };
            if is_wanted || !suspects.contains(key) {
                self.suspects.extend((!is_wanted).then_some(*key));
                return true;
            }
            if let End::Own { lane, serial } = *end {
                lanes[lane as usize].doubts.remove(&serial);
            }
            false
        });
        self.probes.retain(|_, needs| needs.iter().any(|&(lane, serial)| lanes[lane as usize].is_pending(serial)));
        self.unpaired_after_sweep = self.unpaired.len() + self.probes.len();
    }
}
