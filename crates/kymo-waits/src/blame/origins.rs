//! Finds, for each epoch, the thread at the far end of each chain of waits.
//!
//! When a straggler's role moves, the threads further down the chain still do the same work and wait for the same
//! neighbour. Only the origin tells their earlier waits from their later ones.

use kymo_job::Time;
use serde::{Deserialize, Serialize};

use super::phases::Phase;
use crate::graph::ThreadIndex;

/// The thread that holds up a chain, and its phase.
pub type Origin = Option<(ThreadIndex, Phase)>;

/// One thread's waits. Each epoch counts four times as much as the one before.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct RecentWaits {
    waited_ns: Time,
    /// The thread that it waited for most, by Boyer and Moore's majority vote, and that thread's lead in the vote.
    mostly_for: Option<ThreadIndex>,
    lead_ns: Time,
}

impl RecentWaits {
    pub fn fade(&mut self, epochs: i64) {
        let shift = 2 * epochs.clamp(0, 31);
        (self.waited_ns, self.lead_ns) = (self.waited_ns >> shift, self.lead_ns >> shift);
    }

    #[inline]
    pub fn add(&mut self, late: ThreadIndex, length_ns: Time) {
        self.waited_ns += length_ns;
        self.lead_ns += if self.mostly_for == Some(late) { length_ns } else { -length_ns };
        if self.lead_ns < 0 {
            (self.mostly_for, self.lead_ns) = (Some(late), -self.lead_ns);
        }
    }
}

/// One thread in one epoch.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ThreadEpoch {
    pub phase: Phase,
    pub waits: RecentWaits,
}

/// One for each of `threads`. A chain ends at the first thread that waited less than half as long as the one that waited
/// for it. One that runs in a circle has no origin: there all wait alike.
pub fn origins(threads: usize, epoch_of: impl Fn(usize) -> ThreadEpoch) -> Vec<Origin> {
    let (mut origins, mut is_seen, mut chain) = (vec![None; threads], vec![false; threads], Vec::new());
    for mut thread in 0..threads {
        let origin = loop {
            if std::mem::replace(&mut is_seen[thread], true) {
                break origins[thread];
            }
            chain.push(thread);
            let waits = epoch_of(thread).waits;
            let Some(late) = waits.mostly_for.filter(|_| waits.waited_ns > 0) else { break None };
            let next = epoch_of(late.index());
            if next.waits.waited_ns < waits.waited_ns / 2 {
                break Some((late, next.phase));
            }
            thread = late.index();
        };
        chain.drain(..).for_each(|thread| origins[thread] = origin);
    }
    origins
}
