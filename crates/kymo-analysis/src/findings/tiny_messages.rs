//! So many small messages that the cost of each call adds up.

use kymo_format::mpi::{Traffic, size_class};
use kymo_job::mpi::SiteId;
use kymo_job::{Process, ProcessIndex, ThreadNumber};
use kymo_waits::{Activity, Cause, WorldBlame};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::mpi_call::MpiCall;
use crate::Analysis;
use crate::finding::{Evidence, Finding};

/// A message of fewer bytes costs much the same whatever its size.
const TINY_BYTES: u64 = 1024;
const LEAST_MESSAGES: u64 = 10_000;
const LEAST_TINY_SHARE: f64 = 0.8;
/// A site with fewer calls has too few messages to be worth packing together.
const LEAST_CALLS: u64 = 1_000;
/// A call that takes longer is slow for another reason.
const MOST_CALL_S: f64 = 50e-6;
/// A recorded call reads the clock in the middle of its wrapper's work on either side. A counted one leaves that work out.
const HOOK_SHARE_INSIDE: f64 = 0.5;
const LEAST_GAIN_SHARE: f64 = 0.1;
const LEAST_GAIN_S: f64 = 0.005;

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    analysis.blame().worlds.iter().filter_map(|world| in_world(analysis, world)).collect()
}

fn in_world(analysis: &Analysis, world: &WorldBlame) -> Option<Finding> {
    let mut processes: Vec<&Process> =
        world.threads.iter().map(|thread| &analysis.job.processes[thread.process.0]).collect();
    processes.dedup_by_key(|process| process.index);
    let (mut tiny, mut tiny_bytes, mut all) = (0u64, 0u64, 0u64);
    let threads = processes.iter().flat_map(|process| analysis.mpi_totals().of(process).threads.values());
    for (flow, totals) in
        threads.flat_map(|thread| &thread.flows).filter(|(flow, _)| flow.traffic != Traffic::Collective)
    {
        all = all.saturating_add(totals.count);
        if flow.size_class < size_class(TINY_BYTES) {
            (tiny, tiny_bytes) = (tiny.saturating_add(totals.count), tiny_bytes.saturating_add(totals.bytes));
        }
    }
    if tiny < LEAST_MESSAGES || (tiny as f64) < all as f64 * LEAST_TINY_SHARE {
        return None;
    }

    let for_work = waits_for_work(world);
    let mut by_site: FxHashMap<SiteId, f64> = FxHashMap::default();
    let mut cost = |process: &Process| {
        let mut cost_s = 0.0;
        for (&thread, totals) in &analysis.mpi_totals().of(process).threads {
            let hook_ticks = process.recorded.thread_costs.get(&thread).map_or(0, |cost| cost.hook_ticks);
            let hooks_s = process.recorded.timeline.duration_s(hook_ticks) * process.selected_share();
            let recorded_calls: f64 = totals.calls.values().map(|it| it.recorded_calls as f64).sum();
            for (&site, it) in
                totals.calls.iter().filter(|(_, it)| it.calls >= LEAST_CALLS && it.bytes / it.calls < 2 * TINY_BYTES)
            {
                let waited_s = for_work.get(&(process.index, thread, site)).copied().unwrap_or(0.0);
                let recording_s = hooks_s * HOOK_SHARE_INSIDE * it.recorded_calls as f64 / recorded_calls.max(1.0);
                let site_s = (process.recorded.timeline.duration_s(it.ticks) - waited_s - recording_s)
                    .clamp(0.0, it.calls as f64 * MOST_CALL_S);
                cost_s += site_s;
                *by_site.entry(site).or_default() += if it.bytes > 0 { site_s } else { 0.0 };
            }
        }
        (cost_s, world.run_s(process), process.rank)
    };
    // The gain is the smallest saving among the ranks that take part: those with a quarter of the largest, or more.
    let mut costs: Vec<_> = processes.iter().filter(|it| analysis.job.is_selected(it)).map(|it| cost(it)).collect();
    let most_s = costs.iter().map(|cost| cost.0).fold(0.0, f64::max);
    costs.retain(|cost| cost.0 >= most_s / 4.0);
    let &(gain_s, run_s, _) = costs.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
    let (site, _) = by_site.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)))?;
    if gain_s < LEAST_GAIN_S.max(run_s * LEAST_GAIN_SHARE) {
        return None;
    }
    let call = MpiCall::new(analysis, site);
    let finding = Finding {
        ranks: costs.iter().filter_map(|&(.., rank)| rank).collect(),
        sites: call.sites().collect(),
        gain_s: Some(gain_s),
        advice: Some("Pack what goes to one rank into one buffer, and send that.".to_owned()),
        ..Finding::default()
    };
    let share_of_time = (gain_s / run_s).min(1.0);
    Some(finding.with_evidence(TinyMessages { messages: tiny, mean_bytes: tiny_bytes / tiny, share_of_time, call }))
}

#[derive(Serialize)]
struct TinyMessages {
    messages: u64,
    mean_bytes: u64,
    share_of_time: f64,
    /// The call in which the tiny messages cost the most.
    call: MpiCall,
}

impl Evidence for TinyMessages {
    const KIND: &str = "tiny_messages";

    fn text(&self, finding: &Finding) -> String {
        let Self { messages, mean_bytes, share_of_time, call } = self;
        format!(
            "{messages} tiny messages, of {mean_bytes} bytes on average, take {:.0}% of the time, most of all in {call}. \
             Sending many as one would save about {:.2} s.",
            100.0 * share_of_time,
            finding.saves_s(),
        )
    }
}

/// By process, thread and site: the waiting that other MPI calls did not cause, which packing would not remove.
fn waits_for_work(world: &WorldBlame) -> FxHashMap<(ProcessIndex, ThreadNumber, SiteId), f64> {
    let mut sums = FxHashMap::default();
    for waits in &world.waits {
        let is_work = |cause: &&(Cause, f64)| {
            !matches!(cause.0, Some((_, Activity::Call(_) | Activity::OtherMpi | Activity::Kymo)))
        };
        let thread = world.thread(waits.thread);
        *sums.entry((thread.process, thread.thread, waits.key.site)).or_default() +=
            world.causes(waits).iter().filter(is_work).map(|cause| cause.1).sum::<f64>();
    }
    sums
}
