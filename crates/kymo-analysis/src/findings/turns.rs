//! Ranks that wait for one another in turn, though none has more work in all: `serialised` where the program makes them
//! compute one after another, and `moving_imbalance` where the load moves between them.

use std::collections::BTreeMap;

use kymo_job::mpi::SiteId;
use kymo_job::{FunctionId, ProcessIndex, SourceSite};
use kymo_waits::graph::WaitKind;
use kymo_waits::replay::Scenario;
use kymo_waits::{Activity, Waits};
use serde::Serialize;

use super::mpi_call::MpiCall;
use super::rank_loads::{RankLoads, Work, largest};
use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};
use crate::fixes::{Fix, Suspects};

/// Noise alone makes ranks take turns for some percent of a run.
const LEAST_GAIN_SHARE: f64 = 0.08;
/// Of all waiting for work. In a pipeline, as much again is the wait for its end.
const LEAST_SHARE_IN_ORDER: f64 = 0.3;
/// A wait is built into the program if it comes in this share of its site's calls.
const NEARLY_ALWAYS: f64 = 0.8;
/// A function with less of the blame is one of several that have it.
const LEAST_SHARE_OF_BLAME: f64 = 0.6;

pub fn suspects(analysis: &Analysis) -> Suspects {
    let has_partners = analysis.job.worlds().any(|world| world.members.len() > 1);
    Vec::from_iter(has_partners.then(|| (Fix::NoWaits, Scenario { has_no_waits: true, ..analysis.ideal_network() })))
}

/// The waiting for work that is no rank's standing excess.
#[derive(Default)]
struct Turns {
    by_cause: Vec<(Activity, f64)>,
    by_culprit: BTreeMap<ProcessIndex, f64>,
    by_site: BTreeMap<SiteId, f64>,
    /// The part of `by_site` that the order of the program's calls forces.
    in_order_by_site: BTreeMap<SiteId, f64>,
}

impl Turns {
    fn of(analysis: &Analysis, ranks: &RankLoads) -> Self {
        let (world, activities, mut turns) = (ranks.blame, analysis.activities(), Self::default());
        // Work that only one rank has may be a stage of a pipeline.
        let is_standing = |process: ProcessIndex, work: Work| {
            let mut excesses = ranks.excesses.iter().filter(|it| it.work == work && it.culprits.contains(&process));
            excesses.any(|excess| excess.others_s > excess.own_s * kymo_job::WORKING_SHARE)
        };
        let mut by_cause: BTreeMap<Activity, f64> = BTreeMap::new();
        for of_thread in world.waits.chunk_by(|a, b| a.thread == b.thread) {
            let thread = world.thread(of_thread[0].thread);
            if !ranks.loads.contains_key(&thread.process) {
                continue;
            }
            let totals =
                analysis.mpi_totals().of(&analysis.job.processes[thread.process.0]).threads.get(&thread.thread);
            let is_every_time = |waits: &Waits| {
                let alike =
                    of_thread.iter().filter(|it| (it.key.site, it.key.late) == (waits.key.site, waits.key.late));
                let long: u32 = alike.filter(|it| it.key.steepness > 0).map(|it| it.count).sum();
                let calls =
                    totals.and_then(|totals| totals.calls.get(&waits.key.site)).map_or(0, |it| it.recorded_calls);
                f64::from(long) >= NEARLY_ALWAYS * calls as f64
            };
            for waits in of_thread.iter().filter(|it| it.waited_s > 0.0 && it.key.kind != WaitKind::NoProgress) {
                let mut waited_s = 0.0;
                for (late, activity, seconds) in
                    world.causes(waits).into_iter().filter_map(|(it, s)| Some((it?.0, it?.1, s)))
                {
                    let process = world.thread(late).process;
                    if Work::of(activity, activities).is_some_and(|work| !is_standing(process, work)) {
                        *by_cause.entry(activity.line_alone()).or_default() += seconds;
                        *turns.by_culprit.entry(process).or_default() += seconds;
                        waited_s += seconds;
                    }
                }
                *turns.by_site.entry(waits.key.site).or_default() += waited_s;
                if waits.is_one_sided || waits.key.kind == WaitKind::LateSender && is_every_time(waits) {
                    *turns.in_order_by_site.entry(waits.key.site).or_default() += waited_s;
                }
            }
        }
        Self { by_cause: by_cause.into_iter().collect(), ..turns }
    }

    fn waited_s(&self) -> f64 {
        self.by_site.values().sum()
    }

    /// By messages, or by collectives between which only one rank runs the function.
    fn is_serialised(&self, analysis: &Analysis, ranks: &RankLoads) -> bool {
        let is_collective = |site: SiteId| analysis.mpi_sites().get(site).class.is_collective();
        let of = |wanted: bool| -> f64 {
            self.in_order_by_site.iter().filter(|it| is_collective(*it.0) == wanted).map(|it| it.1).sum()
        };
        let is_passed_round = || {
            let function = self.function(analysis).map(|(function, _)| Work::Function(function));
            of(true) >= NEARLY_ALWAYS * self.waited_s() && !ranks.excesses.iter().any(|it| Some(it.work) == function)
        };
        of(false) >= LEAST_SHARE_IN_ORDER * self.waited_s() || is_passed_round()
    }

    /// The one with the most blame, and its share of that.
    fn function(&self, analysis: &Analysis) -> Option<(FunctionId, f64)> {
        let function_of = |activity| analysis.activities().location(activity).map(|it| it.function);
        let function = largest(&self.by_cause, function_of)??;
        let own = self.by_cause.iter().filter(|it| function_of(it.0) == Some(function));
        Some((function, own.map(|it| it.1).sum::<f64>() / self.waited_s()))
    }

