//! Where the threads of OpenMP teams spent their time.

mod teams;

use std::collections::BTreeMap;

use kymo_format::fact::Name;
use kymo_format::openmp::{COUNTS_THREAD, Measure};
use kymo_job::{Cluster, Code, Job, Location, Process, SourceSite, ThreadNumber};
use kymo_profile::{is_in_openmp_runtime, join_openmp_stacks, program_site};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
pub use teams::SyncKind;
use teams::TeamTimes;
pub(crate) use teams::{Arrival, Synchronisation, TeamReader};

/// One thread's part in one region. Times are ticks while the records are read, and seconds after that.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Share {
    /// The number and the length of the teams that it opened.
    pub calls: f64,
    pub time: f64,
    /// Its time in teams, whoever opened them.
    pub present: f64,
    pub work: f64,
    pub lock: f64,
    pub nested: f64,
    pub tasks: f64,
}

impl Share {
    pub fn idle(&self) -> f64 {
        (self.present - self.work - self.lock - self.nested).max(0.0)
    }

    /// What would not shrink if the other threads were faster.
    pub fn busy(&self) -> f64 {
        self.work + self.nested
    }

    fn add(&mut self, other: &Self, seconds_per_tick: f64) {
        self.calls += other.calls;
        self.tasks += other.tasks;
        self.time += other.time * seconds_per_tick;
        self.present += other.present * seconds_per_tick;
        self.work += other.work * seconds_per_tick;
        self.lock += other.lock * seconds_per_tick;
        self.nested += other.nested * seconds_per_tick;
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RegionTime {
    /// The process's own ids for it, one for each stack that opened it.
    pub ids: Vec<u32>,
    /// Of its largest team.
    pub threads: u32,
    pub by_thread: BTreeMap<ThreadNumber, Share>,
    /// From barrier to barrier, by how much the busiest thread exceeded the mean.
    uneven: f64,
    /// The length of its recorded teams, selected or not.
    whole: f64,
    /// The phases of its recorded teams, each from a fork or a barrier to the next, and their length.
    recorded_phases: f64,
    phases_time: f64,
}

impl RegionTime {
    /// How often its threads met. What was only counted is taken to be like the records.
    pub fn phases(&self) -> f64 {
        let sum = |part: fn(&Share) -> f64| self.by_thread.values().map(part).sum::<f64>();
        let of_records =
            if self.phases_time > 0.0 { self.recorded_phases * sum(|it| it.time) / self.phases_time } else { 0.0 };
        of_records.max(sum(|it| it.calls))
    }

    /// The time that even work would save.
    pub fn imbalance_s(&self) -> f64 {
        // What was only counted has no barriers to go by, but the totals give a lower bound.
        let is_one_team = self.by_thread.len() == self.threads as usize;
        let of_totals = is_one_team.then(|| excess(self.by_thread.values().map(Share::busy)));
        self.uneven.max(of_totals.unwrap_or(0.0))
    }
}

/// The waits for a lock that have records. The time is ticks while those are read, and seconds after that.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct RecordedWaits {
    pub count: f64,
    pub time: f64,
}

/// The largest value less the mean.
fn excess(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1) as f64;
    let (most, sum) = values.fold((0.0, 0.0), |(most, sum), value| (value.max(most), sum + value));
    most - sum / count
}

/// One process's selected time.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ProcessTimes {
    pub by_site: BTreeMap<SourceSite, RegionTime>,
    /// The most that were in teams at once.
    pub threads: u32,
    /// In regions that no other encloses.
    pub parallel_s: f64,
    /// The selected time in which it was recording.
    wall_s: f64,
    /// Whether counts, which have no place in time, were scaled to the selected range.
    pub is_estimated: bool,
    /// Whether some times were scaled from the teams, barriers or locks that read the clock.
    pub is_scaled: bool,
    pub untimed_waits: u64,
    /// The threads' turns in teams that were only counted, and their tasks there.
    pub counted: u64,
    /// By thread.
    pub records: BTreeMap<ThreadNumber, u64>,
    /// By thread and site.
    pub lock_waits: Vec<(ThreadNumber, Location, RecordedWaits)>,
}

