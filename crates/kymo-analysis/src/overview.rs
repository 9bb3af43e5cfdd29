//! The figures of the summary.

use std::collections::{BTreeMap, BTreeSet};

use kymo_format::fact::Notice;
use kymo_format::settings::Flag;
use kymo_job::{Ending, Metric, Process, Rank, SummedThreads};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{Analysis, By, sources};

/// A binary with less of the sampled time is not worth a note.
const NOTABLE_SHARE: f64 = 0.1;

/// Seconds or events, one for each of [`Overview::ranks`].
pub type RankSeconds = Vec<f64>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overview {
    /// The command that used the most CPU time.
    pub command: Option<String>,
    /// Ascending within each job. `None` stands for the processes that have no rank.
    pub ranks: Vec<Option<Rank>>,
    /// The job of each entry of `ranks`, if the experiment has several jobs.
    pub jobs: Vec<Option<u32>>,
    pub processes: usize,
    /// The most working threads in a process.
    pub threads: usize,
    /// Of all the processes.
    pub summed_threads: SummedThreads,
    pub wall_s: f64,
    /// The worst end among the processes that were launched.
    pub ending: Option<Ending>,
    /// What `hottest` and `others` measure.
    pub metric: Metric,
    /// Self time, the function with the most on any one rank first.
    pub hottest: Vec<(String, RankSeconds)>,
    /// All the other functions.
    pub others: RankSeconds,
    /// Binaries with much of the time and no line table, hottest first.
    pub without_lines: Vec<String>,
    pub is_sampling_off: bool,
    pub is_perf_refused: bool,
    pub paused: Option<Paused>,
    pub samples: u64,
    /// Hooks of instrumented code that ran, whether recorded or only counted.
    pub events: u64,
    pub cpu_s: f64,
    pub overhead_s: f64,
}

impl Overview {
    /// Keeps the `count` hottest functions, and adds the time of the rest to `others`.
    pub fn keep_hottest(&mut self, count: usize) {
        for (_, seconds) in self.hottest.drain(count.min(self.hottest.len())..) {
            self.others.iter_mut().zip(seconds).for_each(|(sum, seconds)| *sum += seconds);
        }
    }

    /// Whether every list has a figure for each rank.
    pub(crate) fn is_square(&self) -> bool {
        let mut lists = self.hottest.iter().map(|(_, seconds)| seconds).chain([&self.others]);
        self.jobs.len() == self.ranks.len() && lists.all(|seconds| seconds.len() == self.ranks.len())
    }
}

/// Describes the process in which recording was off for the longest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paused {
    pub paused_s: f64,
    pub wall_s: f64,
    /// Whether recording was ended for good.
    pub is_stopped: bool,
    /// Whether every process was paused from its start to its end.
    pub is_never_resumed: bool,
}

impl Analysis {
    pub fn overview(&self, most_functions: usize) -> Overview {
        let mut overview = Overview { metric: self.metric().clone(), ..Overview::default() };
        let mut columns: BTreeSet<(Option<u32>, Option<Rank>)> = BTreeSet::new();
        let mut pids = Vec::new();
        let (mut first_s, mut last_s) = (f64::INFINITY, 0.0_f64);
        for process in self.job.selected() {
            let (from_s, to_s) = process.range.clip(process.start_s, process.end_s).unwrap_or_default();
            let (cpu, totals) = (process.cpu_between(from_s, to_s), process.selected_samples().totals());
            (first_s, last_s) = (first_s.min(from_s), last_s.max(to_s));
            columns.insert((process.shown_job, process.rank));
            pids.push((&process.recorded.identity.host, process.pid, process.recorded.identity.birth));
            overview.threads = overview.threads.max(self.profile.active_threads(process));
            let summed = process.summed_threads();
            overview.summed_threads.count = overview.summed_threads.count.saturating_add(summed.count);
            overview.summed_threads.cpu_s += summed.cpu_s;
            overview.ending = overview.ending.max(Some(process.ending).filter(|_| process.is_top));
            overview.is_perf_refused |= process.recorded.notices.iter().any(|it| it.kind == Notice::PERF_REFUSED);
            overview.samples += totals.samples;
            overview.cpu_s += cpu.total_s();
            overview.events = overview.events.saturating_add(sources::events(self, process));
            overview.overhead_s += self.overhead(process, None).total_s();
        }
        pids.sort_unstable();
        pids.dedup();
        overview.processes = pids.len();
        overview.wall_s = (last_s - first_s).max(0.0);
        (overview.jobs, overview.ranks) = columns.into_iter().unzip();
        overview.is_sampling_off = self.job.launch_settings.iter().any(|it| it.rate_hz == 0);
        overview.is_sampling_off &= overview.samples == 0;
        if let Some(busiest) = self.job.selected().max_by(|a, b| a.cpu.total_s().total_cmp(&b.cpu.total_s())) {
            overview.command = busiest.command();
        }
        overview.paused = self.paused();
        self.add_functions(&mut overview, most_functions);
        overview
    }

