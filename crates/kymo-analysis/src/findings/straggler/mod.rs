//! A rank with more work than the others, which they wait for.

mod common_caller;
mod evidence;

use std::collections::BTreeMap;

use kymo_job::mpi::SiteId;
use kymo_job::{Process, ProcessIndex, SourceSite, ThreadNumber};
use kymo_waits::{Activity, State, WorldBlame};

use super::mpi_call::MpiCall;
use super::off_cpu::Remedy;
use super::rank_loads::{Excess, RankLoads, Work, largest};
use super::turns;
use crate::Analysis;
use crate::finding::{Finding, ranks_of};
use crate::fixes::Fix;
use evidence::{Straggler, Victims};

const MOST_NAMED: usize = 3;
const LEAST_GAIN_SHARE: f64 = 0.01;
/// A function with less of a rank's whole surplus is only one of many that have it.
const LEAST_SHARE_OF_SURPLUS: f64 = 0.6;
/// No core is slower than its like by more.
const MOST_CORE_FACTOR: f64 = 4.0;

/// A rank's excess, and what mending it would gain.
struct Case<'a> {
    excess: &'a Excess,
    gain_s: f64,
    /// Whether the gain is that of removing the work, and not of evening it out.
    is_removed: bool,
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let mut findings = Vec::from_iter(RankLoads::of_all_jobs(analysis).flat_map(|ranks| in_job(analysis, &ranks)));
    findings.sort_by(|a, b| b.saves_s().total_cmp(&a.saves_s()));
    findings.truncate(MOST_NAMED);
    findings
}

fn in_job(analysis: &Analysis, ranks: &RankLoads) -> Vec<Finding> {
    let mut by_culprit: BTreeMap<ProcessIndex, Vec<&Excess>> = BTreeMap::new();
    ranks.excesses.iter().for_each(|excess| by_culprit.entry(excess.culprits[0]).or_default().push(excess));
    let mut cases = Vec::from_iter(by_culprit.values().filter_map(|excesses| Case::of(analysis, ranks, excesses)));
    // Ranks that run one after another, or whose messages stall, are each late in turn.
    let in_turn_s = turns::serialised_gain_s(analysis, ranks).unwrap_or(0.0) + analysis.gains().of(&Fix::Progress);
    let stands_alone = |case: &Case| case.is_removed || case.gain_s > 2.0 * in_turn_s;
    cases.retain(|case| case.gain_s >= analysis.least_gain_s(LEAST_GAIN_SHARE) && stands_alone(case));
    cases.sort_by(|a, b| b.gain_s.total_cmp(&a.gain_s));
    cases.iter().take(MOST_NAMED).filter_map(|case| describe(analysis, ranks, case)).collect()
}

