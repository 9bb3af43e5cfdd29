//! The chain of work that decided how long the run took.
//!
//! It is traced backwards from the last entry to `MPI_Finalize`: wherever the lane on the path waited, the path moves
//! to the lane that it waited for. Waits and legs pass through temporary files, so memory does not grow with the run.

use std::io;
use std::ops::Range;

use kymo_format::mpi::Event;
use rustc_hash::FxHashMap;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::activity::{Activities, Activity, Samples};
use super::evidence::LaneReport;
use super::matching::{Matcher, Outcome};
use super::spill::Spill;
use super::steps::{Step, Steps};
use super::time::{Correction, FAR, Time, overlap};
use super::worlds::World;
use crate::Analysis;
use crate::progress::Progress;

/// From `time` on, the path may go on in `lane`, having been in `from`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Handover {
    pub time: Time,
    pub lane: u32,
    from: u32,
}

#[derive(Default)]
pub struct CriticalPath {
    /// The process, thread, activity and seconds.
    pub parts: Vec<(usize, u32, Activity, f64)>,
    pub activities: Activities,
}

impl CriticalPath {
    pub fn new(analysis: &Analysis) -> io::Result<Self> {
        let mut path = Self::default();
        for ((world, corrections), blame) in analysis.mpi_worlds().zip(&analysis.mpi_blame().worlds) {
            path.add_world(analysis, &world, corrections, &blame.lanes)?;
        }
        Ok(path)
    }

    fn add_world(
        &mut self,
        analysis: &Analysis,
        world: &World,
        corrections: &[Correction],
        reports: &[LaneReport],
    ) -> io::Result<()> {
        let span = world.span(corrections);
        let Some((mut lane, mut legs)) = trace(Matcher::new(analysis, world, corrections), &span)? else {
            return Ok(());
        };
        let lanes =
            world.members.iter().zip(corrections).flat_map(|(it, clock)| Steps::of(it, clock, &analysis.mpi.sites));
        let mut walkers: Vec<Walker> = lanes.map(Walker::new).collect();
        let mut start = span.start;
        while let Some(next) = legs.pop()? {
            walkers[lane as usize].walk(start..next.time, &mut self.activities, analysis);
            (start, lane) = (next.time, next.lane);
        }
        walkers[lane as usize].walk(start..span.end, &mut self.activities, analysis);

        for (walker, report) in walkers.into_iter().zip(reports) {
            let as_float = |(activity, nanoseconds): (Activity, Time)| (activity, nanoseconds as f64);
            let mut parts: Vec<_> = walker.sampled.into_iter().map(as_float).collect();
            report.unsampled.fill(&mut parts, walker.work_ns as f64, 1.0);
            parts.extend(walker.measured.into_iter().map(as_float));
            parts.retain(|part| part.1 > 0.0);
            self.parts.extend(parts.into_iter().map(|(what, ns)| (report.process, report.thread, what, ns / 1e9)));
        }
        Ok(())
    }
}

/// The path's first lane, and its handovers with the earliest on top.
pub fn trace(mut matcher: Matcher, span: &Range<Time>) -> io::Result<Option<(u32, Spill<Handover>)>> {
    let (mut waits, mut legs) = (Spill::default(), Spill::default());
    // The lane that stops last: of the process that does, the thread that was last to enter a call.
    let ends: Vec<Time> = matcher.lanes.iter_mut().map(|lane| lane.steps.clock.mpi_span().end).collect();
    let (mut last, mut spilt) = (None, Ok(()));
    let progress = Progress::begin("Tracing the critical path", span.end.abs_diff(span.start));
    let note = |outcome: &Outcome| {
        progress.reach(outcome.step.exited.max(span.start).abs_diff(span.start));
        last = last.max(Some((ends[outcome.lane as usize], outcome.step.entered, outcome.lane)));
        if let Some(wait) = outcome.wait.filter(|_| outcome.step.is_all_mpi() && spilt.is_ok()) {
            spilt = waits.push(Handover { time: outcome.waited_until(), lane: outcome.lane, from: wait.late.lane });
        }
    };
    matcher.run(|_| {}, note);
    spilt?;
    let Some((_, _, mut lane)) = last else { return Ok(None) };
    let mut now = span.end;
    while let Some(wait) = waits.pop()? {
        if wait.lane == lane && span.start < wait.time && wait.time <= now {
            legs.push(wait)?;
            (lane, now) = (wait.from, wait.time);
        }
    }
    Ok(Some((lane, legs)))
}

/// Sums what one lane did in its legs of the path, which come in order.
struct Walker<'a> {
    steps: Steps<'a>,
    step: Option<Step>,
    deeds: Vec<Event>,
    samples: Samples<'a>,
    selected: Range<Time>,
    pauses: Vec<Range<Time>>,
    work_ns: Time,
    sampled: FxHashMap<Activity, Time>,
    measured: FxHashMap<Activity, Time>,
}

impl<'a> Walker<'a> {
    fn new(mut steps: Steps<'a>) -> Self {
        let (selected, pauses, mut deeds) = (steps.clock.selected(), steps.clock.pauses(), Vec::new());
        let (samples, step) = (Samples::new(steps.process, steps.thread, steps.clock.clone()), steps.next(&mut deeds));
        let (sampled, measured) = <_>::default();
        Self { steps, step, deeds, samples, selected, pauses, work_ns: 0, sampled, measured }
    }

    fn walk(&mut self, leg: Range<Time>, activities: &mut Activities, analysis: &Analysis) {
        let (mut now, end) = (leg.start.max(self.selected.start), leg.end.min(self.selected.end));
        while now < end {
            while self.step.is_some_and(|step| step.exited <= now || !step.is_all_mpi()) {
                self.step = self.steps.next(&mut self.deeds);
            }
            let until = match self.step {
                Some(step) if step.entered <= now => {
                    *self.measured.entry(Activity::Call(step.site)).or_default() += step.exited.min(end) - now;
                    step.exited
                }
                next => {
                    let work = now..next.map_or(FAR, |step| step.entered).min(end);
                    self.add_work(&work, activities, analysis);
                    work.end
                }
            };
            now = until;
        }
    }

    fn add_work(&mut self, work: &Range<Time>, activities: &mut Activities, analysis: &Analysis) {
        let paused_ns: Time = self.pauses.iter().map(|pause| overlap(pause, work)).sum();
        self.work_ns += work.end - work.start - paused_ns;
        if paused_ns > 0 {
            *self.measured.entry(Activity::Paused).or_default() += paused_ns;
        }
        while let Some(sample) = self.samples.next_before(work.end, activities, analysis) {
            if sample.time >= work.start {
                *self.sampled.entry(sample.activity).or_default() += sample.weight_ns;
            }
        }
    }
}
