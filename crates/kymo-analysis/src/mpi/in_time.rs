//! Single messages, waits and legs of the critical path, for [`crate::trace`].

use std::io;
use std::ops::Range;

use super::critical_path;
use super::matching::{Matcher, Transfer};
use super::sites::SiteId;
use super::time::{Correction, Time};
use crate::Analysis;
use crate::progress::Progress;

/// An index into the job's processes, and a thread.
type Thread = (usize, u32);

pub struct Wait {
    pub thread: Thread,
    pub span: Range<Time>,
    pub kind: &'static str,
    pub site: SiteId,
    pub late: Thread,
}

fn threads(matcher: &Matcher) -> Vec<Thread> {
    matcher.lanes.iter().map(|lane| (lane.steps.process.index, lane.steps.thread)).collect()
}

impl Analysis {
    /// For each process: the number of its world, and what to add to its times.
    pub(crate) fn worlds_and_corrections(&self) -> Vec<(Option<u32>, Correction)> {
        let mut all = vec![(None, Correction::default()); self.job.processes.len()];
        for (number, (world, corrections)) in (0..).zip(self.mpi_worlds()) {
            for (process, correction) in world.members.iter().zip(corrections) {
                all[process.index] = (Some(number), correction.clone());
            }
        }
        all
    }

    /// Whatever is selected. A message comes after its sender and receiver.
    pub(crate) fn single_matches(
        &self,
        mut on_transfer: impl FnMut(Thread, Thread, Transfer),
        mut on_wait: impl FnMut(Wait),
    ) {
        for (world, corrections) in self.mpi_worlds() {
            let mut matcher = Matcher::new(self, &world, corrections);
            let threads = threads(&matcher);
            let place = |transfer: Transfer| {
                let process = |rank| world.member(rank).map(|member| world.members[member].index);
                if let (Some(sender), Some(receiver)) = (process(transfer.sender), process(transfer.receiver)) {
                    on_transfer((sender, transfer.sender_thread), (receiver, transfer.receiver_thread), transfer);
                }
            };
            let span = world.span(corrections);
            let progress = Progress::begin("Matching messages", span.end.abs_diff(span.start));
            matcher.run(place, |outcome| {
                progress.reach(outcome.step.exited.max(span.start).abs_diff(span.start));
                if let Some(wait) = outcome.wait.filter(|_| outcome.step.is_all_mpi()) {
                    on_wait(Wait {
                        thread: threads[outcome.lane as usize],
                        span: outcome.step.entered..outcome.waited_until(),
                        kind: wait.kind.name(),
                        site: outcome.step.site,
                        late: threads[wait.late.lane as usize],
                    });
                }
            });
        }
    }

    /// Whatever is selected: world by world, in the order of time.
    pub(crate) fn critical_legs(&self, mut visit: impl FnMut(Thread, Range<Time>)) -> io::Result<()> {
        for (world, corrections) in self.mpi_worlds() {
            let (matcher, span) = (Matcher::new(self, &world, corrections), world.span(corrections));
            let threads = threads(&matcher);
            let Some((mut lane, mut legs)) = critical_path::trace(matcher, &span)? else { continue };
            let mut start = span.start;
            while let Some(next) = legs.pop()? {
                visit(threads[lane as usize], start..next.time);
                (start, lane) = (next.time, next.lane);
            }
            visit(threads[lane as usize], start..span.end);
        }
        Ok(())
    }
}
