//! The events that come from matching MPI calls: messages, waits and the critical path.

use std::io;

use kymo_job::FAR;
use kymo_job::mpi::Form;
use kymo_waits::graph::{CallQueue, Operation, Round, Shard, ThreadIndex, WaitKind, WorldThreads};
use rayon::prelude::*;

use super::{LabelId, Time, Trace, TrackId};
use crate::Passes;

/// A point-to-point message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub sender: TrackId,
    pub receiver: TrackId,
    /// The entry to the sending call.
    pub sent: Time,
    /// The return of the call that completed the receive. Never before `sent`.
    pub received: Time,
    pub tag: i32,
    pub bytes: u64,
}

/// The part of an MPI call before the last of its partners came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub track: TrackId,
    pub start: Time,
    pub end: Time,
    pub kind: WaitKind,
    /// The label of the call that waited.
    pub label: LabelId,
    /// The late thread's track, if it is selected. It need not be the root cause.
    pub late: Option<TrackId>,
}

/// A stretch of the critical path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leg {
    pub track: TrackId,
    pub start: Time,
    pub end: Time,
}

/// A thread of the world that is being matched, if it is selected.
#[derive(Clone, Copy)]
struct Selected {
    track: TrackId,
    /// Whether all of its time is recorded and selected.
    is_whole: bool,
}

/// What one track's calls of one round were matched with.
pub struct Matches<'a> {
    pub track: TrackId,
    trace: &'a Trace<'a>,
    calls: &'a CallQueue,
    /// By thread.
    selected: &'a [Option<Selected>],
}

impl Matches<'_> {
    /// The messages that it received, of those that were sent in the selected time by a selected track.
    #[inline]
    pub fn transfers(&self, mut visit: impl FnMut(Transfer)) {
        for node in self.calls.nodes().filter(|node| node.call.form != Form::Polls) {
            for dependency in node.dependencies {
                if let (Operation::Receive { tag, bytes }, Some(send)) = (dependency.operation, dependency.partner())
                    && let Some(Selected { track: sender, is_whole }) = self.selected[send.thread.index()]
                    && (is_whole || self.trace.records_of(sender).clip(send.entered..send.entered + 1).next().is_some())
                {
                    let (sent, received) = (send.entered, node.call.exited.max(send.entered));
                    visit(Transfer { sender, receiver: self.track, sent, received, tag, bytes });
                }
            }
        }
    }

    #[inline]
    pub fn waits(&self, mut visit: impl FnMut(Wait)) {
        let Self { track, trace, .. } = *self;
        for node in self.calls.nodes().filter(|node| node.call.is_all_mpi()) {
            let Some(wait) = node.wait else { continue };
            let (kind, label) = (wait.kind, trace.labels.mpi(node.call.site));
            let late = self.selected[wait.late.index()].map(|late| late.track);
            for part in trace.records_of(track).clip(node.call.entered..wait.until) {
                visit(Wait { track, start: part.start, end: part.end, kind, label, late });
            }
        }
    }
}

impl Trace<'_> {
    /// The messages that were sent in the selected time, with both ends recorded and selected. Each track's come
    /// in the order received.
    pub fn transfers(&self, mut visit: impl FnMut(Transfer)) {
        self.matches(Passes::empty(), |matches| matches.transfers(&mut visit));
    }

    /// Visits each track's matches, round by round, in the order of time. `passes` run on the same matching.
    pub fn matches(&self, passes: Passes, mut visit: impl FnMut(Matches)) {
        self.follow_graph(passes, |round, selected| {
            round.shards.iter().flat_map(|shard| self.matches_in(shard, selected)).for_each(&mut visit);
        });
    }

    /// Like [`Self::matches`], but visits a round's shards in parallel.
    pub fn matches_in_parallel(&self, passes: Passes, visit: impl Fn(Matches) + Sync) {
        self.follow_graph(passes, |round, selected| {
            round.shards.par_iter().for_each(|shard| self.matches_in(shard, selected).for_each(&visit));
        });
    }

    fn follow_graph(&self, passes: Passes, mut visit: impl FnMut(&Round, &[Option<Selected>])) {
        let (mut first_member, mut selected) = (None, Vec::new());
        let mut on_round = |round: &Round| {
            let first = round.threads.world.members[0].index;
            if first_member.replace(first) != Some(first) {
                let select =
                    |track| Selected { track, is_whole: self.records_of(track).windows.first() == Some(&(-FAR..FAR)) };
                selected = round.threads.all().map(|thread| self.track_of(round.threads, thread).map(select)).collect();
            }
            visit(round, &selected);
        };
        self.analysis.follow_graph(passes, Some(&mut on_round));
    }

    fn matches_in<'a>(
        &'a self,
        shard: &'a Shard,
        selected: &'a [Option<Selected>],
    ) -> impl Iterator<Item = Matches<'a>> {
        shard.threads().filter_map(|own| {
            Some(Matches { track: selected[own.thread.index()]?.track, trace: self, calls: own.mpi, selected })
        })
    }

    /// Job by job, in the order of time. It fails if its temporary files do.
    pub fn critical_path(&self, mut visit: impl FnMut(Leg)) -> io::Result<()> {
        self.analysis.graph().worlds().enumerate().try_for_each(|(world, threads)| {
            self.analysis.legs().visit(world, |thread, span| {
                if let Some(track) = self.track_of(&threads, thread) {
                    self.records_of(track).clip(span).for_each(|it| visit(Leg { track, start: it.start, end: it.end }));
                }
            })
        })
    }

    /// `None` unless it is selected.
    #[inline]
    fn track_of(&self, threads: &WorldThreads, thread: ThreadIndex) -> Option<TrackId> {
        self.threads.get(&(threads.process(thread).index, threads.number(thread))).copied()
    }
}
