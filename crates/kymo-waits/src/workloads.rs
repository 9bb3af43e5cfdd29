//! What each process's threads did, from their samples alone. It is known before any message is matched, and tells which
//! changes are worth a replay.

use std::collections::BTreeMap;
use std::ops::Range;

use kymo_job::{Clocks, Cluster, FunctionId, Job, Process, ThreadNumber, Time, mpi, seconds};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::activity::{Activities, Activity, State};
use crate::samples::{Sample, Samples, ThreadSample};

/// A team's threads are compared over this many sampling periods at a time.
const SLICE_PERIODS: Time = 2;

/// The threads of a process that count.
pub struct Crew {
    /// The thread whose course the process follows: the first that calls MPI, or else the first of all.
    pub leader: ThreadNumber,
    /// Ascending. A leader that only waits for the others is not among them.
    pub workers: Vec<ThreadNumber>,
    /// The most workers that were alive at once.
    pub width: u32,
}

impl Crew {
    pub fn of(process: &Process) -> Self {
        let mut workers = process.working_threads();
        let is_in_teams = |it: &kymo_job::Thread| process.recorded.openmp_numbers.contains_key(&it.number);
        workers.extend(process.threads().into_iter().filter(is_in_teams));
        workers.sort_by_key(|thread| thread.number);
        workers.dedup_by_key(|thread| thread.number);
        let lives = workers.iter().map(|thread| thread.span_s.unwrap_or((process.start_s, process.end_s)));
        let mut changes = Vec::from_iter(lives.flat_map(|(first_s, last_s)| [(first_s, 1), (last_s, -1)]));
        changes.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let alive = changes.into_iter().scan(0, |alive: &mut i32, (_, change)| {
            *alive += change;
            Some(*alive)
        });
        Self {
            leader: mpi::threads(process).min().unwrap_or(ThreadNumber::MAIN),
            width: alive.max().unwrap_or(1).max(1) as u32,
            workers: workers.into_iter().map(|thread| thread.number).collect(),
        }
    }

    pub fn is_leader_alone(&self) -> bool {
        self.workers == [self.leader]
    }

    pub fn does_leader_work(&self) -> bool {
        self.workers.binary_search(&self.leader).is_ok()
    }
}

/// The time at one line, in one state.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LineTime {
    pub activity: Activity,
    pub time_s: f32,
    /// The part of that in calls of the language's libraries.
    pub library_s: f32,
    /// From its first sample to its last.
    pub span_s: f32,
}

/// The sampled seconds of all workers.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Split {
    /// These four are outside MPI. kymo's own code counts as user time.
    pub user_s: f64,
    pub kernel_s: f64,
    pub asleep_s: f64,
    /// For other threads.
    pub waiting_s: f64,
    pub in_mpi_s: f64,
    /// The part of `asleep_s` in which the thread waited for a child process.
    pub for_children_s: f64,
}

/// One line's part in the teams of one parallel region, in seconds of all threads.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TeamLine {
    pub by_thread_s: BTreeMap<ThreadNumber, f64>,
    /// While no other thread ran the same function.
    pub alone_s: f64,
    /// The idle time of the other threads while it ran.
    pub idle_beside_s: f64,
}

/// One process's selected time.
#[derive(Default, Serialize, Deserialize)]
pub struct Workload {
    pub leader: ThreadNumber,
    /// The most threads that worked at once.
    pub width: u32,
    /// The leader's work outside MPI, and in the place of its waits that of the threads that it waited for.
    pub path: Vec<LineTime>,
    pub split: Split,
    /// By the process's own id for the region, which is 0 where the samples do not tell.
    pub team_lines: BTreeMap<(u32, Activity), TeamLine>,
}

/// For each process: its workload, if it is selected or is a rank. Only the first process of a cluster has them.
pub struct Workloads(Vec<Workload>);

impl Workloads {
    pub fn sum(job: &Job, activities: &Activities, clocks: &Clocks, cluster: &Cluster) -> Self {
        let of_process = |process: &Process| match job.is_selected(process) || process.recorded.mpi.is_used {
            true => Workload::of(process, activities, clocks),
            false => Workload::default(),
        };
        Self(job.map(cluster, "Summing samples", of_process))
    }

    pub fn of(&self, process: &Process) -> &Workload {
        &self.0[process.index.0]
    }
}

