//! How far threads are read in each round, so that they stay in step and memory grows only with their number.
//!
//! A round ends where some thread has only its lookahead left. Threads that run low on calls are then read further. If
//! only a few run low, each is read all the further, since each round visits every thread.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Calls that a round takes, over all threads and in one.
const ROUND: usize = 1 << 15;
const ROUND_IN_THREAD: Range<usize> = 128..2048;
/// In the widest jobs, the memory of a round that consumers follow matters more than its visits to every thread. So it
/// takes at most this many calls in all, and at least these in one thread.
const WIDE_ROUND: usize = 1 << 22;
const LEAST_WIDE_ROUND_IN_THREAD: usize = 32;
/// Calls that are read beyond the round's. A nonblocking receive is recorded only when it completes, which may be much
/// later. So the matcher looks 4,096 calls ahead. In jobs of over 32 threads it looks less far, to bound its memory.
const LOOKAHEAD: usize = 1 << 17;
const LOOKAHEAD_IN_THREAD: Range<usize> = 64..4096;
/// Threads are read further only if at most one in this many runs low. A queue keeps its room, so if many took turns at
/// that, all would grow.
const FEW_PARTS: usize = 8;

pub struct Pace {
    threads: usize,
    pub lookahead: usize,
    /// The calls that a thread usually reads in a round.
    pub batch: usize,
    /// The calls that a thread may read in the next round.
    allowance: usize,
}

/// What some threads have left after a round.
#[derive(Default, Serialize, Deserialize)]
pub struct Backlog {
    running_low: usize,
    surplus: usize,
}

impl Pace {
    /// The first reading, between hosts, keeps little else for each thread.
    pub fn new(threads: usize, is_between_hosts: bool) -> Self {
        let each = |all: usize, range: Range<usize>| (all / threads.max(1)).clamp(range.start, range.end);
        let usual = each(ROUND, ROUND_IN_THREAD);
        let batch = if is_between_hosts { usual } else { each(WIDE_ROUND, LEAST_WIDE_ROUND_IN_THREAD..usual) };
        Self { threads, lookahead: each(LOOKAHEAD, LOOKAHEAD_IN_THREAD), batch, allowance: batch }
    }

    fn is_low(&self, ahead: usize) -> bool {
        ahead < self.lookahead + self.batch * 3 / 4
    }

    /// How many calls to read, for a thread that has `ahead` calls queued beyond the last round.
    pub fn to_read(&self, ahead: usize) -> usize {
        if self.is_low(ahead) { self.lookahead + self.allowance - ahead } else { 0 }
    }

    pub fn note(&self, backlog: &mut Backlog, ahead: usize, has_ended: bool) {
        backlog.running_low += usize::from(!has_ended && self.is_low(ahead));
        backlog.surplus += ahead.saturating_sub(self.lookahead + self.batch);
    }

    /// Takes the backlogs of all shards.
    pub fn adjust(&mut self, backlogs: Vec<Backlog>) {
        let sum = |part: fn(&Backlog) -> usize| backlogs.iter().map(part).sum::<usize>();
        let spare = (self.batch * self.threads).saturating_sub(sum(|it| it.surplus));
        let share = spare / sum(|it| it.running_low).max(1);
        self.allowance = if share >= FEW_PARTS * self.batch { share } else { self.batch };
    }
}
