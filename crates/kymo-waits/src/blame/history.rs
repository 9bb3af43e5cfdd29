//! What one thread has done so far, as far back as later waits may ask.

use std::ops::Range;

use kymo_job::{FAR, Time, overlap};

use super::fading_log::{Entry, FadingLog, LogCapacity};
use super::group::{ActivitySums, Doing, ThreadReport};
use super::mix::Category;
use crate::activity::{Activities, Activity};
use crate::graph::{ThreadIndex, WorldThreads};
use crate::samples::Samples;

/// Stretches shorter than this are not all logged. The one that completes such a span stands for all of it.
pub const GRAIN_NS: Time = 20_000;

/// How many samples of work a wait in a window borrows, and how many it looks at to find them.
const BORROWED_SAMPLES: usize = 12;
const MOST_SEARCHED: usize = 128;
/// It draws them from at most this many of the latest.
const MOST_LENDERS: usize = 512;
const LEAST_OWN_SAMPLES: Time = 2;

pub struct ThreadHistory<'a> {
    /// Until when the thread has been followed, and until when `stretches` tell of it.
    now: Time,
    logged: Time,
    /// Before this time, `advance` only adds to the totals: there is no sample, pause or bound, and nothing to log.
    quiet_until: Time,
    pub report: ThreadReport,
    pub selected: Range<Time>,
    mpi_span: Range<Time>,
    pub samples: Samples<'a>,
    activities: &'a Activities,
    pauses: Vec<Range<Time>>,
    stretches: FadingLog<Doing>,
    /// The samples outside MPI.
    sampled: FadingLog<Activity>,
    /// The first epoch of each recent phase, in order. Only in a world whose calls were thinned.
    first_epochs: Vec<Range<Time>>,
}

/// From the return of `MPI_Init`, or the thread's start, to the entry to `MPI_Finalize`.
pub fn mpi_span(threads: &WorldThreads, thread: ThreadIndex) -> Range<Time> {
    let mut clock = threads.clock(thread);
    let (span, usage) = (clock.mpi_span(), threads.process(thread).recorded.threads.get(&threads.number(thread)));
    usage.map_or(span.start, |usage| span.start.max(clock.time(usage.first_tick)))..span.end
}

impl<'a> ThreadHistory<'a> {
    pub fn new(threads: &WorldThreads<'a>, thread: ThreadIndex, activities: &'a Activities, room: LogCapacity) -> Self {
        let (mut clock, mpi_span) = (threads.clock(thread), mpi_span(threads, thread));
        Self {
            now: mpi_span.start,
            logged: mpi_span.start,
            quiet_until: -FAR,
            report: ThreadReport {
                process: threads.process(thread).index,
                thread: threads.number(thread),
                ..<_>::default()
            },
            selected: clock.selected(),
            mpi_span,
            samples: Samples::new(threads, thread, activities),
            activities,
            pauses: clock.pauses(),
            stretches: FadingLog::new(room),
            sampled: FadingLog::new(room),
            first_epochs: Vec::new(),
        }
    }

    /// Also forgets the phases that were over when the round began.
    pub fn begin_phase(&mut self, first_epoch: Range<Time>, round_start: Time) {
        let begun = self.first_epochs.partition_point(|epoch| epoch.start <= round_start);
        self.first_epochs.drain(..begun.saturating_sub(1));
        self.first_epochs.push(first_epoch);
    }

    pub fn begin_round(&mut self) {
        self.stretches.begin_round();
        self.sampled.begin_round();
    }

    /// The part of `span` that is selected, and was recorded.
    #[inline]
    pub fn selected_ns(&self, span: Range<Time>) -> Time {
        let span = span.start.max(self.selected.start)..span.end.min(self.selected.end);
        (span.end - span.start - kymo_job::paused_ns(&self.pauses, &span)).max(0)
    }

    /// The part of the recorded time in `span` that is selected, from 0 to 1.
    pub fn selected_share(&self, span: Range<Time>) -> f64 {
        match span.end - span.start - kymo_job::paused_ns(&self.pauses, &span) {
            ..=0 => self.selected.contains(&span.start).into(),
            recorded_ns => self.selected_ns(span) as f64 / recorded_ns as f64,
        }
    }

    /// Notes that the thread spent the time until `to` on `doing`.
    #[inline(always)]
    pub fn advance(&mut self, to: Time, doing: Doing) {
        let length = to - self.now;
        if length <= 0 {
            return;
        }
        if to >= self.quiet_until {
            return self.advance_in_full(to, doing);
        }
        self.now = to;
        if doing == Doing::Work {
            self.report.times.outside_ns += length;
            self.report.selected_outside_ns += length;
        } else {
            self.report.times.inside_ns += length;
        }
    }

