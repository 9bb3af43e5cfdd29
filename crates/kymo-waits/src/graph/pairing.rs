//! Pairs the ends of messages in one shard's threads with the announcements that the other ends send.

use std::cell::Cell;
use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::keys::Key;
use super::mail::{Inbox, Spare};
use super::node::CallId;
use super::queue::{CallQueue, Serial};

/// Tells one end of a message which call is at the other.
#[derive(Serialize, Deserialize)]
pub struct Announcement {
    pub key: Key,
    pub call: CallId,
}

/// One end of a message: a dependency of one of the shard's threads.
#[derive(Clone, Copy, PartialEq)]
pub struct MessageEnd {
    /// The thread's index within the shard.
    pub queue: u32,
    pub serial: Serial,
}

impl MessageEnd {
    /// The end of a send that cannot wait. It only consumes the receiver's announcement, which would otherwise be kept.
    pub const CANNOT_WAIT: Self = Self { queue: u32::MAX, serial: 0 };
    const PAIRED: Self = Self { queue: u32::MAX, serial: 1 };

    #[inline(always)]
    fn pair(self, queues: &mut [CallQueue], partner: CallId) {
        if let Some(queue) = queues.get_mut(self.queue as usize) {
            queue.pair(self.serial, partner);
        }
    }
}

/// Whichever half of a pair came first.
#[derive(Clone, Copy)]
enum Half {
    MessageEnd(MessageEnd),
    Announcement(CallId),
}

#[derive(Default)]
pub struct Pairing {
    /// The ends read in this round. Most get their announcements in the same round, and so never enter `unpaired`.
    new_ends: Vec<(Key, MessageEnd)>,
    pub new_probes: Vec<(Key, MessageEnd)>,
    unpaired: FxHashMap<Key, Half>,
    /// Probes without an announcement yet. A probe does not consume the announcement, since the receive needs it too.
    probes: FxHashMap<Key, Vec<MessageEnd>>,
    /// The halves that the last sweep found unwanted. The next sweep forgets them if they still are.
    suspects: FxHashSet<Key>,
    unpaired_after_sweep: usize,
    pub spare: Spare<Announcement>,
}

impl Pairing {
    #[inline(always)]
    pub fn add_end(&mut self, key: Key, end: MessageEnd) {
        if self.new_ends.len() == self.new_ends.capacity() {
            self.new_ends.reserve_exact((self.new_ends.len() / 8).max(64));
        }
        self.new_ends.push((key, end));
    }

    #[inline(never)]
    pub fn pair(&mut self, queues: &mut [CallQueue], announcements: Inbox<Announcement>) {
        for (key, end) in std::mem::take(&mut self.new_probes) {
            match self.unpaired.get(&key) {
                Some(&Half::Announcement(partner)) => end.pair(queues, partner),
                _ => self.probes.entry(key).or_default().push(end),
            }
        }
        let mut ends = std::mem::take(&mut self.new_ends);
        let table = EndTable::new(&ends, SLOTS.take());
        self.spare = announcements.drain(
            #[inline(always)]
            |Announcement { key, call }| {
                if !self.probes.is_empty() {
                    self.pair_probes(queues, key, call);
                }
                match table.find(&mut ends, key) {
                    Some(end) => std::mem::replace(end, MessageEnd::PAIRED).pair(queues, call),
                    None => self.keep_or_pair(queues, key, Half::Announcement(call)),
                }
            },
        );
        // One round is much like the last, but the first also reads the lookahead.
        let enough = ends.len() + ends.len() / 8;
        for (key, end) in ends.drain(..).filter(|&(_, end)| end != MessageEnd::PAIRED) {
            self.keep_or_pair(queues, key, Half::MessageEnd(end));
        }
        if ends.capacity() > 2 * enough {
            ends.shrink_to(enough);
        }
        self.new_ends = ends;
        SLOTS.set(table.0);
        if self.unpaired.capacity() > 8 * self.unpaired.len() {
            self.unpaired.shrink_to_fit();
        }
    }

