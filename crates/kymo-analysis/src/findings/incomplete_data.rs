//! Whatever was dropped, damaged or missing. Each cause gives one sentence, however many processes share it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use kymo_format::fact::Notice;
use kymo_format::live::Losses;

use super::{Finding, armnn, hooks, mpi_gaps, subject};
use crate::{Analysis, Passes};
use kymo_job::TimeRange;
use kymo_job::{Ending, Process};

pub const KIND: &str = "incomplete_data";
/// Of damaged files, of binaries without names, and of unrecorded programs.
const MOST_NAMED: usize = 10;
const MOST_INCOMPLETE_SHARE: f64 = 0.001;
const LEAST_MISSED_SHARE: f64 = 0.1;
const LEAST_MISSED_S: f64 = 0.1;
/// At a low rate, so few samples are missed by chance.
const LEAST_MISSED_PERIODS: f64 = 10.0;
/// So few processes cannot burden a file system by each opening the control file.
const MOST_HARMLESS_POLLERS: usize = 64;
const UNRECORDABLE: &str = "is static or setuid, and so cannot be recorded";

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    gaps(analysis, Passes::FINDINGS)
}

pub fn gaps(analysis: &Analysis, passes: Passes) -> Vec<Finding> {
    let mut texts = Vec::from_iter(missing_processes(analysis));
    texts.extend(unrecorded_programs(analysis));
    texts.extend(first_few(analysis.job.damage_so_far().iter(), "files are damaged or missing"));
    texts.extend(without_marks(analysis));
    texts.extend(without_end(analysis));
    texts.extend(losses(analysis));
    texts.extend(notices(analysis));
    texts.extend(armnn::aborted(analysis));
    texts.extend(missed_by_sampling(analysis));
    texts.extend(super::counters::gaps(analysis));
    texts.extend(first_few(analysis.code.problems.iter(), "binaries have no names"));
    texts.extend(first_few(analysis.counted_code().problems.iter(), "gaps are in the line counts"));
    texts.extend(incomplete_stacks(analysis));
    texts.extend(hooks::from_facts(analysis));
    texts.extend(mpi_gaps::sentences(analysis, passes));
    texts.extend(super::openmp_gaps::find(analysis, passes));
    texts.extend(super::device_gaps::find(analysis, passes));
    texts.extend(super::io::uncounted_bytes(analysis));
    if passes.contains(Passes::CALLS) {
        texts.extend(hooks::from_replay(analysis));
    }
    texts.into_iter().map(|text| Finding { kind: KIND, text, gain_s: None }).collect()
}

fn first_few<'a>(sentences: impl ExactSizeIterator<Item = &'a String>, rest_are: &str) -> Vec<String> {
    let rest = sentences.len().saturating_sub(MOST_NAMED);
    sentences.take(MOST_NAMED).cloned().chain((rest > 0).then(|| format!("{rest} more {rest_are}."))).collect()
}

fn missing_processes(analysis: &Analysis) -> Option<String> {
    let job = &analysis.job;
    let seen = analysis.ranks();
    let size = job.processes.iter().filter_map(|process| process.recorded.identity.ranks).max().unwrap_or(0);
    let missing = seen.missing_of(size);
    let remedy = match &job.launcher {
        Some(launcher) => {
            format!("To reach other hosts, put kymo after the launcher: `{launcher} ... kymo run PROGRAM`.")
        }
        None => "Start every rank under kymo: `mpirun ... kymo run PROGRAM`.".to_owned(),
    };
    match &job.launcher {
        _ if missing.count() > 0 => {
            Some(format!("The job has {size} ranks, and there is no record of {missing}. {remedy}"))
        }
        Some(launcher) if seen.count() == 0 => {
            Some(format!("{launcher} was recorded, but none of its ranks. {remedy}"))
        }
        _ if job.processes.is_empty() => Some(format!(
            "Nothing was recorded: the program has not started, was killed as it loaded, or {UNRECORDABLE}."
        )),
        _ => None,
    }
}

fn unrecorded_programs(analysis: &Analysis) -> Vec<String> {
    let sentence =
        |path| format!("{path} was started and left no record: it was killed as it loaded, or {UNRECORDABLE}.");
    let sentences: BTreeSet<String> = analysis.job.unrecorded_programs.iter().map(sentence).collect();
    first_few(sentences.iter(), "programs left no record")
}

fn without_marks(analysis: &Analysis) -> Option<String> {
    let [from, to] = analysis.job.selection.between.as_ref()?;
    let lacks_them =
        |process: &&Process| analysis.job.selection.has_rank_of(process) && process.between(from, to).is_none();
    let processes: Vec<&Process> = analysis.job.processes.iter().filter(lacks_them).collect();
    (!processes.is_empty())
        .then(|| format!("Left out, for lack of a mark '{from}' and then a mark '{to}': {}.", subject::of(&processes)))
}

fn without_end(analysis: &Analysis) -> Vec<String> {
    let sentence = |ending, words: fn(String) -> String| {
        let processes: Vec<&Process> = analysis.job.selected().filter(|process| process.ending == ending).collect();
        (!processes.is_empty()).then(|| words(subject::of(&processes)))
    };
    let unseen = sentence(Ending::Unseen, |who| {
        format!("No end was seen for {who}, as after a kill of the whole job: the figures run to the last record.")
    });
    let running = sentence(Ending::Running, |who| format!("Still running: {who}. The figures are those so far."));
    unseen.into_iter().chain(running).collect()
}

fn system_error(number: u64) -> String {
    io::Error::from_raw_os_error(number as i32).to_string()
}

