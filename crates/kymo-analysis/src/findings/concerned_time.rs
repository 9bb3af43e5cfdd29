//! How much of the run some machine code concerns, for the findings that have no gain.

use std::collections::BTreeMap;

use kymo_job::{Process, Ranks};
use kymo_profile::machine_code::InstructionId;

use crate::Analysis;
use crate::code_suspects::least_s;
use crate::finding::ranks_of;

pub struct ConcernedTime<'a> {
    /// The time of each process's thread that has the most, as a mean over the ranks.
    pub wall_s: f64,
    pub processes: Vec<&'a Process>,
}

/// One thread's CPU time in user code.
#[derive(Clone, Copy, Default)]
pub struct ThreadTime {
    pub concerned_s: f64,
    pub all_s: f64,
}

/// For each of a process's threads, the time that is due to the instructions that `is_concerned` picks.
pub fn by_thread(
    analysis: &Analysis,
    process: &Process,
    is_concerned: impl Fn(InstructionId) -> bool,
) -> Vec<ThreadTime> {
    let (code, mut threads) = (analysis.hot_code(), BTreeMap::<_, ThreadTime>::new());
    for samples in analysis.profile.raw_samples(process).filter(|samples| samples.user_ns > 0) {
        let (time, seconds) = (threads.entry(samples.thread).or_default(), samples.user_ns as f64 / 1e9);
        time.all_s += seconds;
        time.concerned_s += if code.cause(&samples).is_some_and(&is_concerned) { seconds } else { 0.0 };
    }
    threads.into_values().collect()
}

impl<'a> ConcernedTime<'a> {
    /// `None` if it is too little for a finding.
    pub fn of(analysis: &'a Analysis, is_concerned: impl Fn(&Process, InstructionId) -> bool) -> Option<Self> {
        Self::of_processes(analysis, |process| {
            let threads = by_thread(analysis, process, |cause| is_concerned(process, cause));
            threads.iter().map(|time| time.concerned_s).fold(0.0, f64::max)
        })
    }

    /// The same, from each process's wall time.
    pub fn of_processes(analysis: &'a Analysis, mut wall_s: impl FnMut(&Process) -> f64) -> Option<Self> {
        let times = analysis.job.selected().map(|process| (process, wall_s(process)));
        let (processes, seconds): (Vec<_>, Vec<f64>) = times.filter(|&(_, seconds)| seconds > 0.0).unzip();
        // Processes that have no rank may have run side by side too.
        let wall_s =
            (seconds.iter().sum::<f64>() / analysis.job.concurrent_ranks()).min(analysis.job.selected_wall_s());
        (wall_s >= least_s(&analysis.job)).then_some(Self { wall_s, processes })
    }

    pub fn ranks(&self) -> Ranks {
        ranks_of(self.processes.iter().copied())
    }
}
