//! How far lanes read in each round, so that they stay in step and memory grows only with their number.
//!
//! A round takes up the calls until the first moment that some lane has not read well beyond. Lanes that run low then
//! read on. If few do, they read all the more: a sweep over every lane must be worth its while.

use std::collections::VecDeque;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Calls that a round takes up, over all lanes and in one.
const ROUND: usize = 1 << 15;
const ROUND_IN_LANE: Range<usize> = 256..2048;
/// Calls read beyond those. A nonblocking receive is recorded only when it completes, which may be much later.
const LOOKAHEAD: usize = 1 << 17;
const LOOKAHEAD_IN_LANE: Range<usize> = 64..4096;

pub struct Pace {
    lanes: usize,
    lookahead: usize,
    /// What a lane usually reads in a round.
    pub batch: usize,
    /// What it may read in the next.
    allowance: usize,
}

/// What some lanes have left after a round.
#[derive(Default, Serialize, Deserialize)]
pub struct Backlog {
    running_low: usize,
    surplus: usize,
}

impl Pace {
    pub fn new(lanes: usize) -> Self {
        let each = |all: usize, range: Range<usize>| (all / lanes.max(1)).clamp(range.start, range.end);
        let batch = each(ROUND, ROUND_IN_LANE);
        Self { lanes, lookahead: each(LOOKAHEAD, LOOKAHEAD_IN_LANE), batch, allowance: batch }
    }

    fn is_low(&self, calls: usize) -> bool {
        calls < self.lookahead + self.batch / 2
    }

    /// How many calls a lane that has `ahead` is to read. Makes room for them.
    pub fn to_read<T>(&self, ahead: &mut VecDeque<T>) -> usize {
        let count = if self.is_low(ahead.len()) { self.lookahead + self.allowance - ahead.len() } else { 0 };
        ahead.reserve_exact(count.min(self.lookahead + self.batch));
        count
    }

    /// The first call that the round must leave, in a lane that has more to read.
    pub fn first_left<'a, T>(&self, ahead: &'a VecDeque<T>) -> &'a T {
        &ahead[ahead.len() - self.lookahead]
    }

    /// Drops what a round has taken up, and the room that an unusually long read took.
    pub fn let_go<T>(&self, ahead: &mut VecDeque<T>, taken: usize) {
        ahead.drain(..taken);
        let enough = ahead.len() + self.lookahead + self.batch;
        if ahead.capacity() > 4 * enough {
            ahead.shrink_to(enough);
        }
    }

    pub fn note(&self, backlog: &mut Backlog, calls: usize, has_ended: bool) {
        backlog.running_low += usize::from(!has_ended && self.is_low(calls));
        backlog.surplus += calls.saturating_sub(self.lookahead + self.batch);
    }

    /// Takes those of all shards.
    pub fn adjust(&mut self, backlogs: Vec<Backlog>) {
        let sum = |part: fn(&Backlog) -> usize| backlogs.iter().map(part).sum::<usize>();
        let spare = (self.batch * self.lanes).saturating_sub(sum(|it| it.surplus));
        let share = spare / sum(|it| it.running_low).max(1);
        self.allowance = if share >= 2 * self.batch { share } else { self.batch };
    }
}
