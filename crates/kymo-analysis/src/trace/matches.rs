//! What takes both ends to see: messages, waits and the critical path.

use std::io;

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
        let track = |thread| self.threads.get(&thread).copied();
        let singles = kymo_waits::Singles {
            on_transfer: &mut |sender, receiver, transfer| {
                let [sent, received] = [transfer.sent_s, transfer.received_s].map(|it| (it * 1e9).round() as Time);
                if let (Some(sender), Some(receiver)) = (track(sender), track(receiver))
                    && self.records_of(sender).clip(sent..sent + 1).next().is_some()
                {
                    on_transfer(Transfer {
                        sender,
                        receiver,
                        sent,
                        received,
                        tag: transfer.tag,
                        bytes: transfer.bytes,
                    });
                }
            },
            on_wait: &mut |wait| {
                let Some(own) = track(wait.thread) else { return };
                let (kind, label, late) = (wait.kind, self.labels.mpi(wait.site), track(wait.late));
                for part in self.records_of(own).clip(wait.span) {
                    on_wait(Wait { track: own, start: part.start, end: part.end, kind, label, late });
                }
            },
        };
        self.analysis.follow_graph(passes, Some(singles));
    }

    /// Job by job, in the order of time. It fails if its temporary files do.
    pub fn critical_path(&self, mut visit: impl FnMut(Leg)) -> io::Result<()> {
        self.analysis.graph().visit_legs(self.analysis.clocks(), self.analysis.legs(), |thread, span| {
            if let Some(&track) = self.threads.get(&thread) {
                self.records_of(track).clip(span).for_each(|it| visit(Leg { track, start: it.start, end: it.end }));
            }
        })
    }
}
