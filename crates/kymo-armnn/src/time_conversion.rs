//! Converts Arm NN's times, which are on `CLOCK_MONOTONIC_RAW`, to the ticks of the process's own clock.

use kymo_clock::{Clock, Component};
use kymo_format::settings::Settings;
use rustix::time::{ClockId, clock_gettime};

/// Allows for the error in a [`ClockPair`].
const SLACK_NS: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub struct ClockPair {
    pub raw_ns: u64,
    pub tick: u64,
}

/// From the connection's start to the latest packet's arrival. Every time that the peer has sent lies within.
#[derive(Clone, Copy)]
pub struct Interval {
    pub first: ClockPair,
    pub last: ClockPair,
}

/// The clock that the runtime chooses under these settings.
pub fn clock_of(settings: &Settings) -> Clock {
    Component::from_name(settings.clock_name()).and_then(|it| Clock::new(it).ok()).unwrap_or_else(Clock::best)
}

fn raw_ns() -> u64 {
    let now = clock_gettime(ClockId::MonotonicRaw);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

impl ClockPair {
    /// The tighter of two tries, since the thread can be preempted between the reads.
    pub fn now(clock: &Clock) -> Self {
        let read = || {
            let (before, tick, after) = (raw_ns(), clock.cycles(), raw_ns());
            (after - before, Self { raw_ns: before.midpoint(after), tick })
        };
        std::cmp::min_by_key(read(), read(), |(spread, _)| *spread).1
    }
}

impl Interval {
    /// Counted back from the latest pair, so that a slewed clock does not drift away over hours.
    pub fn tick(&self, raw_ns: u64) -> u64 {
        let Self { first, last } = self;
        let rate = last.tick.saturating_sub(first.tick) as f64 / (last.raw_ns - first.raw_ns).max(1) as f64;
        last.tick.saturating_add_signed((raw_ns.wrapping_sub(last.raw_ns) as i64 as f64 * rate) as i64)
    }

    pub fn has(&self, raw_ns: u64) -> bool {
        (self.first.raw_ns.saturating_sub(SLACK_NS)..self.last.raw_ns + SLACK_NS).contains(&raw_ns)
    }
}