    fn paused(&self) -> Option<Paused> {
        let times = self.job.selected().map(|process| (process, process.paused_s(process.range)));
        let (process, paused_s) = times.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|&(_, paused_s)| paused_s > 0.0)?;
        let (from_s, to_s) = process.range.clip(process.start_s, process.end_s)?;
        let is_never_resumed = |process: &Process| {
            let settings = self.job.settings(process);
            settings.is_some_and(|settings| settings.has(Flag::START_PAUSED) || settings.window[0] > 0)
                && matches!(&process.recorded.pauses.spans[..], [only] if only.end == u64::MAX)
                && process.recorded.samples.totals().samples == 0
                && process.recorded.calls.is_empty()
        };
        let is_stopped = process.recorded.pauses.is_stopped;
        Some(Paused {
            paused_s,
            wall_s: to_s - from_s,
            is_stopped,
            is_never_resumed: self.job.selected().all(is_never_resumed),
        })
    }

    fn add_functions(&self, overview: &mut Overview, most: usize) {
        // Sparse, since ten thousand ranks times every function is too much to hold.
        let mut functions: FxHashMap<&str, BTreeMap<usize, f64>> = FxHashMap::default();
        let mut modules: BTreeMap<&str, f64> = BTreeMap::new();
        let (mut sampled_s, mpi_calls) = (0.0, self.mpi_call_names());
        let columns = Vec::from_iter(overview.jobs.iter().copied().zip(overview.ranks.iter().copied()));
        for (place, stacks) in self.profile.by_place(&self.job, By::Rank) {
            let Ok(column) = columns.binary_search(&(place.job, place.rank)) else { continue };
            for (leaf, amount) in stacks.leaves().filter(|(_, amount)| amount.value > 0) {
                let (function, seconds) = (self.code.function(leaf.function), self.metric().figure(amount.value));
                *functions.entry(&function.name).or_default().entry(column).or_default() += seconds;
                sampled_s += seconds;
                // Missing line tables in the MPI library are not worth a note.
                if let Some(module) = function.module.as_deref().filter(|_| !mpi_calls.contains(&*function.name)) {
                    *modules.entry(module).or_default() += seconds;
                }
            }
        }

        let peak =
            |seconds: &BTreeMap<usize, f64>| (seconds.values().copied().fold(0.0, f64::max) * 1e9).round() as u64;
        let mut functions = Vec::from_iter(functions);
        functions.sort_by_cached_key(|(name, seconds)| (std::cmp::Reverse(peak(seconds)), *name));
        let dense = |functions: &[(&str, BTreeMap<usize, f64>)]| {
            let mut sums = vec![0.0; overview.ranks.len()];
            functions.iter().flat_map(|(_, seconds)| seconds).for_each(|(&column, seconds)| sums[column] += seconds);
            sums
        };
        let (hottest, others) = functions.split_at(most.min(functions.len()));
        overview.hottest = hottest.chunks(1).map(|one| (one[0].0.to_owned(), dense(one))).collect();
        overview.others = dense(others);

        let mut modules = Vec::from_iter(modules);
        modules
            .retain(|&(name, seconds)| seconds >= sampled_s * NOTABLE_SHARE && self.code.without_lines.contains(name));
        modules.sort_by(|a, b| b.1.total_cmp(&a.1));
        overview.without_lines = modules.into_iter().map(|(name, _)| name.to_owned()).collect();
    }
}
