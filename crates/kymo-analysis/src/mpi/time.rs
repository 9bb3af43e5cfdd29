//! Ticks to the job's nanoseconds, fast enough to do for every event.

use std::ops::Range;

use crate::job::Process;

/// Nanoseconds from the earliest process's start, on a clock that all hosts share.
pub type Time = i64;

/// Keeps sums and differences of times from overflowing, whatever the files hold.
pub const FAR: Time = 1 << 60;

#[inline]
pub fn seconds(nanoseconds: Time) -> f64 {
    nanoseconds as f64 / 1e9
}

#[inline]
pub fn overlap(a: &Range<Time>, b: &Range<Time>) -> Time {
    (a.end.min(b.end) - a.start.max(b.start)).max(0)
}

/// What to add to a host's times: linear between evenly spaced knots, and level beyond them.
#[derive(Clone, Debug, Default)]
pub struct Correction {
    pub first_ns: f64,
    pub spacing_ns: f64,
    pub knots_ns: Vec<f64>,
}

impl Correction {
    #[inline(always)]
    pub fn applied_to(&self, time_ns: f64) -> Time {
        let correction_ns = if self.knots_ns.is_empty() { 0.0 } else { self.at(time_ns) };
        ((time_ns + correction_ns + 0.5) as Time).clamp(-FAR, FAR)
    }

    #[inline]
    pub fn at(&self, time_ns: f64) -> f64 {
        let Some(last) = self.knots_ns.len().checked_sub(1) else { return 0.0 };
        let place = ((time_ns - self.first_ns) / self.spacing_ns).clamp(0.0, last as f64);
        let knot = place as usize;
        let (before, after) = (self.knots_ns[knot], self.knots_ns[last.min(knot + 1)]);
        before + (after - before) * (place - knot as f64)
    }
}

#[derive(Clone)]
pub struct Clock<'a> {
    process: &'a Process,
    correction: &'a Correction,
    /// The stretch between two clock pairs in which the last tick lay, and the line through it.
    ticks: Range<u64>,
    base: (u64, f64),
    ns_per_tick: f64,
}

impl<'a> Clock<'a> {
    pub fn new(process: &'a Process, correction: &'a Correction) -> Self {
        Self { process, correction, ticks: 0..0, base: (0, 0.0), ns_per_tick: 0.0 }
    }

    #[inline(always)]
    pub fn time(&mut self, tick: u64) -> Time {
        if !self.ticks.contains(&tick) {
            self.move_to(tick);
        }
        self.correction.applied_to(self.base.1 + tick.wrapping_sub(self.base.0) as i64 as f64 * self.ns_per_tick)
    }

    #[cold]
    fn move_to(&mut self, tick: u64) {
        let timeline = &self.process.recorded.timeline;
        let (ticks, base_tick, seconds_per_tick) = timeline.stretch(tick);
        (self.ticks, self.ns_per_tick) = (ticks, seconds_per_tick * 1e9);
        self.base = (base_tick, timeline.seconds(base_tick) * 1e9);
    }

    /// 0 and `u64::MAX` stand for no bound.
    pub fn span(&mut self, ticks: Range<u64>) -> Range<Time> {
        let start = if ticks.start == 0 { -FAR } else { self.time(ticks.start) };
        start..if ticks.end == u64::MAX { FAR } else { self.time(ticks.end) }
    }

    pub fn end(&self) -> Time {
        self.correction.applied_to(self.process.end_s * 1e9)
    }

    /// From the return of `MPI_Init` to the entry to `MPI_Finalize`, or else to the last record.
    pub fn mpi_span(&mut self) -> Range<Time> {
        let facts = &self.process.recorded.mpi;
        let start =
            facts.start.map_or(self.correction.applied_to(self.process.start_s * 1e9), |start| self.time(start.tick));
        start..facts.finalize_tick.map_or(self.end(), |tick| self.time(tick))
    }

    pub fn selected(&mut self) -> Range<Time> {
        self.span(self.process.selected_ticks())
    }

    pub fn pauses(&mut self) -> Vec<Range<Time>> {
        self.process.recorded.pauses.spans.iter().map(|span| self.span(span.clone())).collect()
    }
}
