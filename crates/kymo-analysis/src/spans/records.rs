//! One process, as its spans are read from it.

use std::ops::Range;

use kymo_format::read::Image;
use kymo_job::{Clock, Correction, FAR, Process, Time};

/// What one process's events are read from.
pub struct Records<'a> {
    pub process: &'a Process,
    pub correction: &'a Correction,
    /// When it was recording within the selected time.
    pub windows: Vec<Range<Time>>,
}

impl<'a> Records<'a> {
    pub fn new(process: &'a Process, correction: &'a Correction) -> Self {
        let mut clock = Clock::new(process, correction);
        let ticks = process.recorded.pauses.recorded_parts(process.selected_ticks());
        let windows = ticks.map(|ticks| clock.span(ticks)).collect();
        Self { process, correction, windows }
    }

    pub fn clock(&self) -> Clock<'_> {
        Clock::new(self.process, self.correction)
    }

    /// Converts a time on the process's own host to the clock that all hosts share.
    pub fn corrected(&self, time_s: f64) -> Time {
        ((time_s * 1e9 + self.correction.at(time_s * 1e9)).round() as Time).clamp(-FAR, FAR)
    }

    pub fn image(&self) -> &Image {
        &self.process.recorded.image
    }

    /// The parts of a span that are selected and recorded.
    pub fn clip(&self, span: Range<Time>) -> impl Iterator<Item = Range<Time>> {
        let later = &self.windows[self.windows.partition_point(|window| window.end <= span.start)..];
        let parts = later.iter().map(move |window| window.start.max(span.start)..window.end.min(span.end));
        parts.take_while(|part| !part.is_empty())
    }
}