    /// The hottest line of each function that has much of the blame, the most first.
    fn sites(&self, analysis: &Analysis) -> Vec<SourceSite> {
        let (mut rest, mut sites) = (self.by_cause.clone(), Vec::new());
        let location = |activity| analysis.activities().location(activity);
        while let Some(Some(function)) = largest(&rest, |it| location(it).map(|it| it.function)) {
            let own =
                Vec::from_iter(rest.extract_if(.., |it| location(it.0).is_some_and(|it| it.function == function)));
            if !sites.is_empty() && own.iter().map(|it| it.1).sum::<f64>() < self.waited_s() * (1.0 - NEARLY_ALWAYS) {
                break;
            }
            sites.extend(largest(&own, location).flatten().map(|it| analysis.code.source_site(it)));
        }
        if sites.is_empty() { vec![SourceSite::named(kymo_profile::UNSAMPLED)] } else { sites }
    }
}

/// With the gain, if ranks lose enough by taking turns, and blame puts that down to their work.
fn turns(analysis: &Analysis, ranks: &RankLoads) -> Option<(Turns, f64)> {
    let least_s = analysis.least_gain_s(LEAST_GAIN_SHARE);
    let gain_s = Some(ranks.turns_gain_s(analysis)).filter(|&gain_s| gain_s >= least_s)?;
    let turns = Turns::of(analysis, ranks);
    (turns.waited_s() / ranks.loads.len() as f64 >= gain_s / 2.0).then_some((turns, gain_s))
}

pub fn serialised_gain_s(analysis: &Analysis, ranks: &RankLoads) -> Option<f64> {
    turns(analysis, ranks).filter(|(turns, _)| turns.is_serialised(analysis, ranks)).map(|(_, gain_s)| gain_s)
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    RankLoads::of_all_jobs(analysis).filter_map(|ranks| in_job(analysis, &ranks)).collect()
}

fn in_job(analysis: &Analysis, ranks: &RankLoads) -> Option<Finding> {
    let (turns, gain_s) = turns(analysis, ranks)?;
    let processes = Vec::from_iter(turns.by_culprit.keys().map(|process| &analysis.job.processes[process.0]));
    let first = processes.iter().find(|process| analysis.job.is_selected(process))?;
    let share_of_time = (turns.waited_s() / ranks.loads.len() as f64 / ranks.blame.run_s(first)).min(1.0);
    let call = |by_site: &BTreeMap<SiteId, f64>| {
        let is_message = |site: SiteId| !analysis.mpi_sites().get(site).class.is_collective();
        let weight = |(&site, &waited_s): (&SiteId, &f64)| if is_message(site) { 2.0 * waited_s } else { waited_s };
        by_site.iter().max_by(|a, b| weight(*a).total_cmp(&weight(*b))).map(|(&site, _)| MpiCall::new(analysis, site))
    };
    let (work, ranks_at_fault) = (turns.sites(analysis), ranks_of(processes.iter().copied()));
    let finding = |gain_s, advice: String, call: &MpiCall| Finding {
        ranks: ranks_at_fault.clone(),
        sites: work.iter().cloned().chain(call.sites()).collect(),
        gain_s: Some(gain_s),
        advice: Some(advice),
        ..Finding::default()
    };
    let function = kymo_symbols::shorten(&work[0].function);
    if turns.is_serialised(analysis, ranks) {
        let call = call(&turns.in_order_by_site)?;
        let advice = format!("Do the work that needs no message before {}, or send results on in pieces.", call.name);
        return Some(finding(gain_s, advice, &call).with_evidence(Serialised { work, share_of_time, call }));
    }
    let (chief, call) = (turns.function(analysis), call(&turns.by_site)?);
    let of_function =
        chief.filter(|it| it.1 >= LEAST_SHARE_OF_BLAME).and_then(|it| ranks.even_gain_s(analysis, Some(it.0)));
    let work_s = ranks.loads.values().filter_map(|load| load.seconds.get(&Work::All)).sum::<f64>();
    if turns.waited_s() < (ranks.least_ratio - 1.0) * work_s {
        return None;
    }
    let advice = format!("Share out the work of {function} again as the load moves, or in finer pieces.");
    let finding = finding(of_function.unwrap_or(gain_s), advice, &call);
    Some(finding.with_evidence(MovingImbalance { work, late_ranks: processes.len(), share_of_time, call }))
}

fn in_words(work: &[SourceSite]) -> String {
    Vec::from_iter(work.iter().take(2).map(SourceSite::short)).join(" or ")
}

#[derive(Serialize)]
struct Serialised {
    /// What the others wait for, the most first.
    work: Vec<SourceSite>,
    share_of_time: f64,
    call: MpiCall,
}

impl Evidence for Serialised {
    const KIND: &str = "serialised";

    fn text(&self, finding: &Finding) -> String {
        format!(
            "The ranks compute one after another, and do not overlap: while one is in {}, others wait in {}. They wait \
             for {:.0}% of their time. Working at once would save about {:.2} s.",
            in_words(&self.work),
            self.call,
            100.0 * self.share_of_time,
            finding.saves_s(),
        )
    }
}

#[derive(Serialize)]
struct MovingImbalance {
    work: Vec<SourceSite>,
    late_ranks: usize,
    share_of_time: f64,
    call: MpiCall,
}

impl Evidence for MovingImbalance {
    const KIND: &str = "moving_imbalance";

    fn text(&self, finding: &Finding) -> String {
        format!(
            "The ranks take turns at being late, in {}, though none has much more of that in all. They spend {:.0}% of \
             their time waiting, most of all in {}. Even work in every step would save about {:.2} s.",
            in_words(&self.work),
            100.0 * self.share_of_time,
            self.call,
            finding.saves_s(),
        )
    }
}