    #[inline(never)]
    fn advance_in_full(&mut self, to: Time, doing: Doing) {
        let (from, is_work) = (std::mem::replace(&mut self.now, to), doing == Doing::Work);
        if to - self.logged >= GRAIN_NS {
            self.stretches.push(Entry { end: to, weight_ns: to - self.logged, what: doing });
            self.logged = to;
        }
        let length = to - from - kymo_job::paused_ns(&self.pauses, &(from..to));
        if is_work {
            self.report.times.outside_ns += length;
            self.report.selected_outside_ns += self.selected_ns(from..to);
        } else if to <= self.mpi_span.end {
            self.report.times.inside_ns += length;
        }
        if self.samples.next_time() < to {
            self.take_samples(from..to, is_work);
        }
        if self.pauses.is_empty() && self.selected.start <= to {
            let bound = self.selected.end.min(self.mpi_span.end);
            self.quiet_until = bound.min(self.logged + GRAIN_NS).min(self.samples.next_time());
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

    /// For a call that is still under way at `to`: takes the samples until then, so that none pile up.
    pub fn pass_samples_inside(&mut self, to: Time) {
        if self.samples.next_time() < to {
            self.take_samples(self.now..to, false);
        }
    }

    /// Adds what the thread did in `span`, `weight` times over. `listed_as` may put several kinds of stretch under one.
    #[inline]
    pub fn sum(
        &self,
        span: Range<Time>,
        weight: f64,
        is_in_window: bool,
        listed_as: impl Fn(Doing) -> Doing,
        sums: &mut ActivitySums,
    ) {
        let earlier_work_ns = sums.work_ns;
        for stretch in self.stretches.since(span.start).take_while(|it| it.end - it.weight_ns < span.end) {
            sums.add(
                listed_as(stretch.what),
                overlap(&(stretch.end - stretch.weight_ns..stretch.end), &span) as f64 * weight,
            );
        }
        let paused_ns = kymo_job::paused_ns(&self.pauses, &span);
        sums.add(Doing::Work, (overlap(&(self.logged..self.now), &span) - paused_ns) as f64 * weight);
        sums.add(Doing::Known(Activity::Paused), paused_ns as f64 * weight);
        if is_in_window && self.add_borrowed_samples(&span, sums.work_ns - earlier_work_ns, sums) {
            return;
        }
        let mut previous: Option<&Entry<Activity>> = None;
        for sample in self.sampled.since(span.start).take_while(|it| it.end <= span.end) {
            let weight_ns = sample.weight_ns as f64 * weight;
            sums.add(Doing::Known(sample.what), weight_ns);
            let continues = |before: &Entry<Activity>| {
                sample.end - before.end < sample.weight_ns + sample.weight_ns / 2
                    && Category::of(before.what, self.activities) == Category::of(sample.what, self.activities)
            };
            if !previous.replace(sample).is_some_and(continues) {
                sums.variance_ns2 += weight_ns * weight_ns;
            }
        }
    }

    /// Windows hold too few samples of their own, so their work is taken to be like that of the phase so far. Each wait
    /// draws a few of its samples, and together they use them all. False for a span that is long enough to have its own.
    #[inline(never)]
    fn add_borrowed_samples(&self, span: &Range<Time>, work_ns: f64, sums: &mut ActivitySums) -> bool {
        let earlier = self.sampled.until(span.end);
        if earlier.last().is_none_or(|last| span.end - span.start >= LEAST_OWN_SAMPLES * last.weight_ns) {
            return false;
        }
        let lenders = self.lenders(earlier, span.end);
        // Even steps from a random start, so that a short list is gone through whole.
        let first = (kymo_format::scatter(span.end as u64) >> 32) as usize;
        let step = (lenders.len() / BORROWED_SAMPLES).max(1);
        let order = (0..step).flat_map(|pass| (pass..lenders.len()).step_by(step));
        let drawn = order.map(|index| &lenders[(first + index) % lenders.len()]).take(MOST_SEARCHED);
        // Between windows, the samples in MPI lie among those of work.
        let borrowed = drawn.filter(|sample| sample.what.is_work()).take(BORROWED_SAMPLES);
        let all_ns: f64 = borrowed.clone().map(|sample| sample.weight_ns as f64).sum();
        for sample in borrowed {
            let part_ns = work_ns * sample.weight_ns as f64 / all_ns;
            sums.add(Doing::Known(sample.what), part_ns);
            // The window's waits share these samples, and so do not average their error out.
            sums.variance_ns2 += part_ns * part_ns * BORROWED_SAMPLES as f64;
        }
        true
    }

    /// The end of `earlier` that lies in the phase of `time`, or that has enough samples of work if that is more. A
    /// phase's first epoch is left out, since part of it belongs to the phase before.
    fn lenders<'s>(&self, earlier: &'s [Entry<Activity>], time: Time) -> &'s [Entry<Activity>] {
        let phase_start = self.first_epochs.iter().rfind(|epoch| epoch.start <= time).map_or(time, |epoch| epoch.end);
        let in_phase = earlier.len() - earlier.partition_point(|sample| sample.end < phase_start);
        let latest = earlier.iter().rev().zip(1..=MOST_SEARCHED).filter(|(sample, _)| sample.what.is_work());
        let with_enough = latest.take(BORROWED_SAMPLES).last().map_or(0, |(_, count)| count);
        &earlier[earlier.len() - in_phase.min(MOST_LENDERS).max(with_enough)..]
    }
}
