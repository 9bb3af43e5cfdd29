//! The dependency graph: each call, with the calls of other threads that it could not return without.
//!
//! The graph is never whole in memory. A world's threads are read side by side, in rounds, and each [`Consumer`] takes
//! the calls of one round before the next is read. The threads lie in shards, which work in parallel and hear of one
//! another only through mail between the steps of a round.
//!
//! | Step | Module | Does |
//! |---|---|---|
//! | 1 | `announce` | Reads each thread ahead into its `queue`, at the round's `pace`, and notifies its `peers`. |
//! | 1 | `team_nodes` | Does the same for OpenMP's forks, barriers and joins, if they are asked for. |
//! | 1 | `between_hosts` | Replaces both in the first reading, which aligns the clocks. |
//! | 2 | `pairing`, `collectives` | Give each end of a message the call at the other, and each member the last arrival. |
//! | 3 | `classifier` | Takes the calls that returned by the round's horizon, and finds which of them waited. |
//! | 4 | `stalls` | Asks the other end of each slow message whether it was outside MPI meanwhile. |

mod announce;
mod between_hosts;
mod classifier;
mod collectives;
mod keys;
mod mail;
mod matcher;
mod node;
mod pace;
mod pairing;
mod peers;
mod queue;
mod stalls;
mod team_nodes;
mod threads;

use kymo_job::mpi::Sites;
use kymo_job::{Clocks, Cluster, Job, ProcessIndex, World};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::heap_ffi;
use crate::totals::{MpiTotals, Totals};
pub use keys::Key;
pub use mail::{Inbox, Outbox, Spare};
use matcher::Matcher;
pub use matcher::{Round, Shard, ThreadCalls};
pub use node::{CallId, Dependency, Node, Operation, Wait, WaitKind};
pub use queue::CallQueue;
pub use threads::{ThreadIndex, WorldThreads};

pub type Task<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Follows one world's graph. Every process of a cluster has one, and gives it the calls of its own shards.
pub trait Consumer {
    /// What it has to do with a round before any shard hears of another: one task for each shard, and then any others.
    /// All consumers' tasks for a shard run together, while its calls are in the cache.
    fn tasks<'a>(&'a mut self, _round: &'a Round) -> Vec<Task<'a>> {
        Vec::new()
    }
    /// After its tasks.
    fn consume(&mut self, _round: &Round) {}
    /// After the last round.
    fn finish(self: Box<Self>) {}
}

impl<F: FnMut(&Round)> Consumer for F {
    fn consume(&mut self, round: &Round) {
        self(round);
    }
}

/// All that the graph is made from.
#[derive(Clone, Copy)]
pub struct Graph<'a> {
    pub job: &'a Job,
    pub sites: &'a Sites,
    pub clocks: &'a Clocks,
    pub cluster: &'a Cluster,
}

impl<'a> Graph<'a> {
    pub fn worlds(self) -> impl Iterator<Item = WorldThreads<'a>> {
        self.job.worlds().map(move |world| self.world(world))
    }

    /// Like `worlds`, with the threads and edges of OpenMP teams. A process with teams and no MPI is a world alone.
    pub fn worlds_with_teams(self) -> impl Iterator<Item = WorldThreads<'a>> {
        let Self { job, sites, clocks, cluster } = self;
        let in_mpi = Vec::from_iter(job.worlds());
        let members: FxHashSet<_> = in_mpi.iter().flat_map(|world| &world.members).map(|it| it.index).collect();
        let alone =
            job.processes.iter().filter(move |it| !it.recorded.openmp.0.is_empty() && !members.contains(&it.index));
        in_mpi
            .into_iter()
            .chain(alone.map(World::alone))
            .map(move |world| WorldThreads::new(job, sites, clocks, cluster, world, true))
    }

    pub(crate) fn world(self, world: World<'a>) -> WorldThreads<'a> {
        WorldThreads::new(self.job, self.sites, self.clocks, self.cluster, world, false)
    }
}

impl WorldThreads<'_> {
    /// Matches the world's messages once, for all of `consumers`. `totals` tell of cancelled sends and of gaps.
    pub fn stream(&self, totals: &MpiTotals, mut consumers: Vec<Box<dyn Consumer + '_>>) {
        Matcher::new(self, Some(totals)).run(|round| {
            run_tasks(consumers.iter_mut().map(|it| it.tasks(round)), round.shards.len());
            consumers.iter_mut().for_each(|it| it.consume(round));
        });
        // The matcher is gone by now, so that finishing has its memory.
        for consumer in consumers {
            consumer.finish();
        }
        heap_ffi::give_back_after(self.own_count());
    }

    /// Like `stream`, for only the dependencies between hosts, which can be found before anything else is known. It
    /// sums the calls on its way, and returns the totals of this process's own members.
    pub(crate) fn stream_between_hosts(&self, mut consumer: Box<dyn Consumer + '_>) -> Vec<(ProcessIndex, Totals)> {
        let mut matcher = Matcher::new(self, None);
        matcher.run(|round| consumer.consume(round));
        consumer.finish();
        let totals = matcher.into_totals();
        heap_ffi::give_back_after(self.own_count());
        totals
    }
}

fn run_tasks<'a>(by_consumer: impl Iterator<Item = Vec<Task<'a>>>, shards: usize) {
    let (mut by_shard, mut others) = (Vec::from_iter((0..shards).map(|_| Vec::new())), Vec::new());
    for mut tasks in by_consumer {
        others.extend(tasks.split_off(shards.min(tasks.len())));
        by_shard.iter_mut().zip(tasks).for_each(|(of_shard, task)| of_shard.push(task));
    }
    let run_shards =
        || by_shard.into_par_iter().with_max_len(1).for_each(|tasks| tasks.into_iter().for_each(|task| task()));
    rayon::join(|| others.into_iter().for_each(|task| task()), run_shards);
}
