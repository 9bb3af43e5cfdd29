//! The chain of work that decided how long the run took.

mod spill;
mod tracer;
mod walker;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use rayon::prelude::*;

use super::activity::{Activities, Activity};
use super::blame::LaneReport;

use super::roster::Roster;
use crate::{Blame, Clocks, Graph};
use kymo_job::Time;
pub use tracer::{Legs, Tracer};
use walker::Walker;

const LEGS_A_BLOCK: usize = 1 << 16;

#[derive(Default)]
pub struct CriticalPath {
    /// The process, thread, activity and seconds.
    pub parts: Vec<(usize, u32, Activity, f64)>,
    /// Why it could not be found.
    pub error: Option<String>,
}

impl CriticalPath {
    pub fn new(
        graph: &Graph,
        clocks: &Clocks,
        blame: &Blame,
        legs: &[io::Result<Legs>],
        activities: &Activities,
    ) -> Self {
        let mut path = Self::default();
        for (((world, corrections), blame), legs) in clocks.worlds(graph.job).zip(&blame.worlds).zip(legs) {
            path.add_world(&graph.roster(&world, corrections), legs, &blame.lanes, activities);
        }
        if path.error.is_some() {
            path.parts.clear();
        }
        path
    }

    /// The first process hands the legs out a block at a time. After an error too, it keeps in step with the others.
    fn add_world(&mut self, roster: &Roster, legs: &io::Result<Legs>, reports: &[LaneReport], activities: &Activities) {
        let mut shards: Vec<BTreeMap<u32, Walker>> = roster.own_shards().iter().map(|_| BTreeMap::new()).collect();
        let mut hand_out = |block: Vec<(u32, Range<Time>)>| {
            let (mut outbox, is_last) = (roster.outbox(), block.len() < LEGS_A_BLOCK);
            block.into_iter().for_each(|leg| roster.send(&mut outbox, roster.member_of(leg.0), leg));
            shards.par_iter_mut().zip(roster.deliver(vec![outbox])).for_each(|(walkers, legs)| {
                for (lane, leg) in legs.into_letters() {
                    walkers.entry(lane).or_insert_with(|| Walker::new(roster.steps(lane), activities)).walk(leg);
                }
            });
            roster.cluster.gather(vec![is_last])[0]
        };
        let mut block = Vec::new();
        let add = |lane, span| {
            block.push((lane, span));
            if block.len() == LEGS_A_BLOCK {
                hand_out(std::mem::take(&mut block));
            }
        };
        let visited =
            legs.as_ref().map_err(io::Error::to_string).and_then(|it| it.visit(add).map_err(|it| it.to_string()));
        self.error = self.error.take().or(visited.err());
        while !hand_out(std::mem::take(&mut block)) {}
        let parts = shards.into_iter().flatten().flat_map(|(lane, walker)| walker.parts(&reports[lane as usize]));
        self.parts.extend(roster.cluster.gather_at_first(parts.collect()));
    }
}
