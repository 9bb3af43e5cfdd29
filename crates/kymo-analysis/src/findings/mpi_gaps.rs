//! What the analysis of MPI lacks.

use super::subject;
use crate::{Analysis, Passes};
use kymo_job::Process;

/// Less would print as 0.000.
const LEAST_UNMATCHED_S: f64 = 0.0005;

pub fn sentences(analysis: &Analysis, passes: Passes) -> Vec<String> {
    let mut sentences = Vec::new();
    if passes.contains(Passes::MPI_TOTALS) {
        sentences.extend(damaged(analysis));
        sentences.extend(throttled(analysis));
    }
    if passes.contains(Passes::BLAME) {
        sentences.extend(unmatched(analysis));
    }
    sentences.extend(passes.contains(Passes::CRITICAL_PATH).then(|| analysis.critical_path().0.as_ref().err()).flatten().map(|error| {
        format!(
            "The critical path needs a temporary file, and cannot write one: {error}. Set TMPDIR to a place with room."
        )
    }));
    sentences
}

fn damaged(analysis: &Analysis) -> Option<String> {
    let is_damaged = |process: &&Process| {
        let missing = if process.recorded.losses.events == 0 { process.recorded.mpi.missing_chunks } else { 0 };
        missing + analysis.mpi_totals().of(process).unreadable_chunks > 0
    };
    let processes: Vec<&Process> = analysis.job.selected().filter(is_damaged).collect();
    let who = subject::of(&processes);
    (!processes.is_empty()).then(|| format!("Some MPI calls of {who} are lost to damage, so its counts are too low."))
}

fn throttled(analysis: &Analysis) -> Option<String> {
    let counted = |process: &Process| u128::from(analysis.mpi_totals().of(process).counted_calls);
    let processes: Vec<&Process> = analysis.job.selected().filter(|process| counted(process) > 0).collect();
    let calls: u128 = processes.iter().copied().map(counted).sum();
    let effect = match processes.iter().all(|process| process.is_whole()) {
        true => "their calls, bytes and time are exact, and their waits unknown",
        false => "they have no place in time, and are left out of this range",
    };
    (calls > 0).then(|| {
        format!(
            "{calls} MPI calls of {} were only counted: {effect}. `--budget off` and a larger --max-size record them all.",
            subject::of(&processes)
        )
    })
}

fn unmatched(analysis: &Analysis) -> Option<String> {
    let (mut processes, mut all_s, mut any_unknown) = (Vec::<&Process>::new(), 0.0, false);
    for (process, thread, site, totals) in analysis.mpi_totals().calls(&analysis.job) {
        let waiting = analysis.blame().waiting(analysis.mpi_sites(), process, thread, site, totals);
        let unmatched_s = waiting.unmatched_s - process.recorded.timeline.duration_s(totals.counted_ticks);
        if unmatched_s > 1e-9 {
            (all_s, any_unknown) = (all_s + unmatched_s, any_unknown || waiting.wait_s.is_none());
            processes.push(process);
        }
    }
    processes.dedup_by_key(|process| process.index);
    (any_unknown || all_s >= LEAST_UNMATCHED_S).then(|| {
        format!(
            "{} spent {all_s:.3} s in MPI calls whose partners went unrecorded. Any waiting in them is in `unmatched_s`, \
             and not in `wait_s`.",
            subject::of(&processes)
        )
    })
}
