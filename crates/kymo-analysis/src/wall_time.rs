//! Where the wall time of the working threads went.

use kymo_format::chunk::MetricId;
use kymo_format::mpi::Operation;
use kymo_job::{Process, Thread, WORKING_SHARE};
use serde::{Deserialize, Serialize};

use crate::Analysis;

/// Seconds, as means over the working threads of a process, and summed over processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WallTime {
    pub computing_s: f64,
    pub kernel_s: f64,
    pub blocked_s: f64,
    /// For other ranks, and for other threads.
    pub mpi_waiting_s: f64,
    pub thread_waiting_s: f64,
    pub transfer_s: f64,
    /// In `MPI_Init` and `MPI_Finalize`, beyond waiting.
    pub starting_mpi_s: f64,
    /// In MPI calls that have samples and no records, so that waiting cannot be told from transfer.
    pub unrecorded_mpi_s: f64,
    pub preempted_s: f64,
    pub paused_s: f64,
}

impl WallTime {
    pub fn waiting_s(&self) -> f64 {
        self.mpi_waiting_s + self.thread_waiting_s
    }

    pub fn total_s(&self) -> f64 {
        let outside_mpi_s = self.computing_s + self.kernel_s + self.blocked_s + self.preempted_s + self.paused_s;
        outside_mpi_s + self.waiting_s() + self.transfer_s + self.starting_mpi_s + self.unrecorded_mpi_s
    }

    fn add(mut self, other: Self) -> Self {
        self.computing_s += other.computing_s;
        self.kernel_s += other.kernel_s;
        self.blocked_s += other.blocked_s;
        self.mpi_waiting_s += other.mpi_waiting_s;
        self.thread_waiting_s += other.thread_waiting_s;
        self.transfer_s += other.transfer_s;
        self.starting_mpi_s += other.starting_mpi_s;
        self.unrecorded_mpi_s += other.unrecorded_mpi_s;
        self.preempted_s += other.preempted_s;
        self.paused_s += other.paused_s;
        self
    }
}

/// For a process of one working thread: the selected part of its sleep that is in no sample.
pub fn unplaced_sleep_s(process: &Process) -> f64 {
    let of_thread = |thread: &Thread| {
        let sampled = process.recorded.samples.of_thread(MetricId::BLOCKED, thread.number).unwrap_or_default();
        Some((thread.blocked_s? - sampled.sampled_s()).max(0.0) * process.selected_share())
    };
    process.working_threads().iter().filter_map(of_thread).sum()
}

impl Analysis {
    /// The selected ranks and other processes, without the scripts and launchers that only wait for them.
    pub(crate) fn working_processes(&self) -> impl Iterator<Item = &Process> + Clone {
        let most_s = self.job.selected().map(|process| process.cpu.total_s()).fold(0.0, f64::max);
        self.job.selected().filter(move |it| it.recorded.mpi.is_used || it.cpu.total_s() >= most_s * WORKING_SHARE)
    }

    pub(crate) fn wall_time_of<'a>(&self, processes: impl Iterator<Item = &'a Process>) -> WallTime {
        processes.map(|process| self.wall_time(process)).fold(WallTime::default(), WallTime::add)
    }

    /// The selected and recorded part of its life in which the thread that it follows was not in MPI.
    pub(crate) fn outside_mpi_s(&self, process: &Process) -> f64 {
        let leader = self.mpi_totals().of(process).threads.get(&self.workloads().of(process).leader);
        let calls = leader.into_iter().flat_map(|thread| thread.calls.values());
        (process.recorded_s() - calls.map(|it| process.recorded.timeline.duration_s(it.ticks)).sum::<f64>()).max(0.0)
    }

    /// The time in MPI of the thread that the process follows: in all, and waiting.
    fn time_in_mpi(&self, process: &Process) -> WallTime {
        let (leader, mut time) = (self.workloads().of(process).leader, WallTime::default());
        for (&site, totals) in self.mpi_totals().of(process).threads.get(&leader).iter().flat_map(|it| &it.calls) {
            let wait_s = self.blame().waiting(self.mpi_sites(), process, leader, site, totals).wait_s.unwrap_or(0.0);
            let rest_s = (process.recorded.timeline.duration_s(totals.ticks) - wait_s).max(0.0);
            time.mpi_waiting_s += wait_s;
            match self.mpi_sites().get(site).class.operation {
                Operation::Init | Operation::Finalize => time.starting_mpi_s += rest_s,
                Operation::File => time.blocked_s += rest_s,
                _ => time.transfer_s += rest_s,
            }
        }
        time
    }

    /// MPI's calls are timed, so the samples only share out the rest.
    fn wall_time(&self, process: &Process) -> WallTime {
        let (workload, mut time) = (self.workloads().of(process), self.time_in_mpi(process));
        let (split, width) = (workload.split, f64::from(workload.width.max(1)));
        if !process.recorded.mpi.is_used {
            time.unrecorded_mpi_s = split.in_mpi_s.min(process.recorded_s());
        }
        let in_mpi_s = time.total_s();
        let outside_s = (process.recorded_s() - in_mpi_s).max(0.0);
        // While one thread is in MPI, the others wait for it in no way of their own.
        let waiting_s = (split.waiting_s - (width - 1.0) * in_mpi_s).max(0.0);
        let sampled = [split.user_s, split.kernel_s, split.asleep_s, waiting_s].map(|all_s| all_s / width);
        let scale = (outside_s / sampled.iter().sum::<f64>()).min(1.0);
        let [user_s, kernel_s, asleep_s, waiting_s] =
            sampled.map(|part_s| if part_s > 0.0 { part_s * scale } else { 0.0 });

        // The kernel's totals tell what the time in no sample was.
        let mut rest_s = (outside_s - user_s - kernel_s - asleep_s - waiting_s).max(0.0);
        let share = outside_s / (process.end_s - process.start_s).max(f64::MIN_POSITIVE) / width;
        let mut take = |of_life_s: f64| {
            let taken_s = (of_life_s * share).max(0.0).min(rest_s);
            rest_s -= taken_s;
            taken_s
        };
        let samples = process.recorded.samples.totals();
        time.preempted_s = take(process.working_threads().iter().filter_map(|thread| thread.preempted_s).sum());
        time.kernel_s = kernel_s + take(process.cpu.system_s - samples.kernel_weight as f64 / 1e9);
        time.computing_s = user_s + take(process.cpu.user_s - samples.user_ns() as f64 / 1e9);
        (time.thread_waiting_s, time.blocked_s) = (waiting_s, time.blocked_s + asleep_s);
        if width > 1.0 {
            time.thread_waiting_s += rest_s;
        } else if self.mpi_totals().of(process).counted_calls > 0 {
            // The time of calls that were only counted is an estimate, and a low one.
            let slept_s = unplaced_sleep_s(process).min(rest_s);
            (time.blocked_s, time.transfer_s) = (time.blocked_s + slept_s, time.transfer_s + rest_s - slept_s);
        } else {
            time.blocked_s += rest_s;
        }
        WallTime { paused_s: process.paused_s(process.range), ..time }
    }
}
