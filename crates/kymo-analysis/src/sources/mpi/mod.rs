//! MPI: what its analysis lacks, what recording it cost, and its calls as spans.

mod spans;

use kymo_format::fact::Notice;
use kymo_format::settings::Settings;
use kymo_job::{Process, ThreadNumber};

use crate::finding::Gap;
use crate::source::{Burden, LOWER_BUDGET, Source};
use crate::spans::{Edges, Labels, Records};
use crate::{Analysis, Passes};

/// Less would print as 0.000.
const LEAST_UNMATCHED_S: f64 = 0.0005;
const NEGLIGIBLE_SHARE: f64 = 0.001;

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

    fn events(&self, analysis: &Analysis, process: &Process) -> u64 {
        let sites = analysis.mpi_totals().of(process).threads.values().flat_map(|thread| thread.calls.values());
        sites.map(|totals| totals.calls).fold(0, u64::saturating_add)
    }

    fn burden(&self, settings: &Settings) -> Option<Burden> {
        Some(Burden {
            events: "MPI calls",
            distortion: "Short calls, and the waits for ranks that make them, look longer than they are.",
            advice: if settings.budget_ppm > Settings::default().budget_ppm {
                LOWER_BUDGET
            } else {
                "`kymo ctl stop` ends the cost once you have seen enough; --budget 0 lowers it a little."
            },
        })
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
    let is_thinned = processes.clone().any(|process| process.recorded.has_notice(Notice::MPI_THINNED));
    let effect = match (is_thinned, processes.clone().all(|process| process.is_whole())) {
        (true, true) => "their calls and bytes are exact, and their times and waits are estimates",
        (true, false) => "their share in this range, and their waits, are estimates",
        (false, true) => "their calls, bytes and time are exact, and their waits unknown",
        (false, false) => "they have no place in time, and are left out of this range",
    };
    let gap = Gap::of(processes, |who| format!("{calls} MPI calls of {who} were only counted: {effect}."))?;
    Some(gap.advise("`--budget off` and a larger --max-size record them all."))
}

fn unmatched(analysis: &Analysis) -> Option<Gap> {
    let (mut processes, mut all_s, mut any_unknown) = (Vec::<&Process>::new(), 0.0, false);
    for (process, thread, site, totals) in analysis.mpi_totals().calls(&analysis.job) {
        let waiting = analysis.blame().waiting(analysis.mpi_sites(), process, thread, site, totals);
        let unmatched_s = waiting.recorded_unmatched_s;
        if unmatched_s > 1e-9 {
            (all_s, any_unknown) = (all_s + unmatched_s, any_unknown || waiting.wait_s.is_none());
            processes.push(process);
        }
    }
    processes.dedup_by_key(|process| process.index);
    // The edges of windows always leave a few calls without a partner, and a warning tells of the windows already.
    let is_thinned = analysis.job.processes.iter().any(|process| process.recorded.has_notice(Notice::MPI_THINNED));
    let wall_s: f64 = processes.iter().map(|process| process.end_s - process.start_s).sum();
    if is_thinned && all_s < wall_s * NEGLIGIBLE_SHARE {
        return None;
    }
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
