//! MPI: one thread's calls, and the messages and collectives in them.
//!
//! # Calls
//!
//! A call is an [`Event::Enter`], what is known before it can block ([`Event::Awaits`], [`Event::Collective`]), an
//! [`Event::Exit`], and then what it did. So a thread stream that ends before an exit shows where its thread is and
//! whom it waits for. A call that failed did nothing. Calls never nest: those that MPI makes itself are not
//! recorded.
//!
//! A site is a [`Name`](crate::fact::Name) of kind `MPI_SITE`, with its [`Class`]. Communicators and groups are
//! numbered by each image for itself, in facts; see [`Definitions`]. Every rank is a rank of `MPI_COMM_WORLD`. Nothing
//! is recorded of `MPI_PROC_NULL`.
//!
//! # Matching
//!
//! A channel is a communicator's id, a sender, a receiver and a tag. Both ends number its messages from 0, whether or
//! not they record them, the receiver in posting order. So a send and a receive match exactly when channel and
//! [`Ordinal`] are equal, and no gap shifts a later match. Collectives are numbered in the same way, by communicator.
//! A collective that MPI rejects gives its ordinal back, so of a rank's two arrivals with one ordinal the later stands.
//! Where threads use one channel at the same moment, MPI's order is unknown, and those messages may change places.
//!
//! # What is only counted
//!
//! Failed polls, and calls over the budget or the size limit, are in [`crate::counts`]; see [`Counter`]. Nothing is
//! both an event and a count, so each total is the sum of the two. A paused image has neither. Calls and bytes are
//! exact. Where a site is hot only some of its counted calls read the clock, and their ticks are scaled to the rest.
//!
//! Counts have no place in time, so each stretch of counted calls ends in [`Event::Counted`]s, which repeat its sums.
//!
//! # Bytes
//!
//! A record starts with a number, its head, whose low three bits are its form.
//!
//! | Form | Record | Rest of the head | Then |
//! |---|---|---|---|
//! | 0 | enter | site | ticks since the last exit or entry, or the header's `first_tick` |
//! | 1 | exit | ticks since the entry | |
//! | 2 to 6 | awaits, sent, received, send done, collective | mask | fields |
//! | 7 | any other | which one (4 bits), then the mask | fields |
//!
//! There are eight fields: bytes, peer, ordinal, age, tag, communicator, flags and site. Each is predicted by the last
//! record in the same place, which is `(site * 23 + records since the entry) % 128`; a known ordinal is predicted to
//! rise by one. The mask has a bit for each field that is not as predicted, and their differences follow, zigzag-coded.
//! Predictions are 0 at the start of a chunk. A chunk that starts inside a call repeats its site and times first.

mod class;
#[cfg(feature = "std")]
mod class_by_name;
mod codec;
mod counter;
#[cfg(feature = "std")]
mod definitions;
mod fields;
pub mod members;

pub use class::{Class, Form, Operation};
#[cfg(feature = "std")]
pub use codec::UsedPlaces;
pub use codec::{Context, MAX_RECORD_BYTES, count, decode};
pub use counter::{Counter, Traffic, size_class};
#[cfg(feature = "std")]
pub use definitions::{Communicator, Definitions, SharedGroups};

/// As a peer: `MPI_ANY_SOURCE`.
pub const ANY_RANK: u32 = u32::MAX;
/// As a peer or member: a process of another `MPI_COMM_WORLD`.
pub const OUTSIDE: u32 = u32::MAX - 1;
pub const ANY_TAG: i32 = -1;
/// The `id` of `MPI_COMM_WORLD`.
pub const WORLD_ID: u64 = 1;

/// The call that an event belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, zerocopy::FromZeros)]
pub struct Call {
    pub site: u32,
    pub entered: u64,
    /// Equal to `entered` until the exit.
    pub exited: u64,
}

/// The earlier call that started a nonblocking operation: for a persistent one, its `MPI_Start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Posted {
    pub site: u32,
    /// That call's entry.
    pub tick: u64,
}

/// A channel, as one of its ends sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Envelope {
    pub communicator: u32,
    pub peer: u32,
    pub tag: i32,
}

/// A message's place in its channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub enum Ordinal {
    Known(u64),
    /// It depends on an earlier receive, with a wildcard or a pending cancellation, that has not completed. An
    /// [`Event::Resolved`] with this token follows on some thread of the image, unless that falls in a gap.
    Later(u64),
    /// The message is never to be matched.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Message {
    pub envelope: Envelope,
    pub ordinal: Ordinal,
    pub bytes: u64,
}

/// Who needs whom in a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// No one leaves before all have come: barriers, the `All` forms, and making a communicator, window or file.
    AllToAll,
    RootToAll,
    AllToRoot,
    /// Each needs the members before it.
    Prefix,
    /// Each needs its neighbours in a topology: the members that name it in an [`Event::Contributed`].
    Neighbours,
    /// All take part, and the library may make any wait for any other: fences and collective file access.
    Loose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collective {
    pub communicator: u32,
    pub ordinal: u64,
    pub pattern: Pattern,
    /// `None` without a root, and for the idle members of the root's side of an intercommunicator.
    pub root: Option<u32>,
}