impl<'a> Case<'a> {
    /// `excesses` are those of one rank.
    fn of(analysis: &Analysis, ranks: &RankLoads, excesses: &[&'a Excess]) -> Option<Self> {
        let all = excesses.iter().copied().find(|excess| excess.work == Work::All);
        let parts = excesses.iter().copied().filter(|excess| excess.work != Work::All);
        // What is lost by taking turns is another fault.
        let of_all_s = ranks.even_gain_s(analysis, None)? - ranks.turns_gain_s(analysis);
        let of_all = all.map(|excess| Self { excess, gain_s: of_all_s, is_removed: false });
        let Some(worst) = parts.clone().max_by(|a, b| a.caused_s.total_cmp(&b.caused_s)) else { return of_all };
        let function = worst.work.function();
        let surplus_s: f64 = parts.filter(|it| it.work.function() == function).map(|it| it.surplus_s).sum();
        if all.is_some_and(|all| surplus_s < LEAST_SHARE_OF_SURPLUS * all.surplus_s) {
            return of_all;
        }
        let caused = caused(analysis, ranks, worst);
        let is_removable = largest(&caused, |it| it.state() != State::User)?;
        let removed_s = analysis.gains().get(&Fix::Remove(function)).filter(|_| is_removable);
        let evened_s = ranks.even_gain_s(analysis, function).filter(|_| function.is_some());
        // Where another rank is as late for other work, mending this one alone gains nothing.
        let evened_s =
            evened_s.filter(|&evened_s| all.is_none() || evened_s >= of_all_s / 2.0).or(all.map(|_| of_all_s));
        Some(Self { excess: worst, gain_s: removed_s.or(evened_s)?, is_removed: removed_s.is_some() })
    }
}

/// The waiting that the first culprit is blamed for, in the excess's function or else in its kind of work.
fn caused(analysis: &Analysis, ranks: &RankLoads, excess: &Excess) -> Vec<(Activity, f64)> {
    let is_alike = |work: Work| match excess.work {
        Work::All => true,
        Work::Function(_) | Work::Sleep(_) => work.function() == excess.work.function(),
        other => work == other,
    };
    let caused = ranks.loads[&excess.culprits[0]].caused_s.iter().map(|(&activity, &seconds)| (activity, seconds));
    caused.filter(|it| Work::of(it.0, analysis.activities()).is_some_and(is_alike)).collect()
}

/// Whether the rank's whole surplus lies in its functions as their time on the other ranks does.
fn is_slower_in_everything(ranks: &RankLoads, process: ProcessIndex) -> bool {
    let mut others_s: BTreeMap<Work, f64> = BTreeMap::new();
    for (&work, seconds) in ranks.loads.iter().filter(|it| *it.0 != process).flat_map(|(_, load)| &load.seconds) {
        *others_s.entry(work).or_default() += seconds / (ranks.loads.len() - 1) as f64;
    }
    let own_s = &ranks.loads[&process].seconds;
    let of = |times: &BTreeMap<Work, f64>, work| times.get(&work).copied().unwrap_or(0.0);
    let factor = of(own_s, Work::All) / of(&others_s, Work::All);
    let unlike_s: f64 = own_s.iter().map(|(&work, own_s)| (own_s - factor * of(&others_s, work)).max(0.0)).sum();
    factor <= MOST_CORE_FACTOR && unlike_s < (of(own_s, Work::All) - of(&others_s, Work::All)) / 4.0
}

fn describe(analysis: &Analysis, ranks: &RankLoads, &Case { excess, gain_s, is_removed }: &Case) -> Option<Finding> {
    let (victims, processes) = (victims(analysis, ranks.blame, excess)?, &analysis.job.processes);
    let culprits = || excess.culprits.iter().map(|&process| &processes[process.0]);
    let (first, activities): (&Process, _) = (culprits().next()?, analysis.activities());
    let mut caused = caused(analysis, ranks, excess);
    let work = largest(&caused, |it| Work::of(it, activities))??;
    caused.retain(|it| {
        Work::of(it.0, activities)
            .is_some_and(|it| it == work || it.function().is_some_and(|it| Some(it) == work.function()))
    });
    let (thread, is_spread) = (other_thread(first, &caused), excess.work == Work::All);
    let is_off_cpu = !is_spread && largest(&caused, |it| it.state() != State::User)?;
    let state = match is_off_cpu {
        true => {
            largest(&Vec::from_iter(caused.iter().copied().filter(|it| it.0.state() != State::User)), Activity::state)?
        }
        false => State::User,
    };
    let line = largest(&caused, |it| activities.location(it))?;
    let caller = is_spread.then(|| common_caller::of(analysis, ranks, excess)).flatten();
    let site = match (caller.or(line), work) {
        (Some(line), _) => analysis.code.source_site(line),
        (None, Work::Blocked) => SourceSite::named(evidence::BLOCKED),
        (None, Work::System) => SourceSite::named(evidence::SYSTEM),
        (None, _) => SourceSite::named(evidence::UNSAMPLED),
    };
    let is_slower_in_everything = !is_off_cpu && is_slower_in_everything(ranks, first.index);
    let (function, mut callee) = (kymo_symbols::shorten(&site.function), None);
    let advice = match line {
        _ if is_spread => "Give it a smaller part of the problem, unless another core cures it.".to_owned(),
        _ if is_off_cpu => {
            let remedy = Remedy::of(analysis, line, state == State::Kernel);
            callee = remedy.callee;
            remedy.advice
        }
        None => "Run again with more samples (`--rate`), to see which function it is.".to_owned(),
        Some(_) if thread.is_some() => format!("Spread the work of {function} evenly over ranks and threads."),
        Some(_) => format!("Spread the work of {function} evenly over the ranks."),
    };
    let sites = [site].into_iter().chain(victims.call.sites()).collect();
    let mut others = ranks.loads.keys().filter(|&&process| process != first.index);
    let alike = ranks.excesses.iter().filter(|it| it.culprits[0] == first.index && !is_spread);
    let alike =
        alike.filter(|it| it.work == excess.work || it.work.function().is_some_and(|it| Some(it) == work.function()));
    let [own_s, others_s] = alike.fold([0.0; 2], |sum, it| [sum[0] + it.own_s, sum[1] + it.others_s]);
    let evidence = Straggler {
        rank: first.rank.unwrap_or_default(),
        job: first.shown_job,
        alike: ranks_of(culprits().skip(1)),
        thread,
        is_in_kernel: state == State::Kernel,
        is_asleep: state == State::Asleep,
        callee,
        is_spread,
        is_caller: caller.is_some(),
        is_slower_in_everything,
        is_removed,
        own_s: if is_spread { excess.own_s } else { own_s },
        others_s: if is_spread { excess.others_s } else { others_s },
        only_other_rank: others
            .next()
            .filter(|_| ranks.loads.len() == 2)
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
