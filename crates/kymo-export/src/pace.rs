//! Progress through one track, by the time that its events have reached.

use kymo_analysis::progress::Progress;
use kymo_analysis::trace::{Time, Trace, TrackId};

const STEPS: i64 = 100;

/// A bar for a pass over all tracks.
pub fn over_tracks(label: &'static str, trace: &Trace) -> Progress {
    Progress::begin(label, trace.tracks().len() as u64 * STEPS as u64)
}

/// Dropping it completes the track.
pub struct Pace<'a> {
    progress: &'a Progress,
    step: Time,
    due: Time,
    left: i64,
}

impl<'a> Pace<'a> {
    pub fn new(progress: &'a Progress, trace: &Trace, track: TrackId) -> Self {
        let process = trace.process_of(track);
        let step = (process.end - process.start) / STEPS;
        Self { progress, step, due: process.start + step, left: STEPS }
    }

    #[inline]
    pub fn reach(&mut self, time: Time) {
        while time >= self.due && self.left > 0 {
            self.progress.advance(1);
            (self.due, self.left) = (self.due + self.step, self.left - 1);
        }
    }
}

impl Drop for Pace<'_> {
    fn drop(&mut self) {
        self.progress.advance(self.left as u64);
    }
}
