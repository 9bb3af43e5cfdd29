//! A rank with more work than the others, which they wait for.
//!
//! Waits alone prove nothing: ranks that take turns, or lose their cores, wait too. So a function counts only where
//! the rank that is blamed for it has more of it than the others do, both in CPU time and in wall time.

mod evidence;

use std::collections::BTreeMap;

use kymo_job::mpi::SiteId;
use kymo_job::{FunctionId, Process, ProcessIndex, SourceSite, ThreadNumber};
use kymo_waits::{Activities, Activity, State, WorldBlame};
use rustc_hash::FxHashMap;

use super::mpi_call::MpiCall;
use crate::Analysis;
use crate::finding::{Finding, ranks_of};
use evidence::{Straggler, Victims};

const MOST_NAMED: usize = 3;
const LEAST_GAIN_SHARE: f64 = 0.05;
const LEAST_GAIN_S: f64 = 0.02;
const LEAST_DEVIATIONS: f64 = 3.0;
const LEAST_RATIO: f64 = 1.1;
/// On shared cores the same work takes uneven CPU time.
const LEAST_RATIO_IF_BUSY: f64 = 1.5;
const BUSY_STRETCH: f64 = 1.15;
/// Time that raises no samples is estimated, and less of it than this may be error.
const LEAST_UNSAMPLED_EXCESS_S: f64 = 0.05;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Work {
    Function(FunctionId),
    /// Asleep in a call that the function made.
    Sleep(FunctionId),
    Blocked,
    System,
    Unsampled,
}

impl Work {
    fn of(activity: Activity, activities: &Activities) -> Option<Self> {
        match activity {
            Activity::Blocked => Some(Self::Blocked),
            Activity::System => Some(Self::System),
            Activity::Unsampled => Some(Self::Unsampled),
            _ if activity.state() == State::Asleep => activities.location(activity).map(|it| Self::Sleep(it.function)),
            _ => activities.location(activity).map(|location| Self::Function(location.function)),
        }
    }
}

/// One process's work, in the threads that call MPI and those that they waited for.
#[derive(Default)]
struct Load {
    seconds: BTreeMap<Work, f64>,
    preempted_s: f64,
    cpu_s: f64,
    period_s: f64,
    /// The waiting that it is to blame for, over all ranks.
    caused_s: BTreeMap<Activity, f64>,
}

impl Load {
    /// Wall time for each second of the work, which exceeds 1 by the process's waits for a core.
    fn stretch(&self, work: Work) -> f64 {
        if matches!(work, Work::Blocked | Work::Sleep(_)) { 1.0 } else { 1.0 + self.preempted_s / self.cpu_s.max(1e-9) }
    }
}

/// A kind of work that some ranks have too much of.
struct Excess {
    work: Work,
    /// Processes, the one that caused the most waiting first.
    culprits: Vec<ProcessIndex>,
    caused_s: f64,
    /// The wall time that the first culprit would shed if the work were spread evenly.
    surplus_s: f64,
    own_s: f64,
    others_s: f64,
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let (blame, activities) = (analysis.blame(), analysis.activities());
    let mut findings: Vec<_> = blame.worlds.iter().flat_map(|world| in_world(analysis, activities, world)).collect();
    findings.sort_by(|a, b| b.gain_s.partial_cmp(&a.gain_s).unwrap_or(std::cmp::Ordering::Equal));
    findings.truncate(MOST_NAMED);
    findings
}

fn in_world(analysis: &Analysis, activities: &Activities, world: &WorldBlame) -> Vec<Finding> {
    let loads = loads(activities, world);
    let mut by_culprit: BTreeMap<ProcessIndex, Vec<Excess>> = BTreeMap::new();
    excesses(activities, &loads).for_each(|excess| by_culprit.entry(excess.culprits[0]).or_default().push(excess));
    let gain = |(process, excesses): (ProcessIndex, Vec<Excess>)| {
        // A rank that works longer is also without a core for longer.
        let preempted_s = loads[&process].caused_s.get(&Activity::Preempted).copied().unwrap_or(0.0);
        let caused_s = excesses.iter().map(|excess| excess.caused_s).sum::<f64>() + preempted_s;
        let gain_s = (caused_s / loads.len() as f64).min(excesses.iter().map(|excess| excess.surplus_s).sum());
        let worst = excesses.into_iter().max_by(|a, b| a.caused_s.total_cmp(&b.caused_s))?;
        let run_s = world.run_s(&analysis.job.processes[process.0]);
        (gain_s >= LEAST_GAIN_S.max(run_s * LEAST_GAIN_SHARE)).then_some((gain_s, worst))
    };
    let mut gains: Vec<_> = by_culprit.into_iter().filter_map(gain).collect();
    gains.sort_by(|a, b| b.0.total_cmp(&a.0));
    let finding = |(gain_s, worst): (f64, Excess)| describe(analysis, world, &loads, &worst, gain_s);
    gains.into_iter().take(MOST_NAMED).filter_map(finding).collect()
}

