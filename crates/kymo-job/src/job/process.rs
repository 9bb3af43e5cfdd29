//! One image, with what its relatives add: its true start, its share of the CPU time, and its end.

use std::collections::BTreeSet;
use std::ops::Range;

use kymo_format::chunk::MetricId;
use kymo_format::fact::{Name, Usage};
use kymo_format::mpi::Target;
use kymo_format::read::{Rank, ThreadNumber};
use serde::{Deserialize, Serialize};

use super::held::Held;
use super::lineage::Links;
use super::recorded::Recorded;
use super::samples::{SampleTotals, Samples};
use super::time_range::TimeRange;

/// The worse, the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ending {
    /// By exec.
    Replaced,
    Exited(u32),
    #[default]
    Unseen,
    Signaled(u32),
    Running,
}

impl Ending {
    fn from_wait_status(status: u32) -> Option<Self> {
        match status & 0x7f {
            0 => Some(Self::Exited(status >> 8 & 0xff)),
            // Stopped or continued.
            0x7f => None,
            signal => Some(Self::Signaled(signal)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CpuTime {
    pub user_s: f64,
    pub system_s: f64,
}

impl CpuTime {
    fn new(user_ns: u64, system_ns: u64) -> Self {
        Self { user_s: user_ns as f64 / 1e9, system_s: system_ns as f64 / 1e9 }
    }

    fn of(usage: &Usage) -> Self {
        Self::new(usage.user_ns, usage.system_ns)
    }

    fn since(self, earlier: Self) -> Self {
        Self { user_s: (self.user_s - earlier.user_s).max(0.0), system_s: (self.system_s - earlier.system_s).max(0.0) }
    }

    pub fn total_s(self) -> f64 {
        self.user_s + self.system_s
    }
}

/// What the next image of a process starts from.
#[derive(Clone, Copy)]
pub struct ExecBoundary {
    end_s: f64,
    cpu: CpuTime,
}

impl ExecBoundary {
    pub fn of(image: &Recorded) -> Self {
        Self { end_s: image.last_s(), cpu: image.usages.last().map(CpuTime::of).unwrap_or_default() }
    }
}

/// A thread's whole life. The options are empty if it died before its first record of usage.
pub struct Thread {
    pub number: ThreadNumber,
    pub span_s: Option<(f64, f64)>,
    pub cpu_s: f64,
    pub preempted_s: Option<f64>,
    pub blocked_s: Option<f64>,
}

/// The ended threads that left no record, once there were too many to list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SummedThreads {
    pub count: u64,
    pub cpu_s: f64,
}

/// A thread with less than this share of the busiest one's CPU time is a library's sleeper.
pub const WORKING_SHARE: f64 = 0.05;

/// An index into the job's processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcessIndex(pub usize);

#[derive(Default, Serialize, Deserialize)]
pub struct Process {
    pub index: ProcessIndex,
    pub rank: Option<Rank>,
    /// Which of the experiment's jobs its rank belongs to.
    pub job: Option<u32>,
    /// `job`, but only where there are several, so that the rank alone would be ambiguous.
    pub shown_job: Option<u32>,
    /// The same for all images that have their rank from one start by a launcher.
    pub family: Option<usize>,
    /// Names the spawn or restart that made it, where kymo saw that.
    pub later_world: Option<String>,
    /// An index into the job's `launch_settings`, unless they are lost.
    pub(super) settings: Option<u32>,
    /// Of its host's vector unit, if the launcher recorded that.
    pub vector_bits: Option<u32>,
    pub pid: u32,
    pub recorded: Held,
    pub is_top: bool,
    pub ending: Ending,
    pub start_s: f64,
    pub end_s: f64,
    /// Of this image alone.
    pub cpu: CpuTime,
    /// The part of `cpu` spent in exec and the dynamic loader, before recording began.
    pub startup: CpuTime,
    /// What kymo took in the starts and ends of the image and its threads, and on its own threads.
    pub starts_s: f64,
    /// Of the process's earlier images.
    pub(super) earlier: CpuTime,
    /// The selected time.
    pub range: TimeRange,
    /// The samples of the selected time and region, where that is not the whole run.
    pub samples_in_range: Option<Box<Samples>>,
}

impl Process {
    pub fn new(index: ProcessIndex, recorded: Recorded, links: Links, exec_boundary: Option<ExecBoundary>) -> Self {
        let earlier = exec_boundary.map(|exec_boundary| exec_boundary.cpu).unwrap_or_default();
        let startup = recorded.usages.first().map(CpuTime::of).unwrap_or_default().since(earlier);
        let earliest_s = exec_boundary.map_or(f64::MIN, |exec_boundary| exec_boundary.end_s.min(recorded.first_s()));
        let start_s = (recorded.first_s() - startup.total_s()).max(earliest_s);
        let mut end_s = recorded.last_s().max(start_s);
        let mut used = recorded.usages.last().map(CpuTime::of).unwrap_or_default();

        let is_replaced = recorded.exec.is_some() && recorded.exit.is_none();
        let seen = links.seen_end.and_then(|seen| Some((seen, Ending::from_wait_status(seen.end.wait_status)?)));
        let ending = match (seen, recorded.exit) {
            _ if links.has_successor => Ending::Replaced,
            // The exec led to no record, so this row is the only one that can tell of a kill.
            (Some((_, killed @ Ending::Signaled(_))), _) if is_replaced => killed,
            (None, _) if is_replaced && links.is_top => {
                if recorded.is_alive {
                    Ending::Running
                } else {
                    Ending::Unseen
                }
            }
            _ if is_replaced => Ending::Replaced,
            (Some((seen, ending)), exit) => {
                if seen.is_prompt || exit.is_none() {
                    end_s = end_s.max(recorded.timeline.seconds_at_realtime(seen.end.realtime_ns));
                }
                let told = CpuTime::new(seen.end.user_ns, seen.end.system_ns);
                used = CpuTime { user_s: used.user_s.max(told.user_s), system_s: used.system_s.max(told.system_s) };
                ending
            }
            (None, Some(exit)) => Ending::Exited(exit.code & 0xff),
            (None, None) if recorded.is_alive => Ending::Running,
            (None, None) => Ending::Unseen,
        };
        let mut cpu = used.since(earlier);
        if recorded.exit.is_none() && recorded.exec.is_none() {
            // The last record of usage may be a second old, and the samples are not.
            let sampled = recorded.samples.totals();
            let sampled = CpuTime::new(sampled.user_ns(), sampled.kernel_weight);
            cpu = CpuTime { user_s: cpu.user_s.max(sampled.user_s), system_s: cpu.system_s.max(sampled.system_s) };
        }
        let (rank, pid, is_top) = (recorded.identity.rank, recorded.identity.pid, links.is_top);
        let (range, samples_in_range) = (TimeRange::ALL, None);
        Self {
            index,
            rank,
            job: None,
            shown_job: None,
            family: links.family,
            later_world: None,
            settings: None,
            vector_bits: None,
            pid,
            recorded: recorded.into(),
            is_top,
            ending,
            start_s,
            end_s,
            cpu,
            startup,
            starts_s: 0.0,
            earlier,
            range,
            samples_in_range,
        }
    }

    /// Keeps the place of a process that this one of the cluster does not hold.
    pub(super) fn elsewhere(index: ProcessIndex) -> Self {
        Self { index, ..Self::default() }
    }

    pub fn shift(&mut self, seconds: f64) {
        self.recorded.timeline.shift(seconds);
        self.start_s += seconds;
        self.end_s += seconds;
    }

    pub fn command(&self) -> Option<String> {
        Some(self.recorded.identity.arguments.join(" ")).filter(|command| !command.is_empty())
    }

    /// The base name of the program.
    pub fn name(&self) -> &str {
        self.recorded.identity.arguments.first().and_then(|path| path.rsplit('/').next()).unwrap_or("[unknown]")
    }

    /// How many ranks this process means by `target`.
    #[inline]
    pub fn fan_out(&self, target: Target) -> u64 {
        match target {
            Target::Rank(_) => 1,
            _ => self.recorded.mpi.definitions.fan_out(target, self.rank.unwrap_or(Rank::OUTSIDE)) as u64,
        }
    }

    /// For a sentence: `3`, or `3 of job 1`.
    pub fn rank_in_words(&self) -> String {
        crate::ranks::in_job(self.rank.unwrap_or_default(), self.shown_job)
    }

    /// Whether all of its time is selected.
    pub fn is_whole(&self) -> bool {
        self.range.from_s <= self.start_s && self.end_s <= self.range.to_s
    }

    /// The part of its life that is selected, from 0 to 1.
    pub fn selected_share(&self) -> f64 {
        let span = self.range.clip(self.start_s, self.end_s);
        if self.is_whole() {
            1.0
        } else {
            span.map_or(0.0, |(from_s, to_s)| (to_s - from_s) / (self.end_s - self.start_s))
        }
    }

    /// Whether a record's tick is in the selected time.
    pub fn has_tick(&self, tick: u64) -> bool {
        self.is_whole() || self.range.has_time(self.recorded.timeline.seconds(tick).max(self.start_s))
    }

    pub fn selected_ticks(&self) -> Range<u64> {
        let (TimeRange { from_s, to_s }, timeline) = (self.range, &self.recorded.timeline);
        let start = if from_s <= self.start_s { 0 } else { timeline.tick_at(from_s) };
        start..if self.end_s <= to_s { u64::MAX } else { timeline.tick_at(to_s) }
    }

    /// The wall time within `range` during which recording was paused.
    pub fn paused_s(&self, range: TimeRange) -> f64 {
        let seconds = |tick| if tick == u64::MAX { self.end_s } else { self.recorded.timeline.seconds(tick) };
        let spans = self.recorded.pauses.spans.iter();
        spans.filter_map(|span| range.clip(seconds(span.start), seconds(span.end))).map(|(from, to)| to - from).sum()
    }

    /// The selected part of its life in which recording was not paused.
    pub fn recorded_s(&self) -> f64 {
        self.range
            .clip(self.start_s, self.end_s)
            .map_or(0.0, |(from_s, to_s)| to_s - from_s - self.paused_s(self.range))
    }

    pub fn selected_samples(&self) -> &Samples {
        self.samples_in_range.as_deref().unwrap_or(&self.recorded.samples)
    }

    pub fn overhead_s(&self, totals: &SampleTotals) -> f64 {
        let interruption_ns = self.recorded.cost.interruption_ns.max(self.recorded.identity.interruption_ns);
        // The kernel's tick would have come anyway.
        let interruptions_s = (totals.samples - totals.kernel_samples) as f64 * interruption_ns as f64 / 1e9;
        self.recorded.timeline.duration_s(totals.cost_ticks) + interruptions_s
    }

    /// Exact for the whole life, and in total between marks. Otherwise interpolated between records of usage.
    pub fn cpu_between(&self, from_s: f64, to_s: f64) -> CpuTime {
        let until = |time_s: f64| {
            let point =
                |usage: &Usage| (self.recorded.timeline.seconds(usage.tick), CpuTime::of(usage).since(self.earlier));
            let mut before = (self.start_s, CpuTime::default());
            for after in self.recorded.usages.iter().map(point).chain([(self.end_s, self.cpu)]) {
                if time_s < after.0 {
                    let share = (time_s - before.0) / (after.0 - before.0);
                    let between = |a: f64, b: f64| a + (b - a) * share;
                    let (user_s, system_s) =
                        (between(before.1.user_s, after.1.user_s), between(before.1.system_s, after.1.system_s));
                    return CpuTime { user_s, system_s };
                }
                before = after;
            }
            self.cpu
        };
        let until = |time_s: f64| {
            let (guess, marks) = (until(time_s), &self.recorded.marks);
            let mark =
                marks.iter().find(|mark| mark.cpu_s > 0.0 && self.recorded.timeline.seconds(mark.tick) == time_s);
            mark.map(|mark| (mark.cpu_s - self.earlier.total_s()).max(0.0)).map_or(guess, |total_s| {
                let system_s = guess.system_s.min(total_s);
                CpuTime { user_s: total_s - system_s, system_s }
            })
        };
        let at_start = if from_s <= self.start_s { CpuTime::default() } else { until(from_s) };
        if to_s >= self.end_s { self.cpu } else { until(to_s) }.since(at_start)
    }

    /// False if it was killed or still runs, so that its totals may be older than its samples.
    pub fn has_final_totals(&self) -> bool {
        self.recorded.exit.is_some() || self.recorded.exec.is_some()
    }

    /// For a sentence: `OpenMP thread 1`, or `thread 4` for one that was in no team.
    pub fn thread_in_words(&self, thread: ThreadNumber) -> String {
        match self.recorded.openmp_numbers.get(&thread) {
            Some(number) => format!("OpenMP thread {number}"),
            None => format!("thread {}", thread.0),
        }
    }

    /// By number, so the first thread comes first.
    pub fn threads(&self) -> Vec<Thread> {
        let Recorded { threads, samples, timeline, .. } = &*self.recorded;
        let sampled = samples.by_thread(MetricId::CPU).chain(samples.by_thread(MetricId::BLOCKED)).map(|it| it.0);
        let numbers: BTreeSet<ThreadNumber> =
            threads.keys().copied().chain(sampled).chain([ThreadNumber::MAIN]).collect();
        let thread = |number| {
            let sampled_s = samples.of_thread(MetricId::CPU, number).unwrap_or_default().sampled_s();
            let Some(usage) = threads.get(&number) else {
                return Thread { number, span_s: None, cpu_s: sampled_s, preempted_s: None, blocked_s: None };
            };
            let first_s = timeline.seconds(usage.first_tick);
            let last_s = timeline.seconds(usage.last_tick).max(first_s);
            let (cpu_s, preempted_s) = (usage.cpu_ns as f64 / 1e9, usage.preempted_ns as f64 / 1e9);
            Thread {
                number,
                span_s: Some((first_s, last_s)),
                cpu_s: if self.has_final_totals() { cpu_s } else { cpu_s.max(sampled_s) },
                preempted_s: Some(preempted_s),
                blocked_s: Some((last_s - first_s - cpu_s - preempted_s).max(0.0)),
            }
        };
        numbers.into_iter().map(thread).collect()
    }

    /// They are not among [`Self::threads`].
    pub fn summed_threads(&self) -> SummedThreads {
        let of_kind = |kind| {
            let counts = self.recorded.names.counted().filter(|(_, name)| name.kind == kind);
            counts.fold(0, |sum: u64, (count, _)| sum.saturating_add(count.count))
        };
        SummedThreads { count: of_kind(Name::SUMMED_THREADS), cpu_s: of_kind(Name::SUMMED_THREADS_CPU_NS) as f64 / 1e9 }
    }

    /// Never empty.
    pub fn working_threads(&self) -> Vec<Thread> {
        let mut threads = self.threads();
        let most_s = threads.iter().map(|thread| thread.cpu_s).fold(0.0, f64::max);
        threads.retain(|thread| {
            if most_s > 0.0 { thread.cpu_s >= most_s * WORKING_SHARE } else { thread.number == ThreadNumber::MAIN }
        });
        threads
    }
}
