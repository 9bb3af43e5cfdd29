//! What takes both ends to see: messages, waits and the critical path.

use std::io;

use kymo_job::mpi::Form;
use kymo_waits::graph::{Operation, Round, ThreadIndex, WorldThreads};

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
    /// As in the `waits` table.
    pub kind: &'static str,
    /// The call's.
    pub label: LabelId,
    /// That partner, if it is selected. It need not be the root cause.
    pub late: Option<TrackId>,
}

/// A stretch of the critical path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leg {
    pub track: TrackId,
    pub start: Time,
    pub end: Time,
}

impl Trace<'_> {
    /// The messages that were sent in the selected time, with both ends recorded and selected. Each track's come
    /// in the order received.
    pub fn transfers(&self, visit: impl FnMut(Transfer)) {
        self.matches(Passes::empty(), visit, |_| {});
    }

    /// The same and the waits, each track's in the order of time. `passes` share this matching of the messages.
    pub fn matches(&self, passes: Passes, mut on_transfer: impl FnMut(Transfer), mut on_wait: impl FnMut(Wait)) {
        let mut on_round = |round: &Round| {
            for own in round.shards.iter().flat_map(|shard| shard.threads()) {
                let Some(track) = self.track_of(round.threads, own.thread) else { continue };
                for node in own.mpi.nodes().filter(|node| node.call.form != Form::Polls) {
                    for dependency in node.dependencies {
                        if let (Operation::Receive { tag, bytes }, Some(send)) =
                            (dependency.operation, dependency.partner())
                            && let Some(sender) = self.track_of(round.threads, send.thread)
                            && self.records_of(sender).clip(send.entered..send.entered + 1).next().is_some()
                        {
                            let (sent, received) = (send.entered, node.call.exited.max(send.entered));
                            on_transfer(Transfer { sender, receiver: track, sent, received, tag, bytes });
                        }
                    }
                }
                for node in own.mpi.nodes().filter(|node| node.call.is_all_mpi()) {
                    let Some(wait) = node.wait else { continue };
                    let (kind, label) = (wait.kind.name(), self.labels.mpi(node.call.site));
                    let late = self.track_of(round.threads, wait.late);
                    for part in self.records_of(track).clip(node.call.entered..wait.until) {
                        on_wait(Wait { track, start: part.start, end: part.end, kind, label, late });
                    }
                }
            }
        };
        self.analysis.follow_graph(passes, Some(&mut on_round));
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
