//! Ticks to the job's nanoseconds, fast enough to do for every event.

use std::ops::Range;
use std::sync::Arc;

use crate::job::{Job, Process};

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

/// The part of `span` within `pauses`, which are in order.
#[inline]
pub fn paused_ns(pauses: &[Range<Time>], span: &Range<Time>) -> Time {
    if pauses.is_empty() {
        return 0;
    }
    let later = &pauses[pauses.partition_point(|pause| pause.end <= span.start)..];
    later.iter().take_while(|pause| pause.start < span.end).map(|pause| overlap(pause, span)).sum()
}

/// What to add to a host's times: linear between evenly spaced knots, and level beyond them.
#[derive(Clone, Debug, Default)]
pub struct Correction {
    pub first_ns: f64,
    pub spacing_ns: f64,
    pub knots_ns: Vec<f64>,
}

impl Correction {
    fn applied_to(&self, time_ns: f64) -> Time {
        ((time_ns + self.at(time_ns)).round() as Time).clamp(-FAR, FAR)
    }

    /// The times around `time_ns` in which the correction is one line, and that line's slope.
    fn stretch(&self, time_ns: f64) -> (Range<f64>, f64) {
        let Some(last) = self.knots_ns.len().checked_sub(1) else { return (f64::MIN..f64::MAX, 0.0) };
        let (place, time_of) = (self.place(time_ns), |knot: usize| self.first_ns + knot as f64 * self.spacing_ns);
        match place as usize {
            _ if place < 0.0 => (f64::MIN..self.first_ns, 0.0),
            knot if knot >= last => (time_of(last)..f64::MAX, 0.0),
            knot => {
                (time_of(knot)..time_of(knot + 1), (self.knots_ns[knot + 1] - self.knots_ns[knot]) / self.spacing_ns)
            }
        }
    }

    #[inline]
    fn place(&self, time_ns: f64) -> f64 {
        (time_ns - self.first_ns) / self.spacing_ns
    }

    #[inline]
    pub fn at(&self, time_ns: f64) -> f64 {
        let Some(last) = self.knots_ns.len().checked_sub(1) else { return 0.0 };
        let place = self.place(time_ns).clamp(0.0, last as f64);
        let knot = place as usize;
        let (before, after) = (self.knots_ns[knot], self.knots_ns[last.min(knot + 1)]);
        before + (after - before) * (place - knot as f64)
    }
}

/// Ticks that convert by one line, in fixed point. A tick's line does not depend on which were asked for before.
#[derive(Clone, Copy, Default)]
struct Line {
    first_tick: u64,
    ticks: u64,
    first_ns: i128,
    ns_per_tick: i64,
}

impl Line {
    const FRACTION_BITS: u32 = 48;
    /// Few enough that no slope can carry a time beyond `FAR`.
    const MOST_TICKS: u64 = 1 << 32;

    /// `base` is a tick and its nanoseconds, on the uncorrected line through `stretch`.
    fn around(tick: u64, stretch: Range<u64>, base: (u64, f64), ns_per_tick: f64, correction: &Correction) -> Self {
        let uncorrected_ns = |tick: u64| base.1 + tick.wrapping_sub(base.0) as i64 as f64 * ns_per_tick;
        let tick_at = |time_ns: f64| base.0.saturating_add_signed(((time_ns - base.1) / ns_per_tick).ceil() as i64);
        let ((straight, drift), block) = (correction.stretch(uncorrected_ns(tick)), tick - tick % Self::MOST_TICKS);
        let first_tick = stretch.start.max(tick_at(straight.start)).clamp(block, tick);
        let end = stretch.end.min(tick_at(straight.end));
        let last_tick = end.saturating_sub(1).clamp(tick, block + (Self::MOST_TICKS - 1));

        let (first_ns, one) = (uncorrected_ns(first_tick), (1_u64 << Self::FRACTION_BITS) as f64);
        let first_ns = (first_ns + correction.at(first_ns) + 0.5).clamp((-FAR / 2) as f64, (FAR / 2) as f64);
        Self {
            first_tick,
            ticks: last_tick - first_tick + 1,
            first_ns: (first_ns * one) as i128,
            ns_per_tick: (ns_per_tick * (1.0 + drift) * one).round() as i64,
        }
    }

    #[inline(always)]
    fn has(&self, tick: u64) -> bool {
        tick.wrapping_sub(self.first_tick) < self.ticks
    }

    #[inline(always)]
    fn time(&self, tick: u64) -> Time {
        let since_ns = i128::from((tick - self.first_tick) as i64) * i128::from(self.ns_per_tick);
        ((self.first_ns + since_ns) >> Self::FRACTION_BITS) as Time
    }
}

#[derive(Clone)]
pub struct Clock<'a> {
    process: &'a Process,
    correction: &'a Correction,
    /// The line of the last tick that was converted.
    line: Line,
    /// Where that lies between the process's clock pairs. Kept, since in a wide job those are seldom in the cache.
    stretch: Stretch,
}

