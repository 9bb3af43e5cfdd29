//! The steps' places in time.

use std::ops::Range;

use kymo_job::Time;
use serde::{Deserialize, Serialize};

/// How far a step's time was measured. The worse, the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Timing {
    Measured,
    /// It is the first or the last step, and no event parts it from the set-up or the tear-down.
    OpenEnded,
    /// Its events were only counted, so it has an even share of a longer time.
    Shared,
    /// Recording was paused in it.
    Paused,
}

/// One step, or consecutive steps whose boundaries are unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    /// From 1.
    pub first: u64,
    /// Never 0.
    pub count: u64,
    pub start: Time,
    pub end: Time,
    pub timing: Timing,
}

impl Stretch {
    pub fn last(&self) -> u64 {
        self.first + (self.count - 1)
    }

    /// Of one step.
    pub fn mean_ns(&self) -> f64 {
        (self.end - self.start) as f64 / self.count as f64
    }

    /// Takes one of its steps, or the one after its last.
    pub fn start_of(&self, step: u64) -> Time {
        let since = i128::from(self.end - self.start) * i128::from(step - self.first) / i128::from(self.count);
        self.start + since as Time
    }

    pub fn span(&self) -> Range<Time> {
        self.start..self.end
    }
}

/// The value that `share` of the steps do not exceed. Takes values, each with its number of steps, and reorders them.
pub fn quantile(values: &mut [(f64, u64)], share: f64) -> f64 {
    values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = values.iter().map(|it| it.1 as f64).sum::<f64>() * share;
    for &(value, steps) in values.iter() {
        left -= steps as f64;
        if left <= 0.0 {
            return value;
        }
    }
    values.last().map_or(0.0, |it| it.0)
}

/// The median time of a step.
pub fn median_ns<'a>(stretches: impl IntoIterator<Item = &'a Stretch>) -> f64 {
    quantile(&mut Vec::from_iter(stretches.into_iter().map(|it| (it.mean_ns(), it.count))), 0.5)
}
