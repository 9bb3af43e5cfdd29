//! Shares `--max-size` out over a run whose length is not known.
//!
//! Everything is stored until about half of the limit is used. From then on the image is *paced*: what is left is split
//! evenly over the doublings of the run's length that remain until [`HORIZON_US`], and each doubling's share between the
//! kinds of record. A writer that is ahead of its pace thins what it writes. The pace always follows from what is left,
//! so a writer that overshoots or leaves its share unused corrects itself, and the room never runs out.

use core::f64::consts::LN_2;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use kymo_format::chunk::HEADER_BYTES;

use super::Image;

/// Twice the 30 days that are promised, so that the last of those still leave something for the end.
const HORIZON_US: u64 = 60 * 86_400 * 1_000_000;
/// A run's first second counts as one doubling, however soon it is paced.
const YOUNGEST_US: u64 = 1_000_000;
/// For the last facts, and for the list of contents that ends a rank file.
const RESERVED_BYTES: u64 = 2 << 10;
/// A small limit starts to be paced this much sooner, since its doublings need the room more than its start does.
const HELD_BACK_BYTES: u64 = 64 << 10;
/// What a chunk adds to the index of a finished stream.
const INDEX_ENTRY_BYTES: u64 = 16;

/// A kind of record that has a pace of its own, so that no other can take its room.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Samples,
    Events,
    /// The clocks and CPU times that the helper writes.
    Totals,
    Counters,
    Marks,
    /// Where threads sleep now, for live views.
    Sleeps,
    /// Samples of blocked time.
    Blocked,
    /// Copies of open chunks.
    Copies,
    /// What is written for each communicator or ended thread.
    Lifetimes,
}

impl Use {
    const ALL: [Self; 9] = {
        use Use::*;
        [Samples, Events, Totals, Counters, Marks, Sleeps, Blocked, Copies, Lifetimes]
    };

    fn weight(self) -> u64 {
        if matches!(self, Self::Samples | Self::Events) { 12 } else { 1 }
    }
}

#[derive(Default)]
struct Spending {
    bytes: AtomicU64,
    /// The age at which the pace will have made up for them.
    paid_until_us: AtomicU64,
}

/// Its methods take the image's age, and are safe in a signal handler.
#[derive(Default)]
pub struct Room {
    limit: u64,
    /// With those that open chunks and the index will add to the stream.
    all_bytes: AtomicU64,
    by_use: [Spending; Use::ALL.len()],
    /// How many live threads have been sampled, and how many have had an event.
    pub sampled_threads: AtomicU32,
    pub event_threads: AtomicU32,
}

impl Room {
    pub fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }

    fn of(&self, kind: Use) -> &Spending {
        let [first, ..] = &self.by_use;
        self.by_use.get(kind as usize).unwrap_or(first)
    }

    pub fn bytes_left(&self) -> u64 {
        self.limit.saturating_sub(RESERVED_BYTES.min(self.limit / 4)).saturating_sub(self.all_bytes.load(Relaxed))
    }

    /// How much more can be written before the image is paced.
    pub fn unpaced_bytes_left(&self) -> u64 {
        let unpaced = (self.limit / 2).saturating_sub(HELD_BACK_BYTES).max(self.limit / 4);
        unpaced.saturating_sub(self.all_bytes.load(Relaxed))
    }

    /// In bytes a microsecond. `None` until the image is paced.
    pub fn pace(&self, kind: Use, age_us: u64) -> Option<f64> {
        if self.unpaced_bytes_left() > 0 {
            return None;
        }
        let is_active = |it: &Use| *it == kind || *it == Use::Samples || self.of(*it).bytes.load(Relaxed) > 0;
        let weights: u64 = Use::ALL.into_iter().filter(is_active).map(Use::weight).sum();
        let age_us = age_us.max(YOUNGEST_US);
        let doublings = (HORIZON_US / age_us).max(4).ilog2();
        let share = self.bytes_left() as f64 * kind.weight() as f64 / weights as f64 / f64::from(doublings);
        Some(share / (age_us as f64 * LN_2))
    }

    /// Whether a record that can be left out is due.
    pub fn admits(&self, kind: Use, age_us: u64) -> bool {
        self.bytes_left() > 0 && self.of(kind).paid_until_us.load(Relaxed) <= age_us
    }

    pub fn spend(&self, kind: Use, bytes: u64, age_us: impl FnOnce() -> u64) {
        let spending = self.of(kind);
        // A kind that has had next to nothing is let off, so that a short run keeps its first marks and totals.
        let is_let_off = spending.bytes.fetch_add(bytes, Relaxed) < self.limit / 128;
        if self.unpaced_bytes_left() == 0 && !is_let_off {
            let age_us = age_us();
            let cost_us = self.pace(kind, age_us).map_or(0, |pace| (bytes as f64 / pace) as u64);
            // What was not used in the last sixteenth of the run may be used in a burst.
            let from_us = spending.paid_until_us.load(Relaxed).max(age_us - age_us / 16);
            spending.paid_until_us.store(from_us.saturating_add(cost_us).min(4 * age_us.max(YOUNGEST_US)), Relaxed);
        }
        self.spend_unpaced(bytes);
    }

    /// For what cannot be thinned: names, binaries and counts.
    pub fn spend_unpaced(&self, bytes: u64) {
        self.all_bytes.fetch_add(bytes, Relaxed);
    }
}

