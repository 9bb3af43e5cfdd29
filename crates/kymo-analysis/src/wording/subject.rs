//! Names any number of processes in a few words.

use std::collections::BTreeMap;

use kymo_job::{Process, Rank, Ranks, in_job};

const MOST_JOBS_NAMED: usize = 3;

/// `app (rank 3)`, `app (pid 70)`, or `12 processes (ranks 0-11)`.
pub fn of(processes: &[&Process]) -> String {
    match (processes, ranks(processes.iter().copied())) {
        ([], _) => "no process".to_owned(),
        ([only], None) => format!("{} (pid {})", only.name(), only.pid),
        ([only], Some(ranks)) => format!("{} ({ranks})", only.name()),
        ([first, ..], None) => {
            format!("{} processes ({}, pid {}, among them)", processes.len(), first.name(), first.pid)
        }
        (_, Some(ranks)) => format!("{} processes ({ranks})", processes.len()),
    }
}

/// `ranks 0-11`, or `rank 0 of job 0 and ranks 0-1 of job 1`. `None` if none has a rank.
pub fn ranks<'a>(processes: impl Iterator<Item = &'a Process>) -> Option<String> {
    let mut by_job: BTreeMap<Option<u32>, Vec<Rank>> = BTreeMap::new();
    for (job, rank) in processes.filter_map(|process| Some((process.shown_job, process.rank?))) {
        by_job.entry(job).or_default().push(rank);
    }
    let rest = by_job.len().saturating_sub(MOST_JOBS_NAMED);
    let named = by_job.into_iter().take(MOST_JOBS_NAMED).map(|(job, ranks)| in_job(Ranks::from_iter(ranks), job));
    let more = (rest > 0).then(|| format!("ranks of {rest} more job{}", if rest == 1 { "" } else { "s" }));
    let parts: Vec<_> = named.chain(more).collect();
    (!parts.is_empty()).then(|| parts.join(" and "))
}
