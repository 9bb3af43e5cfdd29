//! The part of a job to report on.

use crate::job::{Process, TimeRange};
use crate::ranks::Ranks;

/// Times are seconds from the earliest process's start.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub ranks: Option<Ranks>,
    pub from_s: Option<f64>,
    pub to_s: Option<f64>,
    /// Labels: each process counts from its first mark with the one to its next with the other.
    pub between: Option<[String; 2]>,
    /// Only the samples taken while this region or instrumented function was open.
    pub region: Option<String>,
}

impl Selection {
    pub(crate) fn is_everything(&self) -> bool {
        self.ranks.is_none() && self.region.is_none() && !self.limits_time()
    }

    pub(crate) fn limits_time(&self) -> bool {
        self.from_s.is_some() || self.to_s.is_some() || self.between.is_some()
    }

    pub(crate) fn has_rank_of(&self, process: &Process) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| process.rank.is_some_and(|rank| ranks.contains(rank)))
    }

    pub(crate) fn has_process(&self, process: &Process) -> bool {
        self.has_rank_of(process) && process.range.clip(process.start_s, process.end_s).is_some()
    }

    pub(crate) fn range_of(&self, process: &Process) -> TimeRange {
        let (from_s, to_s) = match &self.between {
            None => (TimeRange::ALL.from_s, TimeRange::ALL.to_s),
            Some([from, to]) => process.between(from, to).unwrap_or((f64::INFINITY, f64::NEG_INFINITY)),
        };
        TimeRange { from_s: from_s.max(self.from_s.unwrap_or(from_s)), to_s: to_s.min(self.to_s.unwrap_or(to_s)) }
    }
}

/// The name that was meant: `typed` itself, or the only one that differs from it just in letter case and spaces.
pub fn spelling<'a>(typed: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    let plain = |text: &str| text.to_lowercase().replace(' ', "");
    let wanted = plain(typed);
    let mut alike = names.clone().filter(|name| plain(name) == wanted);
    let first = alike.next()?;
    if alike.all(|other| other == first) { Some(first) } else { names.into_iter().find(|&name| name == typed) }
}