/// Ticks that convert by one line before they are corrected.
#[derive(Clone, Default)]
struct Stretch {
    ticks: Range<u64>,
    /// A tick and its nanoseconds.
    base: (u64, f64),
    ns_per_tick: f64,
}

impl<'a> Clock<'a> {
    pub fn new(process: &'a Process, correction: &'a Correction) -> Self {
        Self { process, correction, line: Line::default(), stretch: Stretch::default() }
    }

    #[inline(always)]
    pub fn time(&mut self, tick: u64) -> Time {
        if !self.line.has(tick) {
            self.move_to(tick);
        }
        self.line.time(tick)
    }

    #[cold]
    fn move_to(&mut self, tick: u64) {
        if !self.stretch.ticks.contains(&tick) {
            let timeline = &self.process.recorded.timeline;
            let (ticks, base_tick, seconds_per_tick) = timeline.stretch(tick);
            let base = (base_tick, timeline.seconds(base_tick) * 1e9);
            self.stretch = Stretch { ticks, base, ns_per_tick: seconds_per_tick * 1e9 };
        }
        let Stretch { ticks, base, ns_per_tick } = self.stretch.clone();
        self.line = Line::around(tick, ticks, base, ns_per_tick, self.correction);
    }

    /// 0 and `u64::MAX` stand for no bound.
    pub fn span(&mut self, ticks: Range<u64>) -> Range<Time> {
        let start = if ticks.start == 0 { -FAR } else { self.time(ticks.start) };
        start..if ticks.end == u64::MAX { FAR } else { self.time(ticks.end) }
    }

    pub fn end(&self) -> Time {
        self.correction.applied_to(self.process.end_s * 1e9)
    }

    /// From the process's start to its end.
    pub fn life(&self) -> Range<Time> {
        self.correction.applied_to(self.process.start_s * 1e9)..self.end()
    }

    /// From the return of `MPI_Init` to the entry to `MPI_Finalize`, or else to the last record.
    pub fn mpi_span(&mut self) -> Range<Time> {
        let facts = &self.process.recorded.mpi;
        let start = facts.start.map_or(self.life().start, |start| self.time(start.tick));
        start..facts.finalize_tick.map_or(self.end(), |tick| self.time(tick))
    }

    pub fn selected(&mut self) -> Range<Time> {
        self.span(self.process.selected_ticks())
    }

    pub fn pauses(&mut self) -> Vec<Range<Time>> {
        self.process.recorded.pauses.spans.iter().map(|span| self.span(span.clone())).collect()
    }
}

/// The correction of every process, by which all hosts share one clock.
pub struct Clocks(pub Vec<Arc<Correction>>);

impl Clocks {
    pub fn uncorrected(job: &Job) -> Self {
        Self(std::iter::repeat_n(Arc::default(), job.processes.len()).collect())
    }

    pub fn correction(&self, process: &Process) -> &Correction {
        &self.0[process.index.0]
    }

    pub fn of<'a>(&'a self, process: &'a Process) -> Clock<'a> {
        Clock::new(process, self.correction(process))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_the_corrected_time_at_both_its_ends() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..2000 {
            let (ns_per_tick, length) = ([0.27, 1.0, 41.7][random.usize(..3)], 1_u64 << random.u32(20..42));
            let (base, spacing_ns) =
                ((random.u64(length..1 << 55), random.f64() * 1e9), length as f64 * ns_per_tick / 8.0);
            let knots_ns = (0..random.usize(..7)).map(|_| (random.f64() - 0.5) * spacing_ns / 100.0).collect();
            let correction = Correction { first_ns: base.1 + spacing_ns, spacing_ns, knots_ns };
            let tick = base.0 + random.u64(..length);

            let line = Line::around(tick, base.0..base.0 + length, base, ns_per_tick, &correction);
            assert!(line.has(tick) && line.ticks > 1000);
            for tick in [line.first_tick, tick, line.first_tick + line.ticks - 1] {
                let exact = correction.applied_to(base.1 + (tick - base.0) as f64 * ns_per_tick);
                assert!(line.time(tick).abs_diff(exact) <= 1, "{} is not {exact}", line.time(tick));
            }
        }
    }

    #[test]
    fn no_clock_however_absurd_gives_a_time_beyond_far() {
        let numbers = [f64::NAN, f64::INFINITY, f64::MIN, -1.0, 0.0, 1e-300, 1.0, 1e30];
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..5000 {
            let [base_ns, ns_per_tick, first_ns, spacing_ns, knot_ns] = [(); 5].map(|()| numbers[random.usize(..8)]);
            let correction = Correction { first_ns, spacing_ns, knots_ns: vec![0.0, knot_ns] };
            let [tick, base_tick] = [(); 2].map(|()| [0, u64::MAX, random.u64(..)][random.usize(..3)]);
            let line = Line::around(tick, 0..u64::MAX, (base_tick, base_ns), ns_per_tick, &correction);
            assert!(line.has(tick) && line.time(tick).abs() <= FAR);
        }
    }
}
