//! The graph's nodes and edges.

use kymo_format::mpi::Pattern;
use kymo_job::Time;
use kymo_job::mpi::{Call, SiteId};
use serde::{Deserialize, Serialize};

use super::keys::Key;
use super::threads::ThreadIndex;
use crate::openmp::SyncKind;

/// One call of MPI, or one of a thread's forks, barriers and joins, which have no site. A thread's calls never overlap,
/// so the time of entry identifies each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallId {
    pub entered: Time,
    pub thread: ThreadIndex,
    pub site: SiteId,
}

/// Whether the receive that belongs to a send is sure to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receiver {
    FullyRecorded,
    /// Some of its calls are missing: it was paused, throttled, killed or damaged.
    HasGaps,
    /// It was not recorded, or the message has no identity.
    Unknown,
}

/// Something that a call completed, and that needs another thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// Depends on the call that began the send.
    Receive { tag: i32, bytes: u64 },
    /// Like a receive, but it leaves the message to be received.
    Probe { tag: i32, bytes: u64 },
    /// Depends on the call that posted the receive, unless MPI buffered the message.
    Send { tag: i32, bytes: u64, receiver: Receiver },
    /// Depends on the members that its pattern names, and the partner is the last of those to arrive. The others have
    /// the same `instance`. An edge for each would make the graph grow with the square of the ranks.
    Collective { instance: Key, communicator: u32, pattern: Pattern, is_root: bool, has_root: bool },
    /// Begins a nonblocking collective, which others may wait for. It depends on nobody.
    Start { instance: Key },
    /// An OpenMP fork, barrier or join. `region` is the process's own id for the parallel region.
    Team { kind: SyncKind, region: u32 },
    /// The calls of one site in a stretch that was only counted, whose partners are unknown.
    Counted { site: SiteId, calls: f32, time_ns: f32, may_wait: bool },
    /// A collective on a communicator whose members are unknown.
    Unknown,
}

/// An edge.
#[derive(Clone, Copy, Debug)]
pub struct Dependency {
    pub operation: Operation,
    /// Its thread is [`ThreadIndex::NONE`] while there is no partner. An `Option` would take a quarter more memory.
    partner: CallId,
}

impl Dependency {
    pub(super) const UNKNOWN: Self = Self {
        operation: Operation::Unknown,
        partner: CallId { entered: 0, thread: ThreadIndex::NONE, site: SiteId::UNKNOWN },
    };

    #[inline(always)]
    pub(super) fn set_partner(&mut self, partner: CallId) {
        self.partner = partner;
    }

    /// `None` if it needed nobody, if the partner was not recorded, or if the partner was read too late.
    #[inline(always)]
    pub fn partner(&self) -> Option<CallId> {
        Some(self.partner).filter(|partner| partner.thread != ThreadIndex::NONE)
    }

    #[inline(always)]
    pub(super) fn wait_kind(&self) -> WaitKind {
        match self.operation {
            Operation::Send { .. } => WaitKind::LateReceiver,
            Operation::Receive { .. } | Operation::Probe { .. } => WaitKind::LateSender,
            Operation::Team { .. } => WaitKind::Team,
            _ => WaitKind::Collective,
        }
    }
}

/// Where two partners are equally late, the greater kind names the wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum WaitKind {
    LateReceiver,
    LateSender,
    Collective,
    /// Both ends had begun the message, and it stalled until the other called MPI again.
    NoProgress,
    Team,
}

impl WaitKind {
    /// Each is at the index that is its number.
    pub const IN_MPI: [Self; 4] = [Self::LateReceiver, Self::LateSender, Self::Collective, Self::NoProgress];

    pub fn name(self) -> &'static str {
        match self {
            Self::LateReceiver => "late_receiver",
            Self::LateSender => "late_sender",
            Self::Collective => "collective",
            Self::NoProgress => "no_progress",
            Self::Team => "team",
        }
    }
}

/// A call waited from its entry until the last of its partners came.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub kind: WaitKind,
    pub late: ThreadIndex,
    /// When `late` came, or the call's return if that is earlier: polls may wait for what comes just after them.
    pub until: Time,
}

/// A call that can depend on others.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub call: &'a Call,
    /// Its place among the round's calls of its thread.
    pub index: usize,
    /// A run of failed polls has the dependencies of the call that ended it.
    pub dependencies: &'a [Dependency],
    pub wait: Option<Wait>,
    /// Whether some partner went unrecorded, so that it may have waited longer.
    pub lacks_partner: bool,
}
