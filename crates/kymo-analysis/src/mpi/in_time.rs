//! Single messages, waits and legs of the critical path, for [`crate::trace`].

use std::io;
use std::ops::Range;

use super::matching::{Matcher, Shard, Transfer};
use super::roster::Roster;
use super::sites::SiteId;
use super::time::{Correction, Time};
use crate::Analysis;

/// An index into the job's processes, and a thread.
type Thread = (usize, u32);

/// What else a pass over the messages finds, so that it needs no pass of its own.
#[derive(Clone, Copy)]
pub enum Also {
    Nothing,
    /// The causes of waits, and the critical path.
    Causes,
}

pub struct Wait {
    pub thread: Thread,
    pub span: Range<Time>,
    pub kind: &'static str,
    pub site: SiteId,
    pub late: Thread,
}

fn thread(roster: &Roster, lane: u32) -> Thread {
    (roster.process_of(lane).index, roster.owners[lane as usize].thread)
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

    /// Streams every message whose two ends were recorded, whatever is selected. Each thread's come in the order received.
    pub fn transfers(&self, mut visit: impl FnMut(Transfer)) {
        self.single_matches(Also::Nothing, |_, _, transfer| visit(transfer), |_| {});
    }

    /// Whatever is selected. A message comes after its sender and receiver.
    pub(crate) fn single_matches(
        &self,
        also: Also,
        mut on_transfer: impl FnMut(Thread, Thread, Transfer),
        mut on_wait: impl FnMut(Wait),
    ) {
        let mut on_round = |roster: &Roster, shards: &[Shard]| {
            for lane in shards.iter().flat_map(|shard| &shard.lanes) {
                let own = thread(roster, lane.number);
                lane.transfers(roster, |sender, transfer| on_transfer(thread(roster, sender), own, transfer));
                for (step, _, wait) in lane.waits().filter(|(step, ..)| step.is_all_mpi()) {
                    let (span, kind, late) =
                        (step.entered..wait.until, wait.kind.name(), thread(roster, wait.late.lane));
                    on_wait(Wait { thread: own, span, kind, site: step.site, late });
                }
            }
        };
        match also {
            Also::Nothing => self.for_each_roster(|it| Matcher::new(self, it).run(|shards, _| on_round(it, shards))),
            Also::Causes => {
                let legs = self.match_for_all(on_round);
                self.memo.get_or_init(|| legs);
            }
        }
    }

    /// Whatever is selected: world by world, in the order of time.
    pub(crate) fn critical_legs(&self, mut visit: impl FnMut(Thread, Range<Time>)) -> io::Result<()> {
        self.mpi_worlds().zip(self.legs_by_world()).try_for_each(|((world, corrections), legs)| {
            let (roster, legs) = (self.roster(&world, corrections), legs.as_ref());
            let legs = legs.map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
            legs.visit(|lane, span| visit(thread(&roster, lane), span))
        })
    }
}
