//! Times only some of a hot site's events, and estimates the time of all of them.
//!
//! Short events are sampled by count: one that is timed stands for those since the last. Long ones are too rare for that,
//! so they are sampled by time: one that is nudged stands for at least the period of the nudges. Either way, the expected
//! sum is the true one.

use core::cell::Cell;

use super::budget::ThreadBudget;

/// An event is long from this many timing intervals on, which is well above the error of an estimated start.
const LONG_INTERVALS: u64 = 4;
const MOST_SKIPPED: u64 = 4096;

#[derive(Default, zerocopy::FromZeros)]
pub struct Stride {
    /// Events that may still skip the clock, of `allowed` in all.
    left: Cell<u32>,
    allowed: Cell<u32>,
    /// When the last timed event ended.
    last_tick: Cell<u64>,
    /// From one event to the next, as last seen.
    spacing_ticks: Cell<u64>,
    /// Of the short events.
    mean_ticks: Cell<u64>,
}

/// Some events, and their estimated time.
#[derive(Clone, Copy, Default)]
pub struct Estimate {
    pub events: u64,
    pub ticks: u64,
}

impl Stride {
    /// Whether an event may go without the clock. It is then in the next estimate.
    #[inline(always)]
    pub fn skip(&self) -> bool {
        self.left.get().checked_sub(1).map(|left| self.left.set(left)).is_some()
    }

    pub fn may_skip(&self) -> bool {
        self.left.get() > 0
    }

    /// Takes back the last [`Self::skip`].
    pub fn unskip(&self) {
        self.left.set((self.left.get() + 1).min(self.allowed.get()));
    }

    pub fn skipped(&self) -> u64 {
        (self.allowed.get() - self.left.get()).into()
    }

    pub fn mean_ticks(&self) -> u64 {
        self.mean_ticks.get()
    }

    /// About when the last event ended, if they have kept their pace.
    pub fn estimated_tick(&self) -> u64 {
        self.last_tick.get() + self.skipped() * self.spacing_ticks.get()
    }

    /// The skipped events, at the mean of the timed ones. The next event is timed.
    pub fn stop(&self) -> Estimate {
        let events = self.skipped();
        self.left.set(0);
        self.allowed.set(0);
        Estimate { events, ticks: events * self.mean_ticks.get() }
    }

    /// For an event that took `ticks` until `end_tick`. Returns it and the skipped ones, and lets the next ones skip.
    pub fn timed(&self, budget: &ThreadBudget, end_tick: u64, ticks: u64, was_nudged: bool) -> Estimate {
        let skipped = self.stop();
        let (events, interval) = (skipped.events + 1, budget.timing_interval_ticks.get());
        let spacing = (end_tick.saturating_sub(self.last_tick.replace(end_tick)) / events).max(1);
        self.spacing_ticks.set(spacing);
        // Timed events close in on the next window, so that it opens at one moment on every rank.
        let ahead = interval.min(budget.next_point_tick.get().saturating_sub(end_tick) / 2);
        // The length varies, so as not to keep step with the program.
        let varied = ahead * 3 / 4 + ahead * (kymo_format::scatter(end_tick) >> 56) / 512;
        let allowed = (varied / spacing).min(2 * events).min(MOST_SKIPPED) as u32;
        self.left.set(allowed);
        self.allowed.set(allowed);
        if was_nudged || Self::is_long(budget, ticks) {
            return Estimate { events, ticks: skipped.ticks + ticks };
        }
        self.mean_ticks.set((3 * self.mean_ticks.get() + ticks).div_ceil(4));
        Estimate { events, ticks: ticks * events }
    }

    pub fn is_long(budget: &ThreadBudget, ticks: u64) -> bool {
        ticks > LONG_INTERVALS * budget.timing_interval_ticks.get()
    }

    /// The time that a skipped event stands for, if it was nudged and began at most `ticks` ago.
    pub fn nudged_ticks(budget: &ThreadBudget, ticks: u64) -> u64 {
        if Self::is_long(budget, ticks) { ticks.max(budget.nudge_period_ticks()) } else { 0 }
    }
}
