//! The POP centre's efficiencies, from each rank's time outside MPI.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Clocks, Graph};
use kymo_job::Process;
use kymo_job::World;
use kymo_job::mpi::Steps;
use kymo_job::{Clock, Correction, Time, overlap, seconds};

#[derive(Clone, Copy)]
pub struct Efficiency {
    pub load_balance: f64,
    pub communication: f64,
}

/// One rank's share of the run, less what was paused or not selected.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct RankTimes {
    /// An index into the job's processes.
    process: usize,
    run_s: f64,
    useful_s: f64,
}

/// By world, of the selected ranks.
pub struct UsefulTimes(Vec<Vec<RankTimes>>);

impl UsefulTimes {
    /// `None` without MPI. Several jobs count as if they were phases of one.
    pub fn efficiency(&self) -> Option<Efficiency> {
        let (mut mean_s, mut most_s, mut run_s) = (0.0, 0.0, 0.0);
        for ranks in &self.0 {
            mean_s += ranks.iter().map(|rank| rank.useful_s).sum::<f64>() / ranks.len().max(1) as f64;
            most_s += ranks.iter().map(|rank| rank.useful_s).fold(0.0, f64::max);
            run_s += ranks.iter().map(|rank| rank.run_s).fold(0.0, f64::max);
        }
        let load_balance = if most_s > 0.0 { mean_s / most_s } else { 1.0 };
        (run_s > 0.0).then(|| Efficiency { load_balance, communication: most_s / run_s })
    }

    /// `None` unless it is a selected rank.
    pub fn outside_mpi_s(&self, process: &Process) -> Option<f64> {
        self.0.iter().flatten().find(|rank| rank.process == process.index).map(|rank| rank.useful_s)
    }

    pub fn sum(graph: &Graph, clocks: &Clocks) -> Self {
        let of_world = |(world, corrections): (World, &[Correction])| {
            let members = world.members.iter().zip(corrections).filter(|(it, _)| graph.job.is_selected(it));
            let (span, members) = (world.span(corrections), Vec::from_iter(members));
            graph.cluster.map("Timing MPI calls", &members, |(process, correction)| {
                Self::rank_times(graph, process, correction, &span)
            })
        };
        Self(clocks.worlds(graph.job).map(of_world).collect())
    }

    fn rank_times(graph: &Graph, process: &Process, correction: &Correction, run: &Range<Time>) -> RankTimes {
        let mut clock = Clock::new(process, correction);
        let (selected, pauses) = (clock.selected(), clock.pauses());
        let recorded = |span: Range<Time>| {
            let span = span.start.max(selected.start).max(run.start)..span.end.min(selected.end).min(run.end);
            (span.end - span.start).max(0) - pauses.iter().map(|pause| overlap(pause, &span)).sum::<Time>()
        };
        let own = clock.mpi_span();
        let mut in_mpi_s = Vec::new();
        for mut steps in Steps::of(process, correction, graph.sites) {
            let (mut deeds, mut nanoseconds) = (Vec::new(), 0);
            while let Some(step) = steps.next_with(&mut deeds, |_| false) {
                nanoseconds += step.in_mpi(recorded(step.entered..step.exited.min(own.end)));
            }
            let totals = graph.totals.of(process).threads.get(&steps.thread);
            let counted = totals.iter().flat_map(|totals| totals.calls.values()).map(|call| call.counted_ticks);
            let counted_s: f64 = counted.map(|ticks| process.recorded.timeline.duration_s(ticks)).sum();
            in_mpi_s.push(seconds(nanoseconds) + counted_s);
        }
        in_mpi_s.retain(|&seconds| seconds > 0.0);
        let mean_in_mpi_s = in_mpi_s.iter().sum::<f64>() / in_mpi_s.len().max(1) as f64;
        RankTimes {
            process: process.index,
            run_s: seconds(recorded(run.clone())),
            useful_s: (seconds(recorded(own)) - mean_in_mpi_s).max(0.0),
        }
    }
}