impl Workload {
    fn of(process: &Process, activities: &Activities, clocks: &Clocks) -> Self {
        let (crew, mut clock) = (Crew::of(process), clocks.of(process));
        let selected = clock.selected();
        let mut samples =
            Samples::of(process, crew.leader, clock, activities, 1).following_sleeps(!crew.does_leader_work());
        let mut path = Path::default();
        let mut workload = Self { leader: crew.leader, width: crew.width, ..Self::default() };
        let (mut workers, mut slice) = (samples.side_by_side(&crew.workers), TeamSlice::default());
        let mut has_waited = false;
        while let Some((thread, own)) = workers.next_before(selected.end) {
            if own.sample.time >= selected.start {
                workload.split.add(&own);
                has_waited |= own.sample.setting.is_waiting;
                if crew.is_leader_alone() {
                    path.add(own.sample);
                } else if own.sample.setting.is_in_team {
                    slice.add(thread, &own, activities, &mut workload);
                }
            }
        }
        slice.end(&mut workload);
        if !crew.is_leader_alone() || has_waited {
            path = Path::default();
            while let Some(sample) = samples.next_before(selected.end) {
                if sample.time >= selected.start {
                    path.add(sample);
                }
            }
        }
        workload.path = path.into_lines();
        workload
    }

    /// The seconds of `path`.
    pub fn path_s(&self) -> f64 {
        self.path.iter().map(|line| f64::from(line.time_s)).sum()
    }
}

#[derive(Default)]
struct Path(FxHashMap<Activity, PathLine>);

struct PathLine {
    time_s: f64,
    library_s: f64,
    span: Range<Time>,
}

impl Path {
    fn add(&mut self, Sample { time, weight_ns, activity, setting }: Sample) {
        if activity.is_work() && !setting.is_waiting {
            let new = PathLine { time_s: 0.0, library_s: 0.0, span: time..time };
            let line = self.0.entry(activity.on_thread(ThreadNumber::ANY)).or_insert(new);
            line.time_s += seconds(weight_ns);
            line.library_s += if setting.is_in_library { seconds(weight_ns) } else { 0.0 };
            line.span.end = time;
        }
    }

    fn into_lines(self) -> Vec<LineTime> {
        let line = |(activity, PathLine { time_s, library_s, span })| LineTime {
            activity,
            time_s: time_s as f32,
            library_s: library_s as f32,
            span_s: seconds(span.end - span.start) as f32,
        };
        let mut lines = Vec::from_iter(self.0.into_iter().map(line));
        lines.sort_unstable_by_key(|line| line.activity);
        lines
    }
}

impl Split {
    fn add(&mut self, &ThreadSample { sample, awaits_child, .. }: &ThreadSample) {
        let sum = match sample.activity.state() {
            _ if sample.activity == Activity::OtherMpi => &mut self.in_mpi_s,
            _ if sample.setting.is_waiting && !awaits_child => &mut self.waiting_s,
            State::User => &mut self.user_s,
            State::Kernel => &mut self.kernel_s,
            State::Asleep => &mut self.asleep_s,
        };
        *sum += seconds(sample.weight_ns);
        self.for_children_s += if awaits_child { seconds(sample.weight_ns) } else { 0.0 };
    }
}

/// The work that a team's threads did at about the same time.
#[derive(Default)]
struct TeamSlice {
    span: Range<Time>,
    region: u32,
    work: Vec<(Option<FunctionId>, ThreadNumber, Sample)>,
}

impl TeamSlice {
    fn add(&mut self, thread: ThreadNumber, own: &ThreadSample, activities: &Activities, workload: &mut Workload) {
        let sample = own.sample;
        if !sample.setting.is_waiting {
            if self.work.is_empty() || sample.time >= self.span.end {
                self.end(workload);
                self.span = sample.time..sample.time + sample.weight_ns * SLICE_PERIODS - sample.weight_ns / 2;
            }
            self.work.push((activities.location(sample.activity).map(|it| it.function), thread, sample));
        }
        if own.region != 0 {
            self.region = own.region;
        }
    }

    fn end(&mut self, workload: &mut Workload) {
        self.work.sort_unstable_by_key(|&(function, thread, _)| (function, thread));
        let mut by_thread: FxHashMap<ThreadNumber, f64> = FxHashMap::default();
        self.work.iter().for_each(|(_, thread, it)| *by_thread.entry(*thread).or_default() += seconds(it.weight_ns));
        let busy_s: f64 = self.work.iter().map(|(.., sample)| seconds(sample.weight_ns)).sum();
        let idle_s = (by_thread.into_values().fold(0.0, f64::max) * f64::from(workload.width) - busy_s).max(0.0);
        for alike in self.work.chunk_by(|a, b| a.0 == b.0) {
            let is_alone = alike[0].1 == alike[alike.len() - 1].1;
            for (_, thread, sample) in alike.iter().filter(|(.., sample)| sample.weight_ns > 0) {
                let line = workload.team_lines.entry((self.region, sample.activity.line_alone())).or_default();
                let time_s = seconds(sample.weight_ns);
                *line.by_thread_s.entry(*thread).or_default() += time_s;
                line.alone_s += if is_alone { time_s } else { 0.0 };
                line.idle_beside_s += idle_s * time_s / busy_s;
            }
        }
        self.work.clear();
    }
}
