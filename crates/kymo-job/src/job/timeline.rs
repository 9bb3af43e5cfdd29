//! Converts one image's ticks to the job's time.

use std::collections::BinaryHeap;
use std::ops::Range;

use kymo_format::fact::ClockPair;
use serde::{Deserialize, Serialize};

/// Reading two clocks one after the other is no more exact.
const JITTER_NS: u64 = 100;

/// Linear between clock pairs, on monotonic time, so that a step of the system's clock bends nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// Rising in ticks and in monotonic time.
    pairs: Vec<ClockPair>,
    /// Over all the pairs; used beyond them.
    seconds_per_tick: f64,
    /// The job's time at the first pair.
    first_s: f64,
}

fn difference(later: u64, earlier: u64) -> f64 {
    later.wrapping_sub(earlier) as i64 as f64
}

fn slope(from: &ClockPair, to: &ClockPair) -> f64 {
    (to.monotonic_ns - from.monotonic_ns) as f64 / 1e9 / (to.tick - from.tick) as f64
}

impl Timeline {
    pub fn new(mut pairs: Vec<ClockPair>) -> Self {
        pairs.sort_by_key(|pair| pair.monotonic_ns);
        pairs.dedup_by(|next, kept| next.tick <= kept.tick);
        let seconds_per_tick = if let [first, .., last] = &pairs[..] { slope(first, last) } else { 0.0 };
        Self { pairs, seconds_per_tick, first_s: 0.0 }
    }

    /// Keeps the first pair, the last, and those of the rest that a line would miss by most.
    pub fn thin(&mut self, most: usize) {
        let pairs = &self.pairs;
        if pairs.len() <= most {
            return;
        }
        let worst_between = |first: usize, last: usize| {
            let (from, rate) = (&pairs[first], slope(&pairs[first], &pairs[last]) * 1e9);
            let error_ns =
                |it: &ClockPair| difference(it.monotonic_ns, from.monotonic_ns) - difference(it.tick, from.tick) * rate;
            (first + 1..last).map(|at| (error_ns(&pairs[at]).abs() as u64, at, first, last)).max()
        };
        let mut kept = vec![0, pairs.len() - 1];
        let mut candidates = BinaryHeap::from_iter(worst_between(kept[0], kept[1]));
        while let Some((_, at, first, last)) = candidates.pop().filter(|it| it.0 > JITTER_NS && kept.len() < most) {
            kept.push(at);
            candidates.extend(worst_between(first, at).into_iter().chain(worst_between(at, last)));
        }
        kept.sort_unstable();
        self.pairs = kept.into_iter().map(|at| pairs[at]).collect();
    }

    pub fn first_pair(&self) -> Option<&ClockPair> {
        self.pairs.first()
    }

    pub fn last_pair(&self) -> Option<&ClockPair> {
        self.pairs.last()
    }

    pub fn has_rate(&self) -> bool {
        self.seconds_per_tick > 0.0
    }

    /// For an image that died before its second pair.
    pub fn borrow_rate(&mut self, seconds_per_tick: f64) {
        self.seconds_per_tick = seconds_per_tick;
    }

    /// Moves every time later by `seconds`.
    pub fn shift(&mut self, seconds: f64) {
        self.first_s += seconds;
    }

    /// Seconds from the earliest process's start.
    pub fn seconds(&self, tick: u64) -> f64 {
        let Some(first) = self.pairs.first() else { return self.first_s };
        let after = self.pairs.partition_point(|pair| pair.tick <= tick);
        let from = &self.pairs[after.saturating_sub(1)];
        let rate = self.pairs.get(after).filter(|_| after > 0).map_or(self.seconds_per_tick, |to| slope(from, to));
        self.first_s + difference(from.monotonic_ns, first.monotonic_ns) / 1e9 + difference(tick, from.tick) * rate
    }

