//! Traces the path backwards from the last entry to `MPI_Finalize`: wherever the thread on it waited, it moves to the
//! thread that was waited for. Waits and legs pass through temporary files, so memory does not grow with the run.

use std::io;
use std::ops::Range;

use kymo_job::Time;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::spill::Spill;
use crate::graph::{Consumer, Round, ThreadIndex, WorldThreads};

/// The end of a wait: here the path may move from the `late` thread to the one that `waited`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, Serialize, Deserialize)]
#[repr(C)]
struct WaitEnd {
    time: Time,
    waited: ThreadIndex,
    late: ThreadIndex,
}

/// The stretches of each world's path, each on one thread. Only the first process of a cluster has them.
#[derive(Default)]
pub struct Legs(Vec<io::Result<WorldLegs>>);

struct WorldLegs {
    /// The ends of waits at which the path changes thread. The earliest is on top.
    moves: Spill<WaitEnd>,
    first_thread: Option<ThreadIndex>,
    span: Range<Time>,
}

impl Legs {
    /// A consumer that adds the world of `threads` to this result.
    pub fn consumer<'a>(&'a mut self, threads: &'a WorldThreads<'a>) -> Box<dyn Consumer + 'a> {
        let (waits, last_entries) = (Ok(Spill::default()), vec![None; threads.count()]);
        Box::new(Tracer { threads, waits, last_entries, result: self })
    }

    /// Visits each leg's thread and span in the order of time, ignoring the selection. Fails if a temporary file does.
    pub fn visit(&self, world: usize, mut visit: impl FnMut(ThreadIndex, Range<Time>)) -> io::Result<()> {
        let legs = self.0[world].as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
        let (Some(mut thread), mut start) = (legs.first_thread, legs.span.start) else { return Ok(()) };
        legs.moves.visit(|next| {
            visit(thread, start..next.time);
            (thread, start) = (next.waited, next.time);
            Ok(())
        })?;
        visit(thread, start..legs.span.end);
        Ok(())
    }
}

struct Tracer<'a> {
    threads: &'a WorldThreads<'a>,
    waits: io::Result<Spill<WaitEnd>>,
    /// By thread: the entry to its last call.
    last_entries: Vec<Option<Time>>,
    result: &'a mut Legs,
}

impl Consumer for Tracer<'_> {
    fn consume(&mut self, round: &Round) {
        let (cluster, threads) =
            (self.threads.cluster, || round.shards.par_iter().flat_map_iter(|shard| shard.threads()));
        let last_entries = threads().filter_map(|own| Some((own.thread, own.mpi.calls().last()?.entered)));
        for (thread, entered) in cluster.gather_at_first(last_entries.collect()) {
            self.last_entries[thread.index()] = Some(entered);
        }
        let waits = threads().flat_map_iter(|own| {
            own.mpi.nodes().filter(|node| node.call.is_all_mpi()).filter_map(move |node| {
                let wait = node.wait?;
                Some((node.call.exited, WaitEnd { time: wait.until, waited: own.thread, late: wait.late }))
            })
        });
        // In the order of their returns, a wait comes after those of the thread that it waited for.
        let mut waits = cluster.gather_at_first(waits.collect());
        waits.par_sort_unstable_by_key(|(exited, wait)| (*exited, wait.time, wait.waited));
        if let Ok(spill) = &mut self.waits
            && let Err(error) = waits.into_iter().try_for_each(|(_, wait)| spill.push(wait))
        {
            self.waits = Err(error);
        }
    }

    fn finish(self: Box<Self>) {
        let threads = self.threads;
        // The thread that stops last: of the process that does, the one that was last to enter a call.
        let stops = threads.all().zip(self.last_entries).filter_map(|(thread, entered)| Some((entered?, thread)));
        let last = stops.max_by_key(|&(entered, thread)| (threads.clock(thread).mpi_span().end, entered));
        self.result.0.push(self.waits.and_then(|waits| trace_back(&waits, last.map(|it| it.1), threads.span())));
    }
}

fn trace_back(waits: &Spill<WaitEnd>, last_thread: Option<ThreadIndex>, span: Range<Time>) -> io::Result<WorldLegs> {
    let (mut moves, mut thread, mut now) = (Spill::default(), last_thread, span.end);
    waits.visit(|&wait| {
        if Some(wait.waited) == thread && span.start < wait.time && wait.time <= now {
            moves.push(wait)?;
            (thread, now) = (Some(wait.late), wait.time);
        }
        Ok(())
    })?;
    Ok(WorldLegs { moves, first_thread: thread, span })
}
