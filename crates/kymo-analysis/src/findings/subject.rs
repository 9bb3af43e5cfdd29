//! Names any number of processes in a few words.

use crate::job::Process;
use crate::ranks::Ranks;

/// `app (rank 3)`, `app (pid 70)`, or `12 processes (ranks 0-11)`.
pub fn of(processes: &[&Process]) -> String {
    let ranks: Ranks = processes.iter().filter_map(|process| process.rank).collect();
    match (processes, ranks.count()) {
        ([], _) => "no process".to_owned(),
        ([only], 0) => format!("{} (pid {})", only.name(), only.pid),
        ([only], _) => format!("{} ({ranks})", only.name()),
        ([first, ..], 0) => format!("{} processes ({}, pid {}, among them)", processes.len(), first.name(), first.pid),
        _ => format!("{} processes ({ranks})", processes.len()),
    }
}
