//! Finds the tightest bounds between each two hosts' clocks in each span of the run, from the dependencies between them.

use kymo_job::Time;
use kymo_job::mpi::{Call, Form};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::bounds::{Bound, Bounds, SPANS, Spans};
use crate::graph::{CallId, Consumer, Round, WorldThreads};

pub struct Survey<'a> {
    /// Their times count from the return of `MPI_Init` on their own hosts.
    threads: &'a WorldThreads<'a>,
    /// By host: when `MPI_Init` returned, by its own clock.
    inits: &'a [Time],
    spacing_ns: f64,
    by_shard: Vec<FxHashMap<(usize, usize), Box<Spans>>>,
    bounds: &'a mut Bounds,
}

impl<'a> Survey<'a> {
    pub fn new(threads: &'a WorldThreads<'a>, inits: &'a [Time], spacing_ns: f64, bounds: &'a mut Bounds) -> Self {
        let by_shard = threads.by_shard(|_| ()).into_iter().map(|_| FxHashMap::default()).collect();
        Self { threads, inits, spacing_ns, by_shard, bounds }
    }
}

impl Consumer for Survey<'_> {
    fn consume(&mut self, round: &Round) {
        let Self { threads, inits, spacing_ns, .. } = *self;
        let host = |thread| threads.host(threads.member(thread));
        self.by_shard.par_iter_mut().zip(round.shards).for_each(|(bounds, shard)| {
            for own in shard.threads() {
                let to = host(own.thread);
                let mut add = |cause: CallId, consequence: &Call| {
                    let (from, at_ns) = (host(cause.thread), cause.entered as f64);
                    let slack_ns = (consequence.exited - cause.entered + inits[to] - inits[from]) as f64;
                    let spans = bounds.entry((from, to)).or_default();
                    spans[((at_ns / spacing_ns) as usize).min(SPANS - 1)].add(Bound { at_ns, slack_ns });
                };
                for node in own.mpi.nodes().filter(|node| node.call.form != Form::Polls) {
                    for cause in node.dependencies.iter().filter_map(|dependency| dependency.partner()) {
                        add(cause, node.call);
                    }
                }
                for pair in &own.mpi.late_pairs {
                    add(pair.partner, &pair.call);
                }
            }
        });
    }

    fn finish(self: Box<Self>) {
        for (hosts, spans) in self.threads.cluster.gather(self.by_shard.into_iter().flatten().collect()) {
            for (kept, more) in self.bounds.entry(hosts).or_default().iter_mut().zip(*spans) {
                more.0.into_iter().for_each(|bound| kept.add(bound));
            }
        }
    }
}
