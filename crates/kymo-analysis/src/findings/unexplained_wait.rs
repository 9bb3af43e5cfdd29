//! Much waiting that no other finding explains. It says what can be seen of it.

use std::collections::BTreeMap;

use kymo_job::mpi::SiteId;
use kymo_job::{Process, SourceSite};
use kymo_waits::Activity;
use serde::Serialize;

use super::coordinators;
use super::mpi_call::MpiCall;
use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};

const LEAST_SHARE: f64 = 0.2;
const LEAST_S: f64 = 0.05;
/// The kinds of finding whose faults make others wait.
const EXPLANATIONS: [&str; 13] = [
    "straggler",
    "moving_imbalance",
    "serialised",
    "no_progress",
    "tiny_messages",
    "transfer",
    "thread_imbalance",
    "serial",
    "tiny_regions",
    "lock_contention",
    "shared_core",
    "system_time",
    "blocked",
];

pub fn find(analysis: &Analysis, others: &[Finding]) -> Option<Finding> {
    let coordinators = coordinators::all(analysis);
    let processes = Vec::from_iter(analysis.working_processes().filter(|it| !coordinators.contains(&it.index)));
    let time = analysis.wall_time_of(processes.iter().copied());
    let share_of_time = time.waiting_s() / (time.total_s() - time.starting_mpi_s - time.paused_s);
    let wait_s = time.waiting_s() / time.total_s() * analysis.job.selected_wall_s();
    let explained_s: f64 = others.iter().filter(|it| EXPLANATIONS.contains(&it.kind)).map(Finding::size_s).sum();
    if !(share_of_time > LEAST_SHARE && wait_s >= LEAST_S) || explained_s >= wait_s / 2.0 {
        return None;
    }
    let (call, cause) = match time.mpi_waiting_s >= time.thread_waiting_s {
        true => in_mpi(analysis)?,
        false => (None, among_threads(analysis, &processes)),
    };
    let advice = match call {
        Some(_) => "See in `kymo view` what the late ranks do just before these waits.",
        None => "See in `kymo view` which threads work while the others wait.",
    };
    let finding = Finding {
        ranks: ranks_of(processes),
        sites: cause.iter().cloned().chain(call.iter().flat_map(MpiCall::sites)).collect(),
        concerns_s: Some(wait_s - explained_s),
        advice: Some(advice.to_owned()),
        ..Finding::default()
    };
    Some(finding.with_evidence(UnexplainedWait { share_of_time, call, cause }))
}

/// The call with the most waiting, and the line with the most blame.
fn in_mpi(analysis: &Analysis) -> Option<(Option<MpiCall>, Option<SourceSite>)> {
    let (mut by_site, mut by_cause) = (BTreeMap::<SiteId, f64>::new(), BTreeMap::<Activity, f64>::new());
    for world in &analysis.blame().worlds {
        let is_selected = |thread| analysis.job.is_selected(&analysis.job.processes[world.thread(thread).process.0]);
        for waits in world.waits.iter().filter(|waits| waits.waited_s > 0.0 && is_selected(waits.thread)) {
            *by_site.entry(waits.key.site).or_default() += waits.waited_s;
            for (activity, seconds) in world.causes(waits).into_iter().filter_map(|(it, s)| Some((it?.1, s))) {
                *by_cause.entry(activity.line_alone()).or_default() += seconds;
            }
        }
    }
    let (site, _) = by_site.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let cause = by_cause.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(activity, _)| {
        let stand_in = || match analysis.activities().names(activity, analysis.mpi_sites(), &analysis.code) {
            (function, _) if activity != Activity::Preempted => SourceSite::named(&function),
            (_, site) => SourceSite::named(&site),
        };
        analysis.activities().location(activity).map_or_else(stand_in, |it| analysis.code.source_site(it))
    });
    Some((Some(MpiCall::new(analysis, site)), cause))
}

/// The hottest line of the threads that were waited for.
fn among_threads(analysis: &Analysis, processes: &[&Process]) -> Option<SourceSite> {
    let mut by_function = BTreeMap::new();
    for (function, time_s) in processes.iter().flat_map(|process| analysis.path_by_function(process)) {
        *by_function.entry(function).or_insert(0.0) += time_s;
    }
    by_function
        .into_iter()
        .max_by(|a, b| f64::total_cmp(&a.1, &b.1))
        .map(|(function, _)| analysis.hottest_line(function))
}

#[derive(Serialize)]
struct UnexplainedWait {
    share_of_time: f64,
    /// `None` where threads wait for threads.
    call: Option<MpiCall>,
    cause: Option<SourceSite>,
}

impl Evidence for UnexplainedWait {
    const KIND: &str = "unexplained_wait";

    fn text(&self, _: &Finding) -> String {
        let (percent, cause) = (100.0 * self.share_of_time, self.cause.as_ref().map(SourceSite::short));
        let seen = match &self.call {
            Some(call) => format!("The ranks wait for {percent:.0}% of their time, most of all in {call}"),
            None => format!("The threads wait for one another, or are idle, for {percent:.0}% of their time"),
        };
        let cause = cause.map(|cause| format!(" What they wait for most is {cause}.")).unwrap_or_default();
        format!("{seen}, and no known pattern explains that.{cause}")
    }
}
