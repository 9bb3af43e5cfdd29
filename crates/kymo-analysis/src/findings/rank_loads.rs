//! What each rank of a job worked on, and which of that work the others waited for.
//!
//! Waits alone prove nothing: ranks that take turns, or lose their cores, wait too. So work counts as an excess only where
//! the rank that is blamed for it has more of it than the others do, both in CPU time and in wall time.

use std::collections::{BTreeMap, BTreeSet};

use kymo_job::{FunctionId, ProcessIndex, World};
use kymo_waits::replay::{self, Change, Left, Scenario};
use kymo_waits::{Activities, Activity, State, WorldBlame};
use rustc_hash::FxHashMap;

use super::coordinators;
use crate::Analysis;
use crate::fixes::{Fix, Suspects};

/// How many jobs are suspects, and how many functions of each: by their surplus on one rank, and by their time.
const MOST_JOBS: usize = 2;
const MOST_UNEVEN: usize = 3;
const MOST_HOT: usize = 3;
const LEAST_SUSPECT_SHARE: f64 = 0.01;
const LEAST_HOT_SHARE: f64 = 0.1;
const LEAST_DEVIATIONS: f64 = 3.0;
const LEAST_RATIO: f64 = 1.1;
/// On shared cores the same work takes uneven CPU time.
const LEAST_RATIO_IF_BUSY: f64 = 1.5;
const BUSY_STRETCH: f64 = 1.15;
/// Time that raises no samples is estimated, and less of it than this may be error.
const LEAST_UNSAMPLED_EXCESS_S: f64 = 0.05;

pub fn suspects(analysis: &Analysis) -> Suspects {
    let mut worlds = Vec::from_iter(analysis.job.worlds().filter(|world| world.members.len() > 1));
    worlds.sort_by(|a, b| b.members[0].recorded_s().total_cmp(&a.members[0].recorded_s()));
    worlds.iter().take(MOST_JOBS).flat_map(|world| suspects_in(analysis, world)).collect()
}

fn suspects_in(analysis: &Analysis, world: &World) -> Suspects {
    let coordinators = coordinators::of(analysis, world);
    let workers = Vec::from_iter(world.members.iter().filter(|process| !coordinators.contains(&process.index)));
    // By function: its most time on one rank, and its mean.
    let mut times: BTreeMap<FunctionId, (f64, f64)> = BTreeMap::new();
    for (function, own_s) in workers.iter().flat_map(|process| analysis.path_by_function(process)) {
        let (most_s, mean_s) = times.entry(function).or_default();
        (*most_s, *mean_s) = (most_s.max(own_s), *mean_s + own_s / workers.len() as f64);
    }
    let largest = |size: fn(&(f64, f64)) -> f64, share: f64, most: usize| {
        let mut sizes = Vec::from_iter(times.iter().map(|(&function, times)| (function, size(times))));
        sizes.retain(|it| it.1 >= analysis.least_gain_s(share));
        sizes.sort_by(|a, b| b.1.total_cmp(&a.1));
        sizes.into_iter().take(most).map(|(function, _)| Some(function))
    };
    let uneven = largest(|(most_s, mean_s)| most_s - mean_s, LEAST_SUSPECT_SHARE, MOST_UNEVEN);
    let functions = BTreeSet::from_iter(uneven.chain(largest(|it| it.0, LEAST_HOT_SHARE, MOST_HOT)).chain([None]));
    let suspect = |function: Option<FunctionId>| {
        let left = Left::In(workers.iter().map(|process| (process.index, 0.0)).collect());
        let change = Change::new(function.map_or(replay::Work::All, replay::Work::Own), left);
        (Fix::EvenRanks(world.members[0].index, function), Scenario { evens_ranks: true, ..Scenario::of([change]) })
    };
    functions.into_iter().map(suspect).collect()
}

/// One job's ranks.
pub struct RankLoads<'a> {
    pub blame: &'a WorldBlame,
    first: ProcessIndex,
    /// Without those that only hand out work.
    pub loads: BTreeMap<ProcessIndex, Load>,
    pub excesses: Vec<Excess>,
    /// By which factor work must differ to count as uneven.
    pub least_ratio: f64,
}