/// What storing a chunk takes beside its records.
pub const CHUNK_BYTES: u64 = HEADER_BYTES as u64 + INDEX_ENTRY_BYTES;

impl Image {
    pub fn admits(&self, kind: Use) -> bool {
        self.room.admits(kind, self.age_us())
    }

    pub fn spend(&self, kind: Use, bytes: u64) {
        self.room.spend(kind, bytes, || self.age_us());
    }

    pub fn spend_on_chunk(&self, kind: Use, record_bytes: u64) {
        self.spend(kind, CHUNK_BYTES + record_bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY_US: u64 = 86_400 * 1_000_000;

    /// The bytes that each of `kinds` got in each doubling of 30 days, when all wanted far more.
    fn bytes_by_doubling<const KINDS: usize>(limit: u64, kinds: [Use; KINDS]) -> Vec<[u64; KINDS]> {
        let (room, mut doublings, mut age_us) = (Room::new(limit), vec![[0; KINDS]; 42], 1000);
        let record_bytes = limit / 2048;
        while age_us < 30 * DAY_US {
            for (kind, bytes) in kinds.into_iter().zip(&mut doublings[age_us.ilog2() as usize]) {
                if room.admits(kind, age_us) {
                    room.spend(kind, record_bytes, || age_us);
                    *bytes += record_bytes;
                }
            }
            age_us += age_us / 1000;
        }
        assert!(room.bytes_left() > 0 && room.bytes_left() < limit / 6, "{} are left", room.bytes_left());
        // The horizon is so near the last doubling that this gets less.
        assert!(doublings[40].iter().all(|&bytes| bytes > 0));
        doublings[22..40].to_vec()
    }

    #[test]
    fn every_doubling_of_thirty_days_gets_a_like_share_of_any_limit() {
        for limit in [128 << 10, 1 << 30] {
            let doublings = bytes_by_doubling(limit, [Use::Samples, Use::Events, Use::Marks]);
            for &[samples, events, marks] in &doublings {
                assert!((limit / 128..limit / 40).contains(&samples), "{doublings:?} of {limit}");
                assert!(events.abs_diff(samples) <= samples / 5 && marks > 0, "{samples}, {events} and {marks}");
            }
        }
    }

    #[test]
    fn nothing_is_paced_in_the_first_half_of_a_large_limit() {
        let room = Room::new(1 << 30);
        room.spend(Use::Events, 500 << 20, || 1);
        assert_eq!((room.pace(Use::Events, 1), room.admits(Use::Events, 1)), (None, true));
        room.spend(Use::Events, 20 << 20, || 1);
        assert!(room.pace(Use::Events, 1).is_some());
    }
}
