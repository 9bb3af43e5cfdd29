//! What one lane has done so far, as far as later waits may ask.

use std::ops::Range;

use super::account::{Doing, LaneReport, Testimony};
use super::history::{Entry, History, Room};
use crate::activity::{Activities, Activity, Samples};
use kymo_job::Process;
use kymo_job::{Clock, Time, overlap};

/// Briefer things are sampled by their length: now and then, one stands for those before it.
pub const GRAIN_NS: Time = 20_000;

pub struct Track<'a> {
    pub report: LaneReport,
    pub selected: Range<Time>,
    pub mpi_span: Range<Time>,
    samples: Samples<'a>,
    pauses: Vec<Range<Time>>,
    stretches: History<Doing>,
    sampled: History<Activity>,
    /// Until when the lane has been followed, and until when `stretches` tell of it.
    now: Time,
    written: Time,
}

/// From the return of `MPI_Init`, or the thread's start, to the entry to `MPI_Finalize`.
pub fn mpi_span(process: &Process, thread: u32, clock: &mut Clock) -> Range<Time> {
    let (span, usage) = (clock.mpi_span(), process.recorded.threads.get(&thread));
    usage.map_or(span.start, |usage| span.start.max(clock.time(usage.first_tick)))..span.end
}

impl<'a> Track<'a> {
    pub fn new(
        process: &'a Process,
        thread: u32,
        mut clock: Clock<'a>,
        activities: &'a Activities,
        room: Room,
    ) -> Self {
        let mpi_span = mpi_span(process, thread, &mut clock);
        Self {
            report: LaneReport { process: process.index, thread, ..LaneReport::default() },
            selected: clock.selected(),
            pauses: clock.pauses(),
            samples: Samples::new(process, thread, clock, activities),
            stretches: History::new(room),
            sampled: History::new(room),
            now: mpi_span.start,
            written: mpi_span.start,
            mpi_span,
        }
    }

    pub fn begin_round(&mut self) {
        self.stretches.begin_round();
        self.sampled.begin_round();
    }

    #[inline]
    fn paused_ns(&self, span: &Range<Time>) -> Time {
        if self.pauses.is_empty() {
            return 0;
        }
        let pauses = &self.pauses[self.pauses.partition_point(|pause| pause.end <= span.start)..];
        pauses.iter().take_while(|pause| pause.start < span.end).map(|pause| overlap(pause, span)).sum()
    }

    /// The part of `span` that is selected, and was recorded.
    #[inline]
    pub fn selected_ns(&self, span: Range<Time>) -> Time {
        let span = span.start.max(self.selected.start)..span.end.min(self.selected.end);
        (span.end - span.start - self.paused_ns(&span)).max(0)
    }

    #[inline(always)]
    pub fn advance(&mut self, to: Time, doing: Doing) {
        if to <= self.now {
            return;
        }
        let (from, is_work) = (std::mem::replace(&mut self.now, to), matches!(doing, Doing::Work));
        if to - self.written >= GRAIN_NS {
            self.stretches.push(Entry { end: to, weight_ns: to - self.written, what: doing });
            self.written = to;
        }
        let length = to - from - self.paused_ns(&(from..to));
        if is_work {
            self.report.times.outside_ns += length;
            self.report.selected_outside_ns += self.selected_ns(from..to);
        } else if to <= self.mpi_span.end {
            self.report.times.inside_ns += length;
        }
        if self.samples.may_have_one_before(to) {
            self.take_samples(from..to, is_work);
        }
    }

    #[inline(never)]
    fn take_samples(&mut self, span: Range<Time>, is_work: bool) {
        while let Some(sample) = self.samples.next_before(span.end) {
            if sample.time < span.start {
                continue;
            }
            if is_work {
                self.report.times.sampled_outside_ns += sample.weight_ns;
                self.sampled.push(Entry { end: sample.time, weight_ns: sample.weight_ns, what: sample.activity });
                if self.selected.contains(&sample.time) {
                    *self.report.sampled_ns.entry(sample.activity).or_default() += sample.weight_ns;
                }
            } else if span.end <= self.mpi_span.end {
                self.report.times.sampled_inside_ns += sample.weight_ns;
            }
        }
    }

    /// Adds what it did in `span`. `listed_as` may put several kinds of stretch under one.
    #[inline]
    pub fn testify(&self, span: Range<Time>, weight: f64, listed_as: impl Fn(Doing) -> Doing, to: &mut Testimony) {
        let mut add = |doing, nanoseconds: Time| to.add(doing, nanoseconds as f64 * weight);
        for stretch in self.stretches.since(span.start).take_while(|it| it.end - it.weight_ns < span.end) {
            add(listed_as(stretch.what), overlap(&(stretch.end - stretch.weight_ns..stretch.end), &span));
        }
        let paused_ns = self.paused_ns(&span);
        add(Doing::Work, overlap(&(self.written..self.now), &span) - paused_ns);
        add(Doing::Known(Activity::Paused), paused_ns);
        for sample in self.sampled.since(span.start).take_while(|it| it.end <= span.end) {
            add(Doing::Known(sample.what), sample.weight_ns);
        }
    }
}
