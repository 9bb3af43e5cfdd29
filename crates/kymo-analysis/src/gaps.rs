//! Whatever was dropped, damaged or missing. Each cause gives one gap, however many processes share it.
//!
//! Here are the gaps of the recording as a whole. Each source adds its own.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use kymo_format::fact::Notice;
use kymo_format::live::Losses;
use kymo_job::{Ending, Job, Process};

use crate::finding::{Finding, Gap, first_few, ranks_of};
use crate::{Analysis, Passes, sources};

/// Up to this many processes can each poll the control file without burdening the file system.
const MOST_HARMLESS_POLLERS: usize = 64;
const UNRECORDABLE: &str = "is static or setuid, and so cannot be recorded";

impl Analysis {
    /// What every output must say beside its figures. Some gaps take a pass over the records to find, and bear only on
    /// that pass's figures, so an output names the `passes` that it rests on.
    pub fn gaps(&self, passes: Passes) -> Vec<Finding> {
        self.run(passes);
        let job = &self.job;
        let mut gaps = Vec::from_iter(missing_processes(job));
        gaps.extend(unrecorded_programs(job));
        gaps.extend(first_few(&job.damage_so_far(), "files are damaged or missing"));
        gaps.extend(without_marks(job).into_iter().chain(without_end(job)).chain(losses(job)).chain(notices(job)));
        gaps.extend(first_few(&self.code.problems, "binaries have no names"));
        gaps.extend(sources::ALL.iter().flat_map(|source| source.gaps(self, passes)));
        gaps.into_iter().map(Finding::from).collect()
    }
}

fn missing_processes(job: &Job) -> Option<Gap> {
    let seen = ranks_of(&job.processes);
    let size = job.processes.iter().filter_map(|process| process.recorded.identity.ranks).max().unwrap_or(0);
    let missing = seen.missing_of(size);
    let advice = match &job.launcher {
        Some(launcher) => {
            format!("To reach other hosts, put kymo after the launcher: `{launcher} ... kymo run PROGRAM`.")
        }
        None => "Start every rank under kymo: `mpirun ... kymo run PROGRAM`.".to_owned(),
    };
    Some(match &job.launcher {
        _ if missing.count() > 0 => Gap::new(format!("The job has {size} ranks, and there is no record of {missing}."))
            .advise(advice)
            .in_ranks(missing),
        Some(launcher) if seen.count() == 0 => {
            Gap::new(format!("{launcher} was recorded, but none of its ranks.")).advise(advice)
        }
        _ if job.processes.is_empty() => Gap::new(format!(
            "Nothing was recorded: the program has not started, was killed as it loaded, or {UNRECORDABLE}."
        )),
        _ => return None,
    })
}

fn unrecorded_programs(job: &Job) -> Vec<Gap> {
    let sentence =
        |path| format!("{path} was started and left no record: it was killed as it loaded, or {UNRECORDABLE}.");
    first_few(&BTreeSet::from_iter(job.unrecorded_programs.iter().map(sentence)), "programs left no record")
}

fn without_marks(job: &Job) -> Option<Gap> {
    let [from, to] = job.selection.between.as_ref()?;
    let lacks_them = |process: &&Process| job.selection.has_rank_of(process) && process.between(from, to).is_none();
    Gap::of(job.processes.iter().filter(lacks_them), |who| {
        format!("Left out, for lack of a mark '{from}' and then a mark '{to}': {who}.")
    })
}

fn without_end(job: &Job) -> impl Iterator<Item = Gap> {
    let with = |ending| job.selected().filter(move |process| process.ending == ending);
    let unseen = Gap::of(with(Ending::Unseen), |who| {
        format!("No end was seen for {who}, as after a kill of the whole job: the figures run to the last record.")
    });
    let running = Gap::of(with(Ending::Running), |who| format!("Still running: {who}. The figures are those so far."));
    unseen.into_iter().chain(running)
}

fn system_error(number: u64) -> String {
    io::Error::from_raw_os_error(number as i32).to_string()
}

fn losses(job: &Job) -> impl Iterator<Item = Gap> {
    let count = |process: &Process| {
        let Losses { samples, events, facts, .. } = process.recorded.losses;
        u128::from(samples) + u128::from(events) + u128::from(facts)
    };
    let mut by_cause: BTreeMap<u64, Vec<&Process>> = BTreeMap::new();
    for process in job.selected().filter(|process| count(process) > 0) {
        by_cause.entry(process.recorded.losses.cause).or_default().push(process);
    }
    by_cause.into_iter().filter_map(move |(cause, processes)| {
        let records: u128 = processes.iter().copied().map(count).sum();
        let at_least = if cause & Losses::MAY_BE_MORE == 0 { "" } else { "At least " };
        Gap::of(processes, |who| {
            let dropped = |why: &str| Gap::new(format!("{at_least}{records} records of {who} were dropped{why}."));
            match cause & !Losses::MAY_BE_MORE {
                0 => dropped(""),
                Losses::OVER_MAX_SIZE => dropped(": --max-size had no room for them").advise("Raise that."),
                number => dropped(&format!(": {}", system_error(number))).advise("Record to another place with -o."),
            }
        })
    })
}

fn notices(job: &Job) -> impl Iterator<Item = Gap> {
    let mut by_notice: BTreeMap<(u32, u32), Vec<&Process>> = BTreeMap::new();
    let is_harmless = |notice: &&Notice| match notice.kind {
        Notice::RELAY_REFUSED => job.processes.len() <= MOST_HARMLESS_POLLERS,
        // Their sources tell of these, where they matter.
        Notice::PERF_REFUSED | Notice::MPI_THINNED | Notice::KERNEL_TOO_OLD | Notice::KERNEL_UNSAFE => true,
        _ => false,
    };
    for process in job.selected() {
        for notice in process.recorded.notices.iter().filter(|notice| !is_harmless(notice)) {
            by_notice.entry((notice.kind, notice.errno)).or_default().push(process);
        }
    }
    by_notice
        .into_iter()
        .filter_map(|((kind, errno), processes)| Gap::of(processes, |who| explain(Notice { kind, errno }, who)))
}

fn explain(notice: Notice, who: &str) -> Gap {
    let why = if notice.errno == 0 { String::new() } else { format!(": {}", system_error(notice.errno.into())) };
    if let Some(gap) = sources::ALL.iter().find_map(|source| source.explain(notice, who, &why)) {
        return gap;
    }
    let unmapped = "Records were written each second instead, so a kill loses the last second.";
    Gap::new(match notice.kind {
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
        Notice::MARKS_MISSED => format!("Some marks from `kymo ctl` never reached {who}, which was suspended."),
        Notice::RELAY_REFUSED => {
            format!("/dev/shm was of no use to {who}{why}. Each opened the control file twice a second.")
        }
        kind => format!("A problem of kind {kind} arose in {who}{why}. A newer kymo can explain it."),
    })
}