impl ProcessTimes {
    fn of(code: &Code, process: &Process) -> Option<Self> {
        let (regions, timeline) = (&process.recorded.openmp.0, &process.recorded.timeline);
        let (from_s, to_s) = process.range.clip(process.start_s, process.end_s).filter(|_| !regions.is_empty())?;
        let wall_s = to_s - from_s - process.paused_s(process.range);
        let TeamTimes { regions: mut by_id, most_threads: threads, records, lock_waits } =
            TeamReader::new(process).into_times();
        let mut times = Self { threads, records, wall_s, ..Self::default() };
        times.add_counts(process, &mut by_id);

        let seconds_per_tick = timeline.duration_s(1);
        for ((thread, site), waits) in lock_waits {
            let call = process.recorded.names.by_id.get(&site).map(|it| process.recorded.modules.instruction(it.frame));
            let waits = RecordedWaits { time: waits.time * seconds_per_tick, ..waits };
            times
                .lock_waits
                .extend(call.and_then(|call| Some((thread, program_site(code, code.locations(call))?, waits))));
        }
        for (id, time) in by_id.into_iter().filter(|(_, time)| !time.by_thread.is_empty()) {
            let region = regions.get(&id);
            let sum = times.by_site.entry(site(code, process, id)).or_default();
            sum.threads = sum.threads.max(time.threads);
            sum.ids.push(id);
            sum.uneven += time.uneven * seconds_per_tick;
            sum.recorded_phases += time.recorded_phases;
            sum.phases_time += time.phases_time * seconds_per_tick;
            for (&thread, share) in &time.by_thread {
                sum.by_thread.entry(thread).or_default().add(share, seconds_per_tick);
                if region.is_some_and(|region| !region.is_nested) {
                    times.parallel_s += share.time * seconds_per_tick;
                }
            }
            times.threads = times.threads.max(time.threads);
        }

        // Several threads of a program can each have a team at once.
        times.parallel_s = times.parallel_s.min(wall_s);
        (!times.by_site.is_empty()).then_some(times)
    }

    fn add_counts(&mut self, process: &Process, by_id: &mut BTreeMap<u32, RegionTime>) {
        let mut counted: FxHashMap<u32, BTreeMap<ThreadNumber, [f64; Measure::COUNT]>> = FxHashMap::default();
        for (count, name) in process.recorded.names.counted() {
            if let Some(measure @ ..Measure::COUNT) =
                name.kind.checked_sub(Name::OPENMP_FIRST_MEASURE).map(|it| it as usize)
            {
                let thread = ThreadNumber(count.thread.0.wrapping_sub(COUNTS_THREAD));
                counted.entry(name.line).or_default().entry(thread).or_default()[measure] += count.count as f64;
            }
        }
        for (id, by_thread) in counted {
            let region = by_id.entry(id).or_default();
            // A region's counts are taken to be spread over time as its recorded teams are.
            let selected = match region.whole > 0.0 && !process.is_whole() {
                true => region.by_thread.values().map(|it| it.time).sum::<f64>() / region.whole,
                false => process.selected_share(),
            };
            if selected == 0.0 {
                continue;
            }
            self.is_estimated |= selected < 1.0;
            let total = |measure: Measure| by_thread.values().map(|it| it[measure as usize]).sum::<f64>();
            let calls = total(Measure::Calls).max(1.0);
            let ticks_per_team = total(Measure::Ticks) / calls;
            region.threads = region.threads.max((total(Measure::Teams) / calls).ceil() as u32);
            self.counted =
                self.counted.saturating_add(((total(Measure::Teams) + total(Measure::Tasks)) * selected) as u64);
            self.untimed_waits = self.untimed_waits.saturating_add((total(Measure::UntimedWaits) * selected) as u64);
            for (&thread, measures) in &by_thread {
                let of = |measure: Measure| measures[measure as usize] * selected;
                let share = Share {
                    calls: of(Measure::Calls),
                    time: of(Measure::Ticks),
                    present: of(Measure::Teams) * ticks_per_team,
                    work: of(Measure::WorkTicks),
                    lock: of(Measure::LockTicks),
                    nested: of(Measure::NestedTicks),
                    tasks: of(Measure::Tasks),
                };
                let sum = region.by_thread.entry(thread).or_default();
                sum.add(&share, 1.0);
                // An estimate may exceed the work that it is taken out of.
                let (lock, idle) = (of(Measure::UntimedLockTicks), of(Measure::UntimedIdleTicks));
                let scale = (sum.work / (lock + idle).max(f64::MIN_POSITIVE)).min(1.0);
                (sum.work, sum.lock) = (sum.work - (lock + idle) * scale, sum.lock + lock * scale);
                self.is_scaled |= lock + idle + of(Measure::UntimedTeams) > 0.0;
            }
        }
    }