    #[inline(never)]
    fn pair_probes(&mut self, queues: &mut [CallQueue], key: Key, partner: CallId) {
        for probe in self.probes.remove(&key).unwrap_or_default() {
            probe.pair(queues, partner);
        }
    }

    #[inline(never)]
    fn keep_or_pair(&mut self, queues: &mut [CallQueue], key: Key, half: Half) {
        match self.unpaired.entry(key) {
            Entry::Vacant(place) => _ = place.insert(half),
            Entry::Occupied(first) => match (first.remove(), half) {
                (Half::MessageEnd(end), Half::Announcement(partner))
                | (Half::Announcement(partner), Half::MessageEnd(end)) => end.pair(queues, partner),
                _ => {}
            },
        }
    }

    /// Once there are `more` unpaired halves than last time, forgets old ones whose partner may have gone unrecorded.
    /// That can lose a match, but never makes a wrong one.
    pub fn sweep(&mut self, queues: &mut [CallQueue], more: usize) {
        let count = self.unpaired.len() + self.probes.len();
        if count < self.unpaired_after_sweep + more.max(self.unpaired_after_sweep / 2) {
            return;
        }
        let is_pending = |queues: &[CallQueue], end: &MessageEnd| {
            queues.get(end.queue as usize).is_some_and(|it| it.is_pending(end.serial))
        };
        let suspects = std::mem::take(&mut self.suspects);
        self.unpaired.retain(|key, half| {
            let is_wanted = match half {
                Half::MessageEnd(end) => is_pending(queues, end),
                Half::Announcement(_) => key.is_expected(),
            };
            if is_wanted || !suspects.contains(key) {
                self.suspects.extend((!is_wanted).then_some(*key));
                return true;
            }
            if let Half::MessageEnd(end) = half
                && let Some(queue) = queues.get_mut(end.queue as usize)
            {
                queue.overdue.remove(&end.serial);
            }
            false
        });
        self.probes.retain(|_, probes| probes.iter().any(|probe| is_pending(queues, probe)));
        self.unpaired_after_sweep = self.unpaired.len() + self.probes.len();
    }
}

thread_local! {
    /// The slots of the last [`EndTable`], reused because they are still in the cache.
    static SLOTS: Cell<Vec<u32>> = const { Cell::new(Vec::new()) };
}

/// Finds a round's new ends by key. Keys are hashes already, and nothing is removed, so linear probing does best.
struct EndTable(Vec<u32>);

impl EndTable {
    const VACANT: u32 = u32::MAX;
    /// A search gives up after this many slots, so that no file can make it slow. The rest go to `unpaired`.
    const MOST_PROBED: usize = 8;

    #[inline(always)]
    fn slots(&self, key: Key) -> impl Iterator<Item = usize> + use<> {
        let mask = self.0.len() - 1;
        (0..Self::MOST_PROBED).map(move |step| key.slot().wrapping_add(step) & mask)
    }

    fn new(ends: &[(Key, MessageEnd)], mut slots: Vec<u32>) -> Self {
        slots.clear();
        slots.resize((4 * ends.len()).next_power_of_two(), Self::VACANT);
        let mut table = Self(slots);
        for (index, &(key, _)) in (0..).zip(ends) {
            if let Some(slot) = table.slots(key).find(|&slot| table.0[slot] == Self::VACANT) {
                table.0[slot] = index;
            }
        }
        table
    }

    #[inline(always)]
    fn find<'a>(&self, ends: &'a mut [(Key, MessageEnd)], key: Key) -> Option<&'a mut MessageEnd> {
        for slot in self.slots(key) {
            let index = self.0[slot] as usize;
            let &(its_key, end) = ends.get(index)?;
            if its_key == key && end != MessageEnd::PAIRED {
                return Some(&mut ends[index].1);
            }
        }
        None
    }
}
