//! The chain of work that decided how long the run took.
//!
//! Where the path runs is known only after the last call. So the `tracer` follows the graph to find the path's *legs*,
//! its stretches on one thread each, and then a `walker` reads again each thread that it passes through.
//! Within a process, the path goes wherever `samples` says that a thread's wait led.

mod spill;
mod tracer;
mod walker;
mod without_mpi;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use kymo_job::{ProcessIndex, ThreadNumber, Time};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::activity::{Activities, Activity};
use crate::blame::{Blame, ThreadReport};
use crate::graph::{Graph, ThreadIndex, WorldThreads};
pub use tracer::Legs;
use walker::Walker;

const LEGS_A_BLOCK: usize = 1 << 16;

/// The time that one thread spent on the path in one activity.
#[derive(Serialize, Deserialize)]
pub struct PathPart {
    pub process: ProcessIndex,
    pub thread: ThreadNumber,
    pub activity: Activity,
    pub time_s: f64,
}

impl PathPart {
    /// For an activity of `own`, which a thread that it waited for may have done.
    fn new(process: ProcessIndex, own: ThreadNumber, activity: Activity, nanoseconds: f64) -> Self {
        Self { process, thread: activity.thread(own), activity, time_s: nanoseconds / 1e9 }
    }
}

/// Fails if its temporary files do.
pub struct CriticalPath(pub io::Result<Vec<PathPart>>);

impl CriticalPath {
    pub fn new(graph: Graph, legs: &Legs, blame: &Blame, activities: &Activities) -> Self {
        let of_world = |(world, threads)| world_parts(&threads, legs, world, &blame.worlds[world].threads, activities);
        // After an error too, this process must keep in step with the others.
        let parts = Vec::from_iter(graph.worlds().enumerate().map(of_world));
        if parts.is_empty() {
            return Self(Ok(without_mpi::parts(graph, activities)));
        }
        Self(parts.into_iter().collect::<io::Result<Vec<_>>>().map(|parts| parts.into_iter().flatten().collect()))
    }
}

/// The first process hands the legs out to their threads' shards, a block at a time.
fn world_parts(
    threads: &WorldThreads,
    legs: &Legs,
    world: usize,
    reports: &[ThreadReport],
    activities: &Activities,
) -> io::Result<Vec<PathPart>> {
    let mut shards =
        Vec::from_iter(threads.by_shard(|_| ()).into_iter().map(|_| BTreeMap::<ThreadIndex, Walker>::new()));
    let mut hand_out = |block: Vec<(ThreadIndex, Range<Time>)>| {
        let (mut outbox, is_last) = (threads.outbox(), block.len() < LEGS_A_BLOCK);
        for leg in block {
            threads.send(&mut outbox, leg.0, leg);
        }
        shards.par_iter_mut().zip(threads.deliver(vec![outbox])).for_each(|(walkers, legs)| {
            legs.drain(|(thread, leg)| {
                walkers.entry(thread).or_insert_with(|| Walker::new(threads, thread, activities)).walk(leg)
            });
        });
        threads.cluster.gather(vec![is_last])[0]
    };
    let mut block = Vec::new();
    let visited = legs.visit(world, |thread, span| {
        block.push((thread, span));
        if block.len() == LEGS_A_BLOCK {
            hand_out(std::mem::take(&mut block));
        }
    });
    while !hand_out(std::mem::take(&mut block)) {}
    let parts = shards.into_iter().flatten().flat_map(|(thread, walker)| walker.parts(&reports[thread.index()]));
    let parts = threads.cluster.gather_at_first(parts.collect());
    visited.map(|()| parts)
}
