//! Which process an image is of.

use kymo_format::fact::Start;
use kymo_format::read::{ImageFiles, Rank};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Identity {
    pub host: String,
    pub pid: u32,
    pub parent_pid: u32,
    pub birth: u64,
    pub forked: bool,
    pub rank: Option<Rank>,
    pub ranks: Option<u32>,
    pub arguments: Vec<String>,
    pub clock: String,
    pub interruption_ns: u64,
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Identity {
    pub fn from_start(start: Start) -> Self {
        let Start { pid, parent_pid, birth, forked, rank, ranks, interruption_ns, .. } = start;
        let (host, clock) = (text(start.host), text(start.clock));
        let arguments = text(start.command).split_terminator('\0').map(str::to_owned).collect();
        Self { host, pid, parent_pid, birth, forked, rank: rank.map(Rank), ranks, arguments, clock, interruption_ns }
    }

    /// Not every launcher tells the job's size.
    pub fn has_rank_of(&self, other: &Self) -> bool {
        self.rank == other.rank && self.ranks.zip(other.ranks).is_none_or(|(own, others)| own == others)
    }

    pub fn from_file_name(files: &ImageFiles, rank: Option<Rank>) -> Self {
        let (host, pid) = files.host_and_pid().unwrap_or_default();
        Self { host, pid, rank, ..Self::default() }
    }
}