impl<'a> RankLoads<'a> {
    pub fn of_all_jobs(analysis: &'a Analysis) -> impl Iterator<Item = Self> {
        analysis.job.worlds().zip(&analysis.blame().worlds).map(|(world, blame)| {
            let loads = loads(analysis.activities(), blame, &coordinators::of(analysis, &world));
            let is_busy = loads.values().any(|load| load.stretch(Work::System) > BUSY_STRETCH);
            let least_ratio = if is_busy { LEAST_RATIO_IF_BUSY } else { LEAST_RATIO };
            let excesses = excesses(analysis.activities(), &loads, least_ratio).collect();
            Self { blame, first: world.members[0].index, loads, excesses, least_ratio }
        })
    }

    /// Of evening out a function's work, or all.
    pub fn even_gain_s(&self, analysis: &Analysis, function: Option<FunctionId>) -> Option<f64> {
        analysis.gains().get(&Fix::EvenRanks(self.first, function))
    }

    /// The part of the gain of even work that is left when each rank has the same in all: what they lose by taking turns.
    pub fn turns_gain_s(&self, analysis: &Analysis) -> f64 {
        let gains = analysis.gains();
        (gains.of(&Fix::NoWaits) - gains.of(&Fix::IdealNetwork))
            .min(self.even_gain_s(analysis, None).unwrap_or(0.0))
            .max(0.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Work {
    /// All of the others together.
    All,
    Function(FunctionId),
    /// Asleep in a call that the function made.
    Sleep(FunctionId),
    Blocked,
    System,
    Unsampled,
}

impl Work {
    pub fn of(activity: Activity, activities: &Activities) -> Option<Self> {
        match activity {
            Activity::Blocked => Some(Self::Blocked),
            Activity::System => Some(Self::System),
            Activity::Unsampled => Some(Self::Unsampled),
            _ if activity.state() == State::Asleep => activities.location(activity).map(|it| Self::Sleep(it.function)),
            _ => activities.location(activity).map(|location| Self::Function(location.function)),
        }
    }

    pub fn function(self) -> Option<FunctionId> {
        if let Self::Function(function) | Self::Sleep(function) = self { Some(function) } else { None }
    }
}

/// One process's work, in the threads that call MPI and those that they waited for.
#[derive(Default)]
pub struct Load {
    pub seconds: BTreeMap<Work, f64>,
    preempted_s: f64,
    cpu_s: f64,
    period_s: f64,
    /// The waiting that it is to blame for, over all ranks.
    pub caused_s: BTreeMap<Activity, f64>,
}

impl Load {
    /// Wall time for each second of the work, which exceeds 1 by the process's waits for a core.
    fn stretch(&self, work: Work) -> f64 {
        match work {
            Work::Blocked | Work::Sleep(_) => 1.0,
            Work::All => 1.0 + self.preempted_s / self.seconds.get(&work).map_or(1e-9, |all_s| all_s.max(1e-9)),
            _ => 1.0 + self.preempted_s / self.cpu_s.max(1e-9),
        }
    }
}

/// A kind of work that some ranks have too much of.
pub struct Excess {
    pub work: Work,
    /// Processes, the one that caused the most waiting first.
    pub culprits: Vec<ProcessIndex>,
    pub caused_s: f64,
    /// The wall time that the first culprit would shed if the work were spread evenly.
    pub surplus_s: f64,
    pub own_s: f64,
    pub others_s: f64,
}

/// Each process's work, and the waiting that it is to blame for.
fn loads(
    activities: &Activities,
    world: &WorldBlame,
    left_out: &BTreeSet<ProcessIndex>,
) -> BTreeMap<ProcessIndex, Load> {
    let mut loads: BTreeMap<ProcessIndex, Load> = BTreeMap::new();
    for thread in world.threads.iter().filter(|thread| !left_out.contains(&thread.process)) {
        let (load, unsampled) = (loads.entry(thread.process).or_default(), &thread.unsampled);
        let sampled = thread.sampled_ns.iter().map(|(&activity, &nanoseconds)| (activity, nanoseconds as f64));
        let mut times: Vec<_> = sampled.collect();
        unsampled.fill(&mut times, thread.selected_outside_ns as f64, 1.0);
        for (activity, time_s) in times.into_iter().map(|(activity, nanoseconds)| (activity, nanoseconds / 1e9)) {
            match activity {
                Activity::Preempted => load.preempted_s += time_s,
                _ if activity.state() == State::Asleep => {}
                _ => load.cpu_s += time_s,
            }
            if let Some(work) = Work::of(activity, activities) {
                *load.seconds.entry(work).or_default() += time_s;
            }
        }
        if unsampled.period_s == 0.0 && thread.times.outside_ns > 0 {
            // Without samples, all of the time outside MPI is in the one sum.
            let preempted_s =
                unsampled.preempted_s * thread.selected_outside_ns as f64 / thread.times.outside_ns as f64;
            *load.seconds.entry(Work::Unsampled).or_default() -= preempted_s;
            (load.preempted_s, load.cpu_s) = (load.preempted_s + preempted_s, load.cpu_s - preempted_s);
        }
        load.period_s = unsampled.chance_period_s;
    }
    for load in loads.values_mut() {
        load.seconds.insert(Work::All, load.seconds.values().sum());
    }
    let mut by_root = vec![0.0; world.waits.len()];
    for waits in world.waits.iter().filter(|waits| !left_out.contains(&world.thread(waits.thread).process)) {
        let roots = waits.roots.iter().filter_map(|&(root, share)| Some((root? as usize, f64::from(share))));
        roots.for_each(|(root, share)| by_root[root] += waits.waited_s * share);
    }
    for (root, caused_s) in world.waits.iter().zip(by_root).filter(|(_, caused_s)| *caused_s > 0.0) {
        let Some(load) = root.key.late.and_then(|thread| loads.get_mut(&world.thread(thread).process)) else {
            continue;
        };
        for &(activity, share) in &root.direct_causes {
            *load.caused_s.entry(activity).or_default() += caused_s * f64::from(share);
        }
    }
    loads
}

fn excesses(
    activities: &Activities,
    loads: &BTreeMap<ProcessIndex, Load>,
    least_ratio: f64,
) -> impl Iterator<Item = Excess> {
    // By kind of work: its time without and with preemption, over all ranks; and the waiting that each rank caused.
    let mut sums: FxHashMap<Work, (f64, f64)> = FxHashMap::default();
    let mut caused: BTreeMap<Work, BTreeMap<ProcessIndex, f64>> = BTreeMap::new();
    for (&process, load) in loads {
        for (&work, &seconds) in &load.seconds {
            let sum = sums.entry(work).or_default();
            *sum = (sum.0 + seconds, sum.1 + seconds * load.stretch(work));
        }
        for (work, seconds) in
            load.caused_s.iter().filter_map(|(&it, seconds)| Some((Work::of(it, activities)?, seconds)))
        {
            for work in [work, Work::All] {
                *caused.entry(work).or_default().entry(process).or_default() += seconds;
            }
        }
    }
    let ranks = loads.len() as f64;
    caused.into_iter().filter_map(move |(work, by_process)| {
        let &(all_s, all_wall_s) = sums.get(&work).filter(|_| ranks > 1.0)?;
        let excess = |(process, caused_s): (ProcessIndex, f64)| {
            let load = &loads[&process];
            let (own_s, stretch) = (*load.seconds.get(&work)?, load.stretch(work));
            let (others_s, others_wall_s) =
                ((all_s - own_s) / (ranks - 1.0), (all_wall_s - own_s * stretch) / (ranks - 1.0));
            let chance_s = match work {
                Work::Function(_) | Work::Sleep(_) => {
                    LEAST_DEVIATIONS * ((own_s + others_s / (ranks - 1.0)) * load.period_s).sqrt()
                }
                Work::All => 0.0,
                _ => LEAST_UNSAMPLED_EXCESS_S,
            };
            let is_more = own_s > (others_s * least_ratio).max(others_s + chance_s)
                && own_s * stretch > others_wall_s * least_ratio;
            let surplus_s = (own_s * stretch - others_wall_s).min((own_s - others_s) * stretch) * (ranks - 1.0) / ranks;
            is_more.then(|| Excess { work, culprits: vec![process], caused_s, surplus_s, own_s, others_s })
        };
        let mut excesses: Vec<Excess> = by_process.into_iter().filter_map(excess).collect();
        excesses.sort_by(|a, b| b.caused_s.total_cmp(&a.caused_s));
        excesses.into_iter().reduce(|mut first, other| {
            first.caused_s += other.caused_s;
            first.culprits.extend(other.culprits);
            first
        })
    })
}

/// The key whose activities have the most seconds.
pub fn largest<Key: Ord>(activities: &[(Activity, f64)], key: impl Fn(Activity) -> Key) -> Option<Key> {
    let mut sums: BTreeMap<Key, f64> = BTreeMap::new();
    activities.iter().for_each(|&(activity, seconds)| *sums.entry(key(activity)).or_default() += seconds);
    sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
}