fn losses(analysis: &Analysis) -> Vec<String> {
    let count = |process: &Process| {
        let Losses { samples, events, facts, .. } = process.recorded.losses;
        u128::from(samples) + u128::from(events) + u128::from(facts)
    };
    let mut by_cause: BTreeMap<u64, Vec<&Process>> = BTreeMap::new();
    for process in analysis.job.selected().filter(|process| count(process) > 0) {
        by_cause.entry(process.recorded.losses.cause).or_default().push(process);
    }
    let sentence = |(cause, processes): (u64, Vec<&Process>)| {
        let why = match cause & !Losses::MAY_BE_MORE {
            0 => String::new(),
            Losses::OVER_MAX_SIZE => ": the recording reached --max-size. Raise that, or lower --rate".to_owned(),
            number => format!(": {}. Record to another place with -o", system_error(number)),
        };
        let records: u128 = processes.iter().copied().map(count).sum();
        let at_least = if cause & Losses::MAY_BE_MORE == 0 { "" } else { "At least " };
        format!("{at_least}{records} records of {} were dropped{why}.", subject::of(&processes))
    };
    by_cause.into_iter().map(sentence).collect()
}

fn notices(analysis: &Analysis) -> Vec<String> {
    let mut by_notice: BTreeMap<(u32, u32), Vec<&Process>> = BTreeMap::new();
    let is_harmless = |notice: &&Notice| match notice.kind {
        Notice::RELAY_REFUSED => analysis.job.processes.len() <= MOST_HARMLESS_POLLERS,
        kind => kind == Notice::PERF_REFUSED,
    };
    for process in analysis.job.selected() {
        for notice in process.recorded.notices.iter().filter(|notice| !is_harmless(notice)) {
            by_notice.entry((notice.kind, notice.errno)).or_default().push(process);
        }
    }
    let sentence = |((kind, errno), processes): ((u32, u32), Vec<&Process>)| {
        let who = subject::of(&processes);
        let why = if errno == 0 { String::new() } else { format!(": {}", system_error(errno.into())) };
        let unmapped = "Records were written each second instead, so a kill loses the last second.";
        match kind {
            Notice::MAPPING_REFUSED => format!("The file system refused a shared mapping to {who}{why}. {unmapped}"),
            Notice::MAPPING_SLOW => format!("The file system was slow to reserve space for {who}{why}. {unmapped}"),
            Notice::MAPPING_LOST => format!(
                "The live file of {who} was cut, overwritten or lost during the run, so some records are missing and \
                 counts may be too low. {unmapped}"
            ),
            Notice::HELPER_REFUSED => format!(
                "The system refused {who} a thread for kymo, so there are no counters or sleeping stacks, and \
                 `kymo ctl` had no effect."
            ),
            Notice::TIMER_REFUSED => format!("Some threads of {who} got no timer, and were not sampled{why}."),
            Notice::MARKS_MISSED => format!("Some marks from `kymo ctl` never reached {who}, which was suspended."),
            Notice::RELAY_REFUSED => {
                format!("/dev/shm was of no use to {who}{why}. Each opened the control file twice a second.")
            }
            Notice::TOO_MANY_COUNTERS => format!("Only the first 1000 counters of {who} were kept; make fewer."),
            Notice::SIGNAL_HELD => {
                format!("Sampling stopped in {who} while the program kept a SIGSTKFLT of its own blocked.")
            }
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
            Notice::HEAP_OWN_MALLOC..=Notice::HEAP_NO_MEMORY => super::heap::notice(kind, &who),
            _ => super::openmp_gaps::of_notice(kind, &who).or_else(|| armnn::explain(kind, &who, &why)).unwrap_or_else(
                || format!("A problem of kind {kind} arose in {who}{why}. A newer kymo can explain it."),
            ),
        }
    };
    by_notice.into_iter().map(sentence).collect()
}

fn missed_by_sampling(analysis: &Analysis) -> Option<String> {
    let missed = |process: &Process| {
        let period_s = analysis.job.period_s(process).filter(|_| process.recorded.losses.samples == 0)?;
        (!analysis.job.is_partly_sampled(process)).then_some(())?;
        let user_s = process.cpu.user_s - process.startup.user_s;
        // The most that a pause can explain, since nothing tells how busy the threads were during it.
        let paused_s = process.paused_s(TimeRange::ALL) * process.threads().len() as f64;
        let missed_s = user_s - paused_s - process.recorded.samples.totals().sampled_s();
        let least_s = LEAST_MISSED_S.max(user_s * LEAST_MISSED_SHARE).max(period_s * LEAST_MISSED_PERIODS);
        (missed_s > least_s && process.recorded.damage.is_empty()).then_some((missed_s, user_s))
    };
    let processes: Vec<&Process> = analysis.job.selected().filter(|process| missed(process).is_some()).collect();
    let (missed_s, user_s) = processes.iter().copied().filter_map(missed).reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    Some(format!(
        "Sampling missed {missed_s:.2} s of the {user_s:.2} s of user CPU time in {}: the program may block \
         signals by a system call, or start threads without pthread_create. On a busy machine, it may also be \
         system time that the kernel took for user time.",
        subject::of(&processes)
    ))
}

fn incomplete_stacks(analysis: &Analysis) -> Option<String> {
    let totals = analysis.job.selected().map(|process| process.selected_samples().totals());
    let (incomplete, all) = totals.fold((0, 0), |sum, it| (sum.0 + it.incomplete_stacks, sum.1 + it.samples));
    (incomplete as f64 > all as f64 * MOST_INCOMPLETE_SHARE).then(|| {
        format!(
            "{incomplete} of {all} stacks did not reach their root, and start at [incomplete]: self times hold, \
             and their callers' totals are too low."
        )
    })
}
