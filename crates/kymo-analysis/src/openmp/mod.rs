//! Where the threads of OpenMP teams spent their time.

mod replay;

use std::collections::BTreeMap;

use kymo_format::openmp::{COUNTS_THREAD, Measure, name};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Analysis;
use crate::code::{FunctionId, Location};
use crate::job::Process;
use crate::profile::{is_in_openmp_runtime, join_openmp_stacks};

/// One thread's part in one region. Times are ticks in the replay, and seconds after it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Share {
    /// Of the teams that it opened.
    pub calls: f64,
    pub time: f64,
    /// In teams, whoever opened them.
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
    /// Of its largest team.
    pub threads: u32,
    pub by_thread: BTreeMap<u32, Share>,
    /// From barrier to barrier, by how much the busiest thread exceeded the mean.
    uneven: f64,
    /// The length of its recorded teams, selected or not.
    whole: f64,
}

impl RegionTime {
    /// The time that even work would save.
    pub fn imbalance_s(&self) -> f64 {
        // What was only counted has no barriers to go by, but the totals give a lower bound.
        let is_one_team = self.by_thread.len() == self.threads as usize;
        let of_totals = is_one_team.then(|| excess(self.by_thread.values().map(Share::busy)));
        self.uneven.max(of_totals.unwrap_or(0.0))
    }
}

/// The largest value less the mean.
fn excess(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1) as f64;
    let (most, sum) = values.fold((0.0, 0.0), |(most, sum), value| (value.max(most), sum + value));
    most - sum / count
}

/// One process's selected time.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Account {
    pub by_site: BTreeMap<String, RegionTime>,
    /// The most that were in teams at once.
    pub threads: u32,
    /// In regions that no other encloses.
    pub parallel_s: f64,
    outside_mpi_s: f64,
    /// Outside regions and MPI.
    pub serial_s: f64,
    /// The first thread's sampled seconds there, by innermost function.
    pub serial_functions: Vec<(FunctionId, f64)>,
    /// Whether a range has taken its share of figures that have no place in time.
    pub is_estimated: bool,
    pub untimed_waits: u64,
    /// By thread.
    pub records: BTreeMap<u32, u64>,
}

impl Account {
    fn of(analysis: &Analysis, process: &Process, outside_mpi_s: Option<f64>) -> Option<Self> {
        let (regions, timeline) = (&process.recorded.openmp.0, &process.recorded.timeline);
        let (from_s, to_s) = process.range.clip(process.start_s, process.end_s).filter(|_| !regions.is_empty())?;
        let wall_s = to_s - from_s - process.paused_s(process.range);
        let (mut by_id, threads, records) = replay::run(process);
        let mut account = Self { threads, records, ..Self::default() };
        account.add_counts(process, &mut by_id);

        let seconds_per_tick = timeline.duration_s(1);
        for (id, time) in by_id.into_iter().filter(|(_, time)| !time.by_thread.is_empty()) {
            let region = regions.get(&id);
            let sum = account.by_site.entry(site(analysis, process, id)).or_default();
            sum.threads = sum.threads.max(time.threads);
            sum.uneven += time.uneven * seconds_per_tick;
            for (&thread, share) in &time.by_thread {
                sum.by_thread.entry(thread).or_default().add(share, seconds_per_tick);
                if region.is_some_and(|region| !region.is_nested) {
                    account.parallel_s += share.time * seconds_per_tick;
                }
            }
            account.threads = account.threads.max(time.threads);
        }

        // Several threads of a program can each have a team at once.
        account.parallel_s = account.parallel_s.min(wall_s);
        account.outside_mpi_s = outside_mpi_s.unwrap_or(wall_s);
        account.serial_s = (account.outside_mpi_s - account.parallel_s).max(0.0);
        account.serial_functions = analysis.profile.serial_functions(process, &analysis.code);
        (!account.by_site.is_empty()).then_some(account)
    }

    fn add_counts(&mut self, process: &Process, by_id: &mut BTreeMap<u32, RegionTime>) {
        let mut counted: FxHashMap<u32, BTreeMap<u32, [f64; Measure::COUNT]>> = FxHashMap::default();
        for (count, name) in process.recorded.names.counted() {
            if let Some(measure @ ..Measure::COUNT) = name.kind.checked_sub(name::FIRST_MEASURE).map(|it| it as usize) {
                let thread = count.thread.wrapping_sub(COUNTS_THREAD);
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
                region.by_thread.entry(thread).or_default().add(&share, 1.0);
            }
        }
    }

    /// The time that all of its threads had outside MPI.
    fn available_s(&self) -> f64 {
        f64::from(self.threads) * self.outside_mpi_s
    }

    fn useful_s(&self) -> f64 {
        let shares = self.by_site.values().flat_map(|region| region.by_thread.values());
        // MPI calls inside regions are in the work, and this takes them out again.
        let useful_s = self.outside_mpi_s - self.parallel_s + shares.map(|share| share.work).sum::<f64>();
        useful_s.min(self.available_s()).max(0.0)
    }
}

fn site(analysis: &Analysis, process: &Process, region: u32) -> String {
    location(analysis, process, region).map_or("[unknown]".to_owned(), |location| analysis.code.site(location))
}

/// Where the region's body starts, else the program's innermost frame when it was opened.
pub fn location(analysis: &Analysis, process: &Process, region: u32) -> Option<Location> {
    let (code, recorded) = (&analysis.code, &process.recorded);
    let paths = recorded.openmp.outwards(region).map(|region| region.path(&recorded.modules).collect());
    let stack: Vec<_> = paths.reduce(|inner, opener| join_openmp_stacks(opener, inner, code)).unwrap_or_default();
    let innermost = stack.into_iter().rfind(|&at| !is_in_openmp_runtime(code, at));
    code.locations(innermost?).last().copied()
}

/// Useful thread time over threads × time outside MPI. `None` without OpenMP.
pub fn efficiency<'a>(accounts: impl Iterator<Item = &'a Account>) -> Option<f64> {
    let (useful_s, available_s) =
        accounts.fold((0.0, 0.0), |sums, it| (sums.0 + it.useful_s(), sums.1 + it.available_s()));
    (available_s > 0.0).then(|| useful_s / available_s)
}

impl Analysis {
    /// The selected processes that were in a parallel region.
    pub(crate) fn openmp(&self) -> impl Iterator<Item = (&Process, &Account)> {
        self.job.processes.iter().zip(self.openmp_accounts()).filter_map(|(process, it)| Some((process, it.as_ref()?)))
    }

    pub(crate) fn openmp_of(&self, process: &Process) -> &Option<Account> {
        &self.openmp_accounts()[process.index]
    }

    pub(crate) fn has_replayed_openmp(&self) -> bool {
        self.memo.get::<Vec<Option<Account>>>().is_some()
    }

    /// The first call replays the records.
    fn openmp_accounts(&self) -> &[Option<Account>] {
        self.memo.get_or_init::<Vec<Option<Account>>>(|| {
            let has_regions = self.selected().any(|process| !process.recorded.openmp.0.is_empty());
            let outside_mpi_s = if has_regions { self.outside_mpi_s() } else { BTreeMap::new() };
            let account = |process: &Process| Account::of(self, process, outside_mpi_s.get(&process.index).copied());
            self.map_processes("Replaying OpenMP", |it| self.selection.has_process(it).then(|| account(it))?)
        })
    }
}
