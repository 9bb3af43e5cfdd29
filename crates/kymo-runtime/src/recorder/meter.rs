//! Measures what one source's recorded events cost one thread, and charges them to its budget in batches.
//!
//! The first event of each batch times itself, and stands for the rest.

use super::Image;
use super::budget::ThreadBudget;

/// One measurement may include an interrupt or a page fault. So it counts as at most this many times the mean so far.
const MOST_RISE: u64 = 4;

#[derive(Clone, Copy, zerocopy::FromZeros)]
pub struct Meter {
    /// Until the next review, of `batch` in all.
    events_left: u32,
    batch: u32,
    /// The mean cost of an event, in sixteenths of a tick.
    cost: u64,
}

impl Meter {
    /// Until an event has timed itself, one is taken to cost a few readings of the clock.
    pub fn new(budget: &ThreadBudget) -> Self {
        Self { events_left: 1, batch: 1, cost: 16 * 4 * budget.clock_ticks.get().max(1) }
    }

    /// Whether the next event should time itself.
    #[inline(always)]
    pub fn is_due(&self) -> bool {
        self.events_left == self.batch
    }

    pub fn event_ticks(&self) -> u64 {
        self.cost / 16
    }

    pub fn measured(&mut self, ticks: u64) {
        self.cost = (7 * self.cost + ticks.saturating_mul(16).min(MOST_RISE * self.cost)).div_ceil(8);
    }

    /// After each recorded event. True if [`Self::charge`] must follow.
    #[inline(always)]
    pub fn add_event(&mut self) -> bool {
        self.events_left = self.events_left.saturating_sub(1);
        self.is_spent()
    }

    #[inline(always)]
    pub fn is_spent(&self) -> bool {
        self.events_left == 0
    }

    /// `bytes` are those written since the last charge.
    pub fn charge(&mut self, image: &Image, budget: &ThreadBudget, bytes: u64) {
        let events = u64::from(self.batch - self.events_left);
        // Batches start small, so that a thread with few events has some measurements too.
        self.batch = budget.review(image, events, events * self.cost / 16, bytes).min(2 * self.batch);
        self.events_left = self.batch;
    }
}
