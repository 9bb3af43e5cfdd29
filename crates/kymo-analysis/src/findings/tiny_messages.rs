//! So many small messages or collectives that the cost of each call adds up.

use std::collections::{BTreeMap, BTreeSet};

use kymo_format::mpi::{Operation, size_class};
use kymo_job::mpi::SiteId;
use kymo_waits::replay::{Change, Scenario, Work};
use serde::Serialize;

use super::mpi_call::MpiCall;
use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};
use crate::fixes::{Fix, Suspects};

/// A message of fewer bytes costs much the same whatever its size.
const TINY_BYTES: u64 = 1024;
const LEAST_MESSAGES: u64 = 10_000;
const LEAST_TINY_SHARE: f64 = 0.8;
/// A site with fewer calls in a thread has too few messages to be worth packing together.
const LEAST_CALLS: u64 = 1_000;
/// A call that takes longer is slow for another reason.
const MOST_CALL_S: f64 = 50e-6;
const LEAST_GAIN_SHARE: f64 = 0.1;
const LEAST_GAIN_S: f64 = 0.005;

/// How many tiny messages and barriers there were, and their bytes. `None` if they are few, or a minority.
fn tiny(analysis: &Analysis) -> Option<(u64, u64)> {
    let (mut tiny, mut tiny_bytes, mut all) = (0u64, 0u64, 0u64);
    let threads = analysis.job.processes.iter().flat_map(|process| analysis.mpi_totals().of(process).threads.values());
    for thread in threads {
        for (flow, totals) in &thread.flows {
            all = all.saturating_add(totals.count);
            if flow.size_class < size_class(TINY_BYTES) {
                (tiny, tiny_bytes) = (tiny.saturating_add(totals.count), tiny_bytes.saturating_add(totals.bytes));
            }
        }
        let is_barrier = |site: SiteId| analysis.mpi_sites().get(site).class.operation == Operation::Barrier;
        for (_, totals) in thread.calls.iter().filter(|(site, _)| is_barrier(**site)) {
            (tiny, all) = (tiny.saturating_add(totals.calls), all.saturating_add(totals.calls));
        }
    }
    (tiny >= LEAST_MESSAGES && tiny as f64 >= all as f64 * LEAST_TINY_SHARE).then_some((tiny, tiny_bytes))
}

/// The sites that make or complete them.
pub fn sites(analysis: &Analysis) -> BTreeSet<SiteId> {
    let threads = tiny(analysis).into_iter().flat_map(|_| &analysis.job.processes);
    let calls = threads.flat_map(|it| analysis.mpi_totals().of(it).threads.values()).flat_map(|thread| &thread.calls);
    // By site: the most calls in one thread, and all calls and bytes.
    let mut sums: BTreeMap<SiteId, (u64, f64, f64)> = BTreeMap::new();
    for (&site, totals) in calls.filter(|(site, _)| analysis.is_communication(**site)) {
        let (most, calls, bytes) = sums.entry(site).or_default();
        (*most, *calls, *bytes) = (totals.calls.max(*most), *calls + totals.calls as f64, *bytes + totals.bytes as f64);
    }
    // One wait may complete thousands of them.
    let has_only_tiny =
        sums.values().all(|&(most, calls, bytes)| most < LEAST_CALLS || bytes / calls < 2.0 * TINY_BYTES as f64);
    let is_tiny = |(site, (most, calls, bytes)): &(SiteId, (u64, f64, f64))| match analysis.mpi_sites().get(*site).class
    {
        class if class.is_wait() => has_only_tiny,
        _ => *most >= LEAST_CALLS && bytes / calls < 2.0 * TINY_BYTES as f64,
    };
    sums.into_iter().filter(is_tiny).map(|(site, _)| site).collect()
}

pub fn suspects(analysis: &Analysis) -> Suspects {
    let sites = Vec::from_iter(sites(analysis).into_iter().map(|site| (site, 1.0)));
    let change = (!sites.is_empty()).then(|| Change::removing(Work::Transfers(sites)));
    Vec::from_iter(change.map(|change| (Fix::FewerMessages, Scenario::of([change]))))
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    Vec::from_iter(in_experiment(analysis))
}

fn in_experiment(analysis: &Analysis) -> Option<Finding> {
    let wall_s = analysis.job.selected_wall_s();
    let world = analysis.blame().worlds.first().zip(analysis.job.selected().find(|it| it.recorded.mpi.is_used))?;
    let least_s = LEAST_GAIN_S.max(LEAST_GAIN_SHARE * world.0.run_s(world.1).min(wall_s));
    let gain_s = analysis.gains().get(&Fix::FewerMessages).filter(|&gain_s| gain_s >= least_s)?;
    let ((messages, bytes), sites) = (tiny(analysis)?, sites(analysis));
    let (mut by_site, mut processes, mut calls) = (BTreeMap::<SiteId, f64>::new(), Vec::new(), 0.0);
    for (process, thread, site, totals) in analysis.mpi_totals().calls(&analysis.job).filter(|it| sites.contains(&it.2))
    {
        let wait_s =
            analysis.blame().waiting(analysis.mpi_sites(), process, thread, site, totals).wait_s.unwrap_or(0.0);
        *by_site.entry(site).or_default() += (process.recorded.timeline.duration_s(totals.ticks) - wait_s).max(0.0);
        calls += totals.calls as f64;
        processes.push(process);
    }
    if by_site.values().sum::<f64>() > calls * MOST_CALL_S {
        return None;
    }
    // The place to mend is where the messages are made.
    let by_making = |(site, time_s): &(SiteId, f64)| (!analysis.mpi_sites().get(*site).class.is_wait(), *time_s);
    let (site, _) = by_site
        .into_iter()
        .max_by(|a, b| by_making(a).partial_cmp(&by_making(b)).unwrap_or(std::cmp::Ordering::Equal))?;
    let (call, is_collective) = (MpiCall::new(analysis, site), analysis.mpi_sites().get(site).class.is_collective());
    let advice = match analysis.mpi_sites().get(site).class.operation {
        Operation::Barrier => "Leave out the barriers that no result depends on.",
        _ if is_collective => "Put the values in one array, and make one call for all of them.",
        _ => "Pack what goes to one rank into one buffer, and send that.",
    };
    let finding = Finding {
        ranks: ranks_of(processes),
        sites: call.sites().collect(),
        gain_s: Some(gain_s),
        advice: Some(advice.to_owned()),
        ..Finding::default()
    };
    let share_of_time = (gain_s / wall_s).min(1.0);
    Some(finding.with_evidence(TinyMessages {
        messages,
        is_collective,
        mean_bytes: bytes / messages,
        share_of_time,
        call,
    }))
}

#[derive(Serialize)]
struct TinyMessages {
    /// Each member's part in a collective counts as one.
    messages: u64,
    is_collective: bool,
    mean_bytes: u64,
    share_of_time: f64,
    /// The call in which they cost the most.
    call: MpiCall,
}

impl Evidence for TinyMessages {
    const KIND: &str = "tiny_messages";

    fn text(&self, finding: &Finding) -> String {
        let Self { messages, is_collective, mean_bytes, share_of_time, call } = self;
        format!(
            "{messages} tiny {}, of {mean_bytes} bytes on average, take {:.0}% of the time, most of all in {call}. \
             Sending many as one would save about {:.2} s.",
            if *is_collective { "collective calls" } else { "messages" },
            100.0 * share_of_time,
            finding.saves_s(),
        )
    }
}
