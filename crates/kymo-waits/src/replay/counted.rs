//! Replays the time in which calls were only counted, and so have no partners.
//!
//! There the ranks are taken to keep in step with the busiest. So the time shrinks as much as the busiest rank's work and
//! transfers do, whichever rank that then is.

use std::collections::BTreeMap;

use kymo_job::Time;
use serde::{Deserialize, Serialize};

use super::scenario::Scenario;
use crate::graph::ThreadIndex;

/// One thread's.
#[derive(Default, Serialize, Deserialize)]
pub struct CountedTime {
    busy_ns: f64,
    waited_ns: f64,
    /// That could wait.
    calls: f64,
    /// By lane, of `busy_ns`.
    saved_ns: Vec<f64>,
}

impl CountedTime {
    pub fn is_empty(&self) -> bool {
        self.length_ns() == 0.0
    }

    fn length_ns(&self) -> f64 {
        self.busy_ns + self.waited_ns
    }

    pub fn add_busy(&mut self, length_ns: Time, saved_ns: &[f32]) {
        self.add(length_ns as f64, saved_ns.iter().map(|&saved_ns| saved_ns.into()));
    }

    pub fn add_calls(&mut self, calls: f64, waited_ns: f64) {
        (self.calls, self.waited_ns) = (self.calls + calls, self.waited_ns + waited_ns);
    }

    fn add(&mut self, busy_ns: f64, saved_ns: impl ExactSizeIterator<Item = f64>) {
        self.busy_ns += busy_ns;
        self.saved_ns.resize(self.saved_ns.len().max(saved_ns.len()), 0.0);
        self.saved_ns.iter_mut().zip(saved_ns).for_each(|(sum, saved_ns)| *sum += saved_ns);
    }
}

/// The counted time of a world's threads.
pub struct CountedReplay {
    open: BTreeMap<ThreadIndex, CountedTime>,
    /// How many threads stand for a rank.
    ranks: usize,
    /// The threads are compared once one of them has this much.
    enough_ns: f64,
    /// By lane.
    pub saved_ns: Vec<f64>,
}

impl CountedReplay {
    pub fn new(lanes: usize, ranks: usize, enough_ns: f64) -> Self {
        Self { open: BTreeMap::new(), ranks, enough_ns, saved_ns: vec![0.0; lanes] }
    }

    /// Takes all of one round.
    pub fn add<'a>(&mut self, new: impl Iterator<Item = &'a (ThreadIndex, CountedTime)>, scenarios: &[Scenario]) {
        let mut longest_ns = 0.0;
        for (thread, new) in new {
            let sum = self.open.entry(*thread).or_default();
            sum.add(new.busy_ns, new.saved_ns.iter().copied());
            sum.add_calls(new.calls, new.waited_ns);
            longest_ns = sum.length_ns().max(longest_ns);
        }
        if longest_ns >= self.enough_ns {
            self.compare(scenarios);
        }
    }

    pub fn compare(&mut self, scenarios: &[Scenario]) {
        let mut threads = Vec::from_iter(std::mem::take(&mut self.open).into_values());
        let length_ns = threads.iter().map(CountedTime::length_ns).sum::<f64>() / self.ranks.max(threads.len()) as f64;
        // A thread with little counted time says little about the rest of it.
        let longest_ns = threads.iter().map(CountedTime::length_ns).fold(0.0, f64::max);
        threads.retain(|it| it.length_ns() >= longest_ns / 2.0);
        let most =
            |part: &dyn Fn(&CountedTime) -> f64| threads.iter().map(|it| part(it) / it.length_ns()).fold(0.0, f64::max);
        let (busy, calls) = (most(&|it| it.busy_ns), most(&|it| it.calls));
        for (lane, saved_ns) in self.saved_ns.iter_mut().enumerate().filter(|_| busy > 0.0) {
            let scenario = lane.checked_sub(1).map(|index| &scenarios[index]);
            let left = most(&|it| it.busy_ns - it.saved_ns.get(lane).unwrap_or(&0.0));
            let left = if scenario.is_some_and(|it| it.has_no_waits) { left } else { left / busy };
            *saved_ns += length_ns * (1.0 - left - calls * scenario.map_or(0.0, |it| it.latency_ns));
        }
    }
}
