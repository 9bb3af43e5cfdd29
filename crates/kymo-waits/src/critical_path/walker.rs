//! Sums what one lane did in its legs of the path, which come in order.

use std::collections::BTreeMap;
use std::ops::Range;

use kymo_format::mpi::Event;

use crate::activity::{Activities, Activity, Samples};
use crate::blame::LaneReport;
use kymo_job::mpi::{Step, Steps};
use kymo_job::{FAR, Time, overlap};

pub struct Walker<'a> {
    steps: Steps<'a>,
    step: Option<Step>,
    deeds: Vec<Event>,
    samples: Samples<'a>,
    selected: Range<Time>,
    pauses: Vec<Range<Time>>,
    work_ns: Time,
    sampled: BTreeMap<Activity, Time>,
    measured: BTreeMap<Activity, Time>,
}

impl<'a> Walker<'a> {
    pub fn new(mut steps: Steps<'a>, activities: &'a Activities) -> Self {
        let (selected, pauses, mut deeds) = (steps.clock.selected(), steps.clock.pauses(), Vec::new());
        let samples = Samples::new(steps.process, steps.thread, steps.clock.clone(), activities);
        let (step, (sampled, measured)) = (steps.next(&mut deeds), <_>::default());
        Self { steps, step, deeds, samples, selected, pauses, work_ns: 0, sampled, measured }
    }

    /// The process, thread, activity and seconds.
    pub fn parts(self, report: &LaneReport) -> impl Iterator<Item = (usize, u32, Activity, f64)> {
        let as_float = |(activity, nanoseconds): (Activity, Time)| (activity, nanoseconds as f64);
        let mut parts: Vec<_> = self.sampled.into_iter().map(as_float).collect();
        report.unsampled.fill(&mut parts, self.work_ns as f64, 1.0);
        let parts = parts.into_iter().chain(self.measured.into_iter().map(as_float)).filter(|part| part.1 > 0.0);
        parts.map(|(what, nanoseconds)| (report.process, report.thread, what, nanoseconds / 1e9))
    }

    pub fn walk(&mut self, leg: Range<Time>) {
        let (mut now, end) = (leg.start.max(self.selected.start), leg.end.min(self.selected.end));
        while now < end {
            while self.step.is_some_and(|step| step.exited <= now || !step.is_all_mpi()) {
                self.step = self.steps.next_with(&mut self.deeds, |_| false);
            }
            let until = match self.step {
                Some(step) if step.entered <= now => {
                    *self.measured.entry(Activity::Call(step.site)).or_default() += step.exited.min(end) - now;
                    step.exited
                }
                next => {
                    let work = now..next.map_or(FAR, |step| step.entered).min(end);
                    self.add_work(&work);
                    work.end
                }
            };
            now = until;
        }
    }

    fn add_work(&mut self, work: &Range<Time>) {
        let paused_ns: Time = self.pauses.iter().map(|pause| overlap(pause, work)).sum();
        self.work_ns += work.end - work.start - paused_ns;
        if paused_ns > 0 {
            *self.measured.entry(Activity::Paused).or_default() += paused_ns;
        }
        while let Some(sample) = self.samples.next_before(work.end) {
            if sample.time >= work.start {
                *self.sampled.entry(sample.activity).or_default() += sample.weight_ns;
            }
        }
    }
}
