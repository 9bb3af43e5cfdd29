//! MPI: what its analysis lacks, what recording it cost, and its calls as spans.

mod spans;

use kymo_format::fact::Notice;
use kymo_job::{Process, ThreadNumber};

use crate::finding::Gap;
use crate::source::{Cost, Source, Threads};
use crate::spans::{Edges, Labels, Records};
use crate::{Analysis, Passes};

/// Less would print as 0.000.
const LEAST_UNMATCHED_S: f64 = 0.0005;

type Finder = fn(&Analysis) -> Option<Gap>;

pub struct Mpi;

impl Source for Mpi {
    fn explain(&self, notice: Notice, who: &str, _: &str) -> Option<Gap> {
        Some(Gap::new(match notice.kind {
            Notice::MPI_UNKNOWN_ABI => {
                format!("The MPI library of {who} is of no family that kymo knows, so its calls were only timed.")
            }
            Notice::MPI_UNKNOWN_COMMUNICATOR => {
                format!("Calls of {who} on a communicator whose making kymo could not follow were only timed.")
            }
            Notice::MPI_UNORDERED => format!("Some messages of {who} cannot be matched, since their order is unknown."),
            Notice::MPI_IN_CALLBACK => {
                format!("Callbacks of {who} communicated inside other MPI calls, so their messages are in no table.")
            }
            _ => return None,
        }))
    }

    fn gaps(&self, analysis: &Analysis, passes: Passes) -> Vec<Gap> {
        let finders: [(Passes, Finder); 4] = [
            (Passes::MPI_TOTALS, damaged),
            (Passes::MPI_TOTALS, throttled),
            (Passes::BLAME, unmatched),
            (Passes::CRITICAL_PATH, without_path),
        ];
        finders.into_iter().filter(|&(pass, _)| passes.contains(pass)).filter_map(|(_, find)| find(analysis)).collect()
    }

    fn cost(&self, analysis: &Analysis, process: &Process, threads: Threads) -> Cost {
        let wanted = analysis.mpi_totals().of(process).threads.iter().filter(|(number, _)| threads.has(**number));
        let costs = wanted.flat_map(|(_, thread)| &thread.calls).map(|(&site, totals)| {
            // The rest are failed polls, or were over the budget.
            let counted_calls = totals.calls.saturating_sub(totals.recorded_calls);
            let seconds = analysis.mpi_sites().get(site).recording_s(totals.recorded_calls, counted_calls);
            Cost { events: totals.calls, seconds }
        });
        costs.sum()
    }

    fn thread_spans<'a>(
        &self,
        analysis: &'a Analysis,
        records: &'a Records,
        thread: ThreadNumber,
        labels: &'a Labels,
    ) -> Option<Box<dyn Edges + 'a>> {
        Some(Box::new(spans::MpiCalls::of(records, thread, analysis.mpi_sites(), labels)?))
    }
}

fn damaged(analysis: &Analysis) -> Option<Gap> {
    let is_damaged = |process: &&Process| {
        let missing = if process.recorded.losses.events == 0 { process.recorded.mpi.missing_chunks } else { 0 };
        missing + analysis.mpi_totals().of(process).unreadable_chunks > 0
    };
    Gap::of(analysis.job.selected().filter(is_damaged), |who| {
        format!("Some MPI calls of {who} are lost to damage, so its counts are too low.")
    })
}

fn throttled(analysis: &Analysis) -> Option<Gap> {
    let counted = |process: &Process| u128::from(analysis.mpi_totals().of(process).counted_calls);
    let processes = analysis.job.selected().filter(|process| counted(process) > 0);
    let calls: u128 = processes.clone().map(counted).sum();
    let effect = match processes.clone().all(|process| process.is_whole()) {
        true => "their calls, bytes and time are exact, and their waits unknown",
        false => "they have no place in time, and are left out of this range",
    };
    let gap = Gap::of(processes, |who| format!("{calls} MPI calls of {who} were only counted: {effect}."))?;
    Some(gap.advise("`--budget off` and a larger --max-size record them all."))
}

fn unmatched(analysis: &Analysis) -> Option<Gap> {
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
    let gap = Gap::of(processes, |who| {
        format!(
            "{who} spent {all_s:.3} s in MPI calls whose partners went unrecorded. Any waiting in them is in \
             `unmatched_s`, and not in `wait_s`."
        )
    });
    gap.filter(|_| any_unknown || all_s >= LEAST_UNMATCHED_S)
}

fn without_path(analysis: &Analysis) -> Option<Gap> {
    let error = analysis.critical_path().0.as_ref().err()?;
    let gap = Gap::new(format!("The critical path needs a temporary file, and cannot write one: {error}."));
    Some(gap.advise("Set TMPDIR to a place with room."))
}