    /// The ticks around `tick` that convert by one line, a tick on that line, and its seconds a tick.
    pub fn stretch(&self, tick: u64) -> (Range<u64>, u64, f64) {
        let after = self.pairs.partition_point(|pair| pair.tick <= tick);
        match (self.pairs[..after].last(), self.pairs.get(after)) {
            (Some(from), Some(to)) => (from.tick..to.tick, from.tick, slope(from, to)),
            (Some(last), None) => (last.tick..u64::MAX, last.tick, self.seconds_per_tick),
            (None, Some(first)) => (0..first.tick, first.tick, self.seconds_per_tick),
            (None, None) => (0..u64::MAX, 0, 0.0),
        }
    }

    /// The first tick that is not before `time_s`.
    pub fn tick_at(&self, time_s: f64) -> u64 {
        // Less than a tick of any clock, and more than rounding errors.
        const SLACK_S: f64 = 5e-11;
        let around = self.pairs.first().map_or(0, |pair| pair.tick);
        let (mut low, mut high) = (around.saturating_sub(1 << 62), around.saturating_add(1 << 62));
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if self.seconds(middle) < time_s - SLACK_S { (middle + 1, high) } else { (low, middle) };
        }
        low
    }

    /// For a moment near the image's end, which another process on its host noted.
    pub fn seconds_at_realtime(&self, realtime_ns: u64) -> f64 {
        let since = |last: &ClockPair| self.seconds(last.tick) + difference(realtime_ns, last.realtime_ns) / 1e9;
        self.pairs.last().map_or(self.first_s, since)
    }

    /// The length of a number of ticks, wherever they lie.
    pub fn duration_s(&self, ticks: u64) -> f64 {
        ticks as f64 * self.seconds_per_tick
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(tick: u64, monotonic_ns: u64) -> ClockPair {
        ClockPair { tick, monotonic_ns, realtime_ns: 0 }
    }

    #[test]
    fn an_odd_tick_rate_converts_within_5_ppm_despite_jitter() {
        let tick = |seconds: f64| (1 << 60) + (seconds * 2_894_561_237.0) as u64;
        let jittered =
            |second: u64| pair(tick(second as f64), 77_000_000_000_000 + second * 1_000_000_000 + second % 3 * 90);
        let timeline = Timeline::new((0..=10).map(jittered).collect());
        for seconds in [0.5, 3.25, 10.0, 12.0, 3600.0] {
            assert!((timeline.seconds(tick(seconds)) / seconds - 1.0).abs() < 5e-6, "{seconds}");
        }
    }

    #[test]
    fn ten_hours_of_pairs_thin_to_those_at_which_the_rate_changed() {
        let slewed_ns = |second: u64| second.saturating_sub(7_000) * 900 + second.min(20_000) * 40;
        let pairs = (0..36_000).map(|second| pair(second * 3_000_000_000, second * 1_000_000_000 + slewed_ns(second)));
        let whole = Timeline::new(pairs.collect());
        let mut thinned = whole.clone();
        thinned.thin(16);
        assert_eq!(thinned.pairs.len(), 4);
        let mut ticks = (0..36_000).map(|second| second * 3_000_000_000 + 1);
        assert!(ticks.all(|tick| (thinned.seconds(tick) - whole.seconds(tick)).abs() < 1e-9));
    }

    #[test]
    fn drift_is_followed_between_pairs_and_averaged_beyond() {
        let timeline = Timeline::new(vec![pair(100, 0), pair(200, 1_000_000_000), pair(300, 4_000_000_000)]);
        assert_eq!([50, 150, 250, 400].map(|tick| timeline.seconds(tick)), [-1.0, 0.5, 2.5, 6.0]);
    }

    #[test]
    fn a_counter_that_jumps_back_never_makes_time_run_backwards() {
        let timeline = Timeline::new(vec![pair(100, 0), pair(200, 10), pair(150, 20), pair(200, 25), pair(300, 30)]);
        assert!((0..400).all(|tick| timeline.seconds(tick) <= timeline.seconds(tick + 1)));
    }
}