/// Who gets a collective's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub enum Target {
    Rank(u32),
    /// Each member of this group, but for the sender.
    Others(u32),
    /// Each member of this group that comes after the sender.
    Higher(u32),
}

impl Target {
    fn to_numbers(self) -> (u64, u32) {
        match self {
            Self::Rank(rank) => (0, rank),
            Self::Others(group) => (1, group),
            Self::Higher(group) => (2, group),
        }
    }

    fn from_numbers(which: u64, number: u32) -> Option<Self> {
        [Self::Rank(number), Self::Others(number), Self::Higher(number)].get(which as usize).copied()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Enter,
    /// The call may block on this channel. Wildcards are as given. A call lists at most [`Event::MAX_AWAITED`].
    Awaits {
        envelope: Envelope,
        is_send: bool,
    },
    /// The call may block on this nonblocking collective.
    AwaitsCollective {
        communicator: u32,
        ordinal: u64,
    },
    /// The thread arrives. Unless it `is_blocking`, an [`Event::CollectiveDone`] follows in a later call.
    Collective {
        collective: Collective,
        is_blocking: bool,
    },
    Exit,

    /// A send began at the call's entry. Unless it `is_blocking`, an [`Event::SendDone`] follows in a later call, or
    /// nothing does if its request was freed. Nor need anything follow a send that was over at once: it cannot have
    /// waited, and a library may give one handle to all such sends.
    Sent {
        message: Message,
        is_synchronous: bool,
        is_blocking: bool,
    },
    /// The call completed a nonblocking send, whose bytes are counted already.
    SendDone {
        message: Message,
        is_synchronous: bool,
        posted: Posted,
    },
    /// The call completed a receive that an earlier call `posted`, or else its own. The bytes belong to the poster.
    Received {
        message: Message,
        posted: Option<Posted>,
    },
    /// A probe found this message, which some later call receives.
    Probed {
        message: Message,
    },
    /// The ordinal of every message that was given as `Ordinal::Later(token)`.
    Resolved {
        token: u64,
        ordinal: u64,
    },
    /// A receive was cancelled. It takes no ordinal.
    ReceiveCancelled {
        posted: Posted,
    },
    /// A send was cancelled, so it never happened: the `later` sends made on its channel since then have ordinals
    /// that are one too high. Those from now on are right.
    SendCancelled {
        message: Message,
        later: u64,
        posted: Posted,
    },

    /// The call's collective moves `bytes`, never 0, to each of `to`.
    Contributed {
        to: Target,
        bytes: u64,
    },
    /// The call's collective brings this many bytes from other ranks.
    Collected {
        bytes: u64,
    },
    CollectiveDone {
        collective: Collective,
        posted: Posted,
    },

    /// Bytes go to another rank's window or, with `is_get`, come from it.
    OneSided {
        target: u32,
        bytes: u64,
        is_get: bool,
    },
    File {
        bytes: u64,
        is_write: bool,
    },

    /// A run of failed polls has gone on for a while. The [`Call`] is its latest one, and is no call to be counted.
    /// [`Event::Awaits`] may follow.
    Polling,
    /// A run of failed polls ended, with no other call between them. The [`Call`] has the last one's site, and spans
    /// from the first one's entry to the last one's exit, of which `ticks` were inside MPI. If the next call completes
    /// or probes something, the run was a wait for that. The polls are in the counts, so this is no call to be counted.
    Polled {
        polls: u64,
        ticks: u64,
        /// Whether `ticks` was scaled from some of the polls.
        is_estimated: bool,
    },
    /// From here on the thread's calls are only counted, or are recorded again. The [`Call`] has site 0, and only gives
    /// the time. In version 1, long calls are recorded in between.
    Throttled {
        is_on: bool,
    },
    /// What was counted at one site, in a stretch with no recorded call. The [`Call`] has site 0, and spans the
    /// stretch. Failed polls are in `ticks`, and not in `calls`. A site with little time is left for a later stretch.
    Counted {
        site: u32,
        calls: u64,
        ticks: u64,
    },
}

impl Event {
    pub const MAX_AWAITED: usize = 32;

    /// What it sends or receives. A contribution to a collective is this much for each of its targets.
    #[inline(always)]
    pub fn bytes(&self) -> u64 {
        match *self {
            Self::Sent { message, .. } | Self::Received { message, .. } => message.bytes,
            Self::Contributed { bytes, .. } | Self::Collected { bytes } => bytes,
            Self::OneSided { bytes, .. } | Self::File { bytes, .. } => bytes,
            _ => 0,
        }
    }
}
