//! Sums what one thread did in its legs of the path, which come in order.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use kymo_job::mpi::{Call, CallReader, CallVisitor};
use kymo_job::{FAR, Time};

use super::PathPart;
use crate::activity::{Activities, Activity};
use crate::blame::ThreadReport;
use crate::graph::{ThreadIndex, WorldThreads};
use crate::samples::Samples;

const CALLS_READ_AT_ONCE: usize = 32;

/// The next calls that end after `now`. A run of polls with work between them counts as work.
struct CallsAhead {
    calls: VecDeque<Call>,
    now: Time,
}

impl CallVisitor for CallsAhead {
    #[inline(always)]
    fn call(&mut self, call: Call, _: u64) -> bool {
        if call.exited > self.now && call.is_all_mpi() {
            self.calls.push_back(call);
        }
        self.calls.len() < CALLS_READ_AT_ONCE
    }
}

pub struct Walker<'a> {
    reader: CallReader<'a>,
    ahead: CallsAhead,
    samples: Samples<'a>,
    selected: Range<Time>,
    pauses: Vec<Range<Time>>,
    work_ns: Time,
    sampled: BTreeMap<Activity, Time>,
    measured: BTreeMap<Activity, Time>,
}

impl<'a> Walker<'a> {
    pub fn new(threads: &WorldThreads<'a>, thread: ThreadIndex, activities: &'a Activities) -> Self {
        let mut clock = threads.clock(thread);
        Self {
            reader: threads.calls(thread),
            ahead: CallsAhead { calls: VecDeque::new(), now: -FAR },
            samples: Samples::new(threads, thread, activities),
            selected: clock.selected(),
            pauses: clock.pauses(),
            work_ns: 0,
            sampled: BTreeMap::new(),
            measured: BTreeMap::new(),
        }
    }

    pub fn parts(self, report: &ThreadReport) -> impl Iterator<Item = PathPart> {
        let as_float = |(activity, nanoseconds): (Activity, Time)| (activity, nanoseconds as f64);
        let mut parts: Vec<_> = self.sampled.into_iter().map(as_float).collect();
        report.unsampled.fill(&mut parts, self.work_ns as f64, 1.0);
        let parts = parts.into_iter().chain(self.measured.into_iter().map(as_float)).filter(|part| part.1 > 0.0);
        let ThreadReport { process, thread, .. } = *report;
        parts.map(move |(activity, nanoseconds)| PathPart::new(process, thread, activity, nanoseconds))
    }

    fn first_call_after(&mut self, now: Time) -> Option<Call> {
        self.ahead.now = now;
        while self.ahead.calls.pop_front_if(|call| call.exited <= now).is_some() {}
        if self.ahead.calls.is_empty() {
            self.reader.read(&mut self.ahead);
        }
        self.ahead.calls.front().copied()
    }

    pub fn walk(&mut self, leg: Range<Time>) {
        let (mut now, end) = (leg.start.max(self.selected.start), leg.end.min(self.selected.end));
        while now < end {
            now = match self.first_call_after(now) {
                Some(call) if call.entered <= now => {
                    *self.measured.entry(Activity::Call(call.site)).or_default() += call.exited.min(end) - now;
                    call.exited
                }
                next => {
                    let work = now..next.map_or(FAR, |call| call.entered).min(end);
                    self.add_work(&work);
                    work.end
                }
            };
        }
    }

    fn add_work(&mut self, work: &Range<Time>) {
        let paused_ns = kymo_job::paused_ns(&self.pauses, work);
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
