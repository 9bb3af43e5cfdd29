//! How finely a table keeps ranks and threads apart.

use kymo_format::read::{Rank, ThreadNumber};

use crate::job::Process;

/// What to keep apart, of what a table would sum over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum By {
    #[default]
    Job,
    Rank,
    Thread,
}

/// Where something happened, as finely as [`By`] asks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    /// Only where there are several.
    pub job: Option<u32>,
    pub rank: Option<Rank>,
    pub pid: u32,
    pub thread: ThreadNumber,
}

impl By {
    pub fn place(self, process: &Process, thread: ThreadNumber) -> Place {
        match self {
            Self::Job => Place::default(),
            Self::Rank => Place { job: process.shown_job, rank: process.rank, ..Place::default() },
            Self::Thread => Place { job: process.shown_job, rank: process.rank, pid: process.pid, thread },
        }
    }

    /// For rows that name ranks in their own columns, and so are kept apart by job whatever was asked.
    pub fn place_in_job(self, process: &Process, thread: ThreadNumber) -> Place {
        Place { job: process.shown_job, ..self.place(process, thread) }
    }
}
