//! When one image was not recording.

use std::ops::Range;

use kymo_format::fact::Pause;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Pauses {
    /// In ticks, ascending. One that never ended runs to `u64::MAX`.
    pub spans: Vec<Range<u64>>,
    /// Whether recording was ended for good.
    pub is_stopped: bool,
}

impl Pauses {
    pub fn new(mut facts: Vec<Pause>) -> Self {
        facts.sort_by_key(|fact| fact.tick);
        let (mut pauses, mut since) = (Self::default(), None);
        for fact in facts {
            if fact.is_paused || fact.is_final {
                since.get_or_insert(fact.tick);
            } else {
                pauses.spans.extend(since.take().map(|since| since..fact.tick));
            }
            if fact.is_final {
                pauses.is_stopped = true;
                break;
            }
        }
        pauses.spans.extend(since.map(|since| since..u64::MAX));
        pauses
    }

    /// The parts of `ticks` that were recorded.
    pub fn recorded_parts(&self, ticks: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let spans = &self.spans[self.spans.partition_point(|span| span.end < ticks.start)..];
        let spans = &spans[..spans.partition_point(|span| span.start <= ticks.end)];
        let starts = [0].into_iter().chain(spans.iter().map(|span| span.end));
        let ends = spans.iter().map(|span| span.start).chain([u64::MAX]);
        starts.zip(ends).map(move |(start, end)| start.max(ticks.start)..end.min(ticks.end)).filter(|it| !it.is_empty())
    }

    /// The end of the latest pause that began by `tick`. It is after `tick` if that is in the pause.
    pub fn latest_end(&self, tick: u64) -> Option<u64> {
        self.spans[..self.spans.partition_point(|span| span.start <= tick)].last().map(|span| span.end)
    }

    /// Whether anything after `tick` may have gone unrecorded.
    pub fn any_after(&self, tick: u64) -> bool {
        self.spans.last().is_some_and(|span| span.end > tick)
    }
}
