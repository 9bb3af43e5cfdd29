//! Single messages, waits and legs of the critical path.

use std::io;
use std::ops::Range;

use super::matching::{Matcher, Shard, Transfer};
use super::roster::Roster;
use crate::critical_path::{Legs, Tracer};
use crate::{Activities, Blame, Clocks, Graph};
use kymo_job::Time;
use kymo_job::mpi::SiteId;

/// An index into the job's processes, and a thread.
type Thread = (usize, u32);

/// Takes single messages, each after its sender and receiver, and single waits.
pub struct Singles<'a> {
    pub on_transfer: &'a mut dyn FnMut(Thread, Thread, Transfer),
    pub on_wait: &'a mut dyn FnMut(Wait),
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

impl Singles<'_> {
    fn add_round(&mut self, roster: &Roster, shards: &[Shard]) {
        for lane in shards.iter().flat_map(|shard| &shard.lanes) {
            let own = thread(roster, lane.number);
            lane.transfers(roster, |sender, transfer| (self.on_transfer)(thread(roster, sender), own, transfer));
            for (step, _, wait) in lane.waits().filter(|(step, ..)| step.is_all_mpi()) {
                let (span, kind, late) = (step.entered..wait.until, wait.kind.name(), thread(roster, wait.late.lane));
                (self.on_wait)(Wait { thread: own, span, kind, site: step.site, late });
            }
        }
    }
}

impl Graph<'_> {
    /// Matches once, for whichever of the three are given.
    pub fn stream(
        &self,
        clocks: &Clocks,
        mut blame: Option<(&mut Blame, &Activities)>,
        mut legs: Option<&mut Vec<io::Result<Legs>>>,
        mut singles: Option<Singles>,
    ) {
        for (world, corrections) in clocks.worlds(self.job) {
            let roster = &self.roster(&world, corrections);
            let mut tracer = legs.is_some().then(|| Tracer::new(roster));
            let mut on_round = |shards: &[Shard]| {
                tracer.iter_mut().for_each(|it| it.add_round(shards));
                singles.iter_mut().for_each(|it| it.add_round(roster, shards));
            };
            match &mut blame {
                Some((blame, activities)) => blame.add_world(self, activities, roster, on_round),
                None => Matcher::new(self, roster).run(|shards, _| on_round(shards)),
            }
            legs.iter_mut().zip(tracer).for_each(|(legs, tracer)| legs.push(tracer.finish()));
        }
    }

    /// Whatever is selected: world by world, in the order of time.
    pub fn visit_legs(
        &self,
        clocks: &Clocks,
        legs: &[io::Result<Legs>],
        mut visit: impl FnMut(Thread, Range<Time>),
    ) -> io::Result<()> {
        clocks.worlds(self.job).zip(legs).try_for_each(|((world, corrections), legs)| {
            let (roster, legs) = (self.roster(&world, corrections), legs.as_ref());
            let legs = legs.map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
            legs.visit(|lane, span| visit(thread(&roster, lane), span))
        })
    }
}
