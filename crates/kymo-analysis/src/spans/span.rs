//! A span, and what an MPI call did in it.

use kymo_job::Rank;

use super::{LabelId, Time, TrackId};

/// A call, region or wait, or one piece of it. Pauses, the selection, and spans that do not nest make pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub track: TrackId,
    pub start: Time,
    pub end: Time,
    /// How many spans enclose it.
    pub depth: u32,
    pub label: LabelId,
    /// Whether the tables count it as a call. They count no later piece, outlined body, worker or run of polls.
    pub is_call: bool,
    /// As in the `mpi` or `device` table, and 0 in later pieces.
    pub bytes: u64,
}

/// Times never go back, and the span that ends is always the newest open one.
pub trait Visitor {
    /// Whether the visitor uses `operations`. Without them, MPI's calls are read in half the time.
    const NEEDS_OPERATIONS: bool = true;

    /// The span's `end` is not known yet. Only the piece in which an MPI call was entered gets its `operations`.
    fn begin(&mut self, span: &Span, operations: &[MpiOperation]);
    /// Only the piece in which an MPI call returned gets its `operations`.
    fn end(&mut self, span: &Span, operations: &[MpiOperation]);
}

/// Ranks are those of `MPI_COMM_WORLD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    pub peer: Rank,
    pub tag: i32,
    /// For `Trace::communicator`.
    pub communicator: u32,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collective {
    pub communicator: u32,
    pub root: Option<Rank>,
    /// To and from the other ranks.
    pub sent_bytes: u64,
    pub received_bytes: u64,
}

/// A request's number is in exactly two operations of a track, unless the selection leaves one out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MpiOperation {
    Send {
        message: Message,
        request: Option<u64>,
    },
    SendDone {
        request: u64,
    },
    ReceivePosted {
        request: u64,
    },
    Receive {
        message: Message,
        request: Option<u64>,
    },
    /// With a request, the call only begins it.
    Collective {
        collective: Collective,
        request: Option<u64>,
    },
    CollectiveDone {
        request: u64,
    },
    OneSided {
        target: Rank,
        bytes: u64,
        is_get: bool,
    },
}
