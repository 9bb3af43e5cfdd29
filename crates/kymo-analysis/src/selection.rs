//! The part of a job to report on.

use crate::job::Process;
use crate::ranks::Ranks;

/// Times are seconds from the earliest process's start.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub ranks: Option<Ranks>,
    pub from_s: Option<f64>,
    pub to_s: Option<f64>,
}

impl Selection {
    pub(crate) fn limits_time(&self) -> bool {
        self.from_s.is_some() || self.to_s.is_some()
    }

    pub(crate) fn has_time(&self, time_s: f64) -> bool {
        self.from_s.is_none_or(|from| from <= time_s) && self.to_s.is_none_or(|to| time_s < to)
    }

    /// The selected part of a span, if it has one.
    pub(crate) fn clip(&self, start_s: f64, end_s: f64) -> Option<(f64, f64)> {
        let clipped = (start_s.max(self.from_s.unwrap_or(start_s)), end_s.min(self.to_s.unwrap_or(end_s)));
        (clipped.0 < clipped.1 || start_s == end_s && self.has_time(start_s)).then_some(clipped)
    }

    pub(crate) fn has_process(&self, process: &Process) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| process.rank.is_some_and(|rank| ranks.contains(rank)))
            && self.clip(process.start_s, process.end_s).is_some()
    }
}
