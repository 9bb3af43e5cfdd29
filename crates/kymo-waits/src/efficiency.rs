//! The POP centre's efficiencies, from each rank's time outside MPI.

use std::collections::BTreeMap;
use std::ops::Range;

use kymo_job::{Process, ProcessIndex, Time, paused_ns, seconds};

use crate::graph::{Consumer, Round, Shard, Task, WorldThreads};
use crate::totals::MpiTotals;

#[derive(Clone, Copy)]
pub struct Efficiency {
    pub load_balance: f64,
    pub communication: f64,
    /// The time that these are shares of.
    pub run_s: f64,
}

/// One rank's share of the run, less what was paused or not selected.
#[derive(Clone, Copy)]
struct RankTimes {
    run_s: f64,
    useful_s: f64,
}

/// The selected ranks of each world, by the index of their process. Only the first process of a cluster has them.
#[derive(Default)]
pub struct UsefulTimes(Vec<BTreeMap<ProcessIndex, RankTimes>>);

impl UsefulTimes {
    /// A consumer that adds the world of `threads` to this result.
    pub fn consumer<'a>(&'a mut self, threads: &'a WorldThreads<'a>, totals: &'a MpiTotals) -> Box<dyn Consumer + 'a> {
        let run = threads.span();
        let by_shard = threads.by_shard(|thread| (CountedTime::new(threads, threads.process(thread), &run), 0));
        Box::new(Timer { threads, totals, by_shard, result: self })
    }

    /// `None` without MPI. Several jobs count as if they were phases of one.
    pub fn efficiency(&self) -> Option<Efficiency> {
        let (mut mean_s, mut most_s, mut run_s) = (0.0, 0.0, 0.0);
        for ranks in &self.0 {
            mean_s += ranks.values().map(|rank| rank.useful_s).sum::<f64>() / ranks.len().max(1) as f64;
            most_s += ranks.values().map(|rank| rank.useful_s).fold(0.0, f64::max);
            run_s += ranks.values().map(|rank| rank.run_s).fold(0.0, f64::max);
        }
        let load_balance = if most_s > 0.0 { mean_s / most_s } else { 1.0 };
        (run_s > 0.0).then(|| Efficiency { load_balance, communication: most_s / run_s, run_s })
    }

    /// `None` unless it is a selected rank.
    pub fn outside_mpi_s(&self, process: &Process) -> Option<f64> {
        self.0.iter().find_map(|ranks| ranks.get(&process.index)).map(|rank| rank.useful_s)
    }
}

/// The time of one process that counts: the part of its world's run that is selected, and was recorded.
struct CountedTime {
    bounds: Range<Time>,
    pauses: Vec<Range<Time>>,
    /// From its own `MPI_Init` to its `MPI_Finalize`.
    own: Range<Time>,
}

impl CountedTime {
    fn new(threads: &WorldThreads, process: &Process, run: &Range<Time>) -> Self {
        let mut clock = threads.clocks.of(process);
        let selected = clock.selected();
        let bounds = selected.start.max(run.start)..selected.end.min(run.end);
        Self { bounds, pauses: clock.pauses(), own: clock.mpi_span() }
    }

    #[inline]
    fn within(&self, span: Range<Time>) -> Time {
        let span = span.start.max(self.bounds.start)..span.end.min(self.bounds.end);
        (span.end - span.start).max(0) - paused_ns(&self.pauses, &span)
    }
}

struct Timer<'a> {
    threads: &'a WorldThreads<'a>,
    totals: &'a MpiTotals,
    /// For each thread, with its time in recorded calls so far.
    by_shard: Vec<Vec<(CountedTime, Time)>>,
    result: &'a mut UsefulTimes,
}

impl Consumer for Timer<'_> {
    fn tasks<'a>(&'a mut self, round: &'a Round) -> Vec<Task<'a>> {
        let task = |(threads, shard): (&'a mut Vec<(CountedTime, Time)>, &'a Shard)| -> Task<'a> {
            Box::new(move || {
                for ((counted, in_mpi_ns), thread) in threads.iter_mut().zip(shard.threads()) {
                    for call in thread.mpi.calls() {
                        *in_mpi_ns += call.in_mpi(counted.within(call.entered..call.exited.min(counted.own.end)));
                    }
                }
            })
        };
        self.by_shard.iter_mut().zip(round.shards).map(task).collect()
    }

    fn finish(self: Box<Self>) {
        let (threads, run) = (self.threads, self.threads.span());
        let recorded_ns =
            threads.cluster.gather_at_first(self.by_shard.into_iter().flatten().map(|(_, ns)| ns).collect());
        if !threads.cluster.is_first() {
            return;
        }
        let mut in_mpi_s = vec![Vec::new(); threads.world.members.len()];
        for (thread, recorded_ns) in threads.all().zip(recorded_ns) {
            let process = threads.process(thread);
            let totals = self.totals.of(process).threads.get(&threads.number(thread));
            let counted = totals.iter().flat_map(|totals| totals.calls.values()).map(|call| call.counted_ticks);
            let all_s =
                seconds(recorded_ns) + counted.map(|ticks| process.recorded.timeline.duration_s(ticks)).sum::<f64>();
            in_mpi_s[threads.member(thread)].extend(Some(all_s).filter(|&all_s| all_s > 0.0));
        }
        let times = |(process, in_mpi_s): (&&Process, Vec<f64>)| {
            let (counted, mean_s) =
                (CountedTime::new(threads, process, &run), in_mpi_s.iter().sum::<f64>() / in_mpi_s.len().max(1) as f64);
            let useful_s = (seconds(counted.within(counted.own.clone())) - mean_s).max(0.0);
            (process.index, RankTimes { run_s: seconds(counted.within(run.clone())), useful_s })
        };
        let members = threads.world.members.iter().zip(in_mpi_s);
        self.result.0.push(members.filter(|(process, _)| threads.job.is_selected(process)).map(times).collect());
    }
}