/// Each process's work, and the waiting that it is to blame for.
fn loads(activities: &Activities, world: &WorldBlame) -> BTreeMap<ProcessIndex, Load> {
    let mut loads: BTreeMap<ProcessIndex, Load> = BTreeMap::new();
    for thread in &world.threads {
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
    let mut by_root = vec![0.0; world.waits.len()];
    for waits in &world.waits {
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

fn excesses(activities: &Activities, loads: &BTreeMap<ProcessIndex, Load>) -> impl Iterator<Item = Excess> {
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
            *caused.entry(work).or_default().entry(process).or_default() += seconds;
        }
    }
    let is_busy = loads.values().any(|load| load.stretch(Work::System) > BUSY_STRETCH);
    let (ranks, least_ratio) = (loads.len() as f64, if is_busy { LEAST_RATIO_IF_BUSY } else { LEAST_RATIO });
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

fn describe(
    analysis: &Analysis,
    world: &WorldBlame,
    loads: &BTreeMap<ProcessIndex, Load>,
    excess: &Excess,
    gain_s: f64,
) -> Option<Finding> {
    let (victims, processes) = (victims(analysis, world, excess)?, &analysis.job.processes);
    let culprits = || excess.culprits.iter().map(|&process| &processes[process.0]);
    let first: &Process = culprits().next()?;
    let (mut thread, mut state) = (None, State::User);
    let (site, advice) = match excess.work {
        Work::Function(_) | Work::Sleep(_) => {
            let caused = loads[&first.index].caused_s.iter().map(|(&activity, &seconds)| (activity, seconds));
            let caused = Vec::from_iter(caused.filter(|it| Work::of(it.0, analysis.activities()) == Some(excess.work)));
            let site = analysis.code.source_site(largest(&caused, |it| analysis.activities().location(it))??);
            thread = other_thread(first, &caused);
            state = largest(&caused, Activity::state)?;
            let function = kymo_symbols::shorten(&site.function);
            let advice = match state {
                State::Asleep => format!("Shorten or overlap the sleep or I/O of {function}."),
                State::Kernel => {
                    format!("Cut the page faults or system calls of {function}, or spread them over the ranks.")
                }
                State::User if thread.is_some() => {
                    format!("Spread the work of {function} evenly over ranks and threads.")
                }
                State::User => format!("Spread the work of {function} evenly over the ranks."),
            };
            (site, advice)
        }
        Work::Blocked => (
            SourceSite::named(evidence::BLOCKED),
            "Find its sleep or I/O with `kymo run --io`, and shorten or overlap that.".into(),
        ),
        Work::System => (
            SourceSite::named(evidence::SYSTEM),
            "Find its page faults or system calls with `kymo run --heap --io`.".into(),
        ),
        Work::Unsampled => (
            SourceSite::named(evidence::UNSAMPLED),
            "Run again with more samples (`--rate`), to see which function it is.".into(),
        ),
    };
    let sites = [site].into_iter().chain(victims.call.sites()).collect();
    let mut others = loads.keys().filter(|&&process| process != first.index);
    let evidence = Straggler {
        rank: first.rank.unwrap_or_default(),
        job: first.shown_job,
        alike: ranks_of(culprits().skip(1)),
        thread,
        is_in_kernel: state == State::Kernel,
        is_asleep: state == State::Asleep,
        own_s: excess.own_s,
        others_s: excess.others_s,
        only_other_rank: others
            .next()
            .filter(|_| loads.len() == 2)
            .map(|&only| processes[only.0].rank.unwrap_or_default()),
        victims,
    };
    let finding = Finding {
        ranks: ranks_of(culprits()),
        sites,
        gain_s: Some(gain_s),
        advice: Some(advice),
        ..Finding::default()
    };
    Some(finding.with_evidence(evidence))
}

/// In words, who did most of it. `None` if that is the late thread itself.
fn other_thread(process: &Process, caused: &[(Activity, f64)]) -> Option<String> {
    let thread_of = |activity: Activity| activity.thread(ThreadNumber::ANY);
    let most = largest(caused, thread_of).filter(|&thread| thread != ThreadNumber::ANY)?;
    let is_alone = largest(caused, |it| thread_of(it) == most)?;
    Some(if is_alone { process.thread_in_words(most) } else { "its other threads".to_owned() })
}

/// The key whose activities have the most seconds.
fn largest<Key: Ord>(activities: &[(Activity, f64)], key: impl Fn(Activity) -> Key) -> Option<Key> {
    let mut sums: BTreeMap<Key, f64> = BTreeMap::new();
    activities.iter().for_each(|&(activity, seconds)| *sums.entry(key(activity)).or_default() += seconds);
    sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
}

/// `None` if neither a culprit nor a victim is selected.
fn victims(analysis: &Analysis, world: &WorldBlame, excess: &Excess) -> Option<Victims> {
    let mut is_culprit = vec![false; analysis.job.processes.len()];
    excess.culprits.iter().for_each(|&process| is_culprit[process.0] = true);
    let is_theirs = |root: Option<u32>| {
        let late = root.and_then(|root| world.waits[root as usize].key.late);
        late.is_some_and(|thread| is_culprit[world.thread(thread).process.0])
    };
    let (mut by_process, mut by_site) = (BTreeMap::<ProcessIndex, f64>::new(), BTreeMap::<SiteId, f64>::new());
    for waits in world.waits.iter().filter(|waits| !is_culprit[world.thread(waits.thread).process.0]) {
        let share: f32 = waits.roots.iter().filter(|root| is_theirs(root.0)).map(|root| root.1).sum();
        if share > 0.0 && waits.waited_s > 0.0 {
            *by_process.entry(world.thread(waits.thread).process).or_default() += waits.waited_s * f64::from(share);
            *by_site.entry(waits.key.site).or_default() += waits.waited_s * f64::from(share);
        }
    }
    let processes = &analysis.job.processes;
    by_process.keys().chain(&excess.culprits).find(|&&process| analysis.job.is_selected(&processes[process.0]))?;
    let (&site, &site_s) = by_site.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    let (all_s, first) = (by_process.values().sum::<f64>(), &processes[by_process.keys().next()?.0]);
    Some(Victims {
        count: by_process.len(),
        first_rank: first.rank.unwrap_or_default(),
        share_of_time: (all_s / by_process.len() as f64 / world.run_s(first)).min(1.0),
        call: MpiCall::new(analysis, site),
        share_in_call: site_s / all_s,
    })
}