    /// Outside regions and MPI. `outside_mpi_s` is `None` for a process that is no rank.
    pub fn serial_s(&self, outside_mpi_s: Option<f64>) -> f64 {
        (outside_mpi_s.unwrap_or(self.wall_s) - self.parallel_s).max(0.0)
    }
}

fn site(code: &Code, process: &Process, region: u32) -> SourceSite {
    location(code, process, region).map_or_else(SourceSite::unknown, |location| code.source_site(location))
}

/// Where the region's body starts, else the program's innermost frame when it was opened.
pub fn location(code: &Code, process: &Process, region: u32) -> Option<Location> {
    let recorded = &process.recorded;
    let paths = recorded.openmp.outwards(region).map(|region| region.path(&recorded.modules).collect());
    let stack: Vec<_> = paths.reduce(|inner, opener| join_openmp_stacks(opener, inner, code)).unwrap_or_default();
    let innermost = stack.into_iter().rfind(|&at| !is_in_openmp_runtime(code, at));
    code.locations(innermost?).last().copied()
}

/// The regions of every selected process that was in one.
pub struct OpenMpTimes(Vec<Option<ProcessTimes>>);

impl OpenMpTimes {
    pub fn sum(job: &Job, code: &Code, cluster: &Cluster) -> Self {
        let of_process = |it: &Process| if job.is_selected(it) { ProcessTimes::of(code, it) } else { None };
        Self(job.map(cluster, "Summing OpenMP regions", of_process))
    }

    pub fn of(&self, process: &Process) -> Option<&ProcessTimes> {
        self.0[process.index.0].as_ref()
    }

    pub fn by_process<'a>(&self, job: &'a Job) -> impl Iterator<Item = (&'a Process, &ProcessTimes)> {
        job.processes.iter().zip(&self.0).filter_map(|(process, times)| Some((process, times.as_ref()?)))
    }

    /// Useful thread time over threads × time outside MPI. `None` without OpenMP.
    pub fn efficiency(&self, job: &Job, outside_mpi_s: impl Fn(&Process) -> Option<f64>) -> Option<f64> {
        let (mut useful_s, mut available_s) = (0.0, 0.0);
        for (process, times) in self.by_process(job) {
            let outside_mpi_s = outside_mpi_s(process).unwrap_or(times.wall_s);
            let shares = times.by_site.values().flat_map(|region| region.by_thread.values());
            // MPI calls inside regions are in the work, and this takes them out again.
            let worked_s = outside_mpi_s - times.parallel_s + shares.map(|share| share.work).sum::<f64>();
            let had_s = f64::from(times.threads) * outside_mpi_s;
            useful_s += worked_s.min(had_s).max(0.0);
            available_s += had_s;
        }
        (available_s > 0.0).then(|| useful_s / available_s)
    }
}
