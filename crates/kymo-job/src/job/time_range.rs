//! One process's selected time. Marks make it differ between processes.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TimeRange {
    pub from_s: f64,
    pub to_s: f64,
}

impl TimeRange {
    pub const ALL: Self = Self { from_s: f64::NEG_INFINITY, to_s: f64::INFINITY };

    pub fn has_time(self, time_s: f64) -> bool {
        self.from_s <= time_s && time_s < self.to_s
    }

    /// The selected part of a span, if it has one.
    pub fn clip(self, start_s: f64, end_s: f64) -> Option<(f64, f64)> {
        let clipped = (start_s.max(self.from_s), end_s.min(self.to_s));
        (clipped.0 < clipped.1 || start_s == end_s && self.has_time(start_s)).then_some(clipped)
    }
}
