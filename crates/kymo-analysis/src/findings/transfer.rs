//! Moving the data is what takes the time.

use std::collections::BTreeMap;

use kymo_job::mpi::SiteId;
use serde::Serialize;

use super::mpi_call::MpiCall;
use super::tiny_messages;
use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};
use crate::fixes::{Fix, Suspects};
use crate::wording::sizes;

/// Every job moves some data.
const LEAST_GAIN_SHARE: f64 = 0.1;
/// Calls that move less than this are slow for another reason, such as a partner without a core.
const LEAST_BYTES_A_SECOND: f64 = 10e6;

pub fn suspects(analysis: &Analysis) -> Suspects {
    Vec::from_iter(analysis.job.worlds().next().map(|_| (Fix::IdealNetwork, analysis.ideal_network())))
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    Vec::from_iter(in_experiment(analysis))
}

fn in_experiment(analysis: &Analysis) -> Option<Finding> {
    let gains = analysis.gains();
    // Those two have findings of their own.
    let gain_s = gains.of(&Fix::IdealNetwork) - gains.of(&Fix::Progress) - gains.of(&Fix::FewerMessages);
    if gain_s < analysis.least_gain_s(LEAST_GAIN_SHARE) {
        return None;
    }
    let (tiny, mut by_site, mut bytes) = (tiny_messages::sites(analysis), BTreeMap::<SiteId, f64>::new(), 0.0);
    let mut processes = Vec::new();
    for (process, thread, site, totals) in analysis.mpi_totals().calls(&analysis.job) {
        if analysis.is_communication(site) && !tiny.contains(&site) {
            let waiting = analysis.blame().waiting(analysis.mpi_sites(), process, thread, site, totals);
            let unsure_s = waiting.wait_s.unwrap_or(0.0) + waiting.unmatched_s;
            *by_site.entry(site).or_default() +=
                (process.recorded.timeline.duration_s(totals.ticks) - unsure_s).max(0.0);
            bytes += totals.bytes as f64;
            processes.push(process);
        }
    }
    processes.dedup_by_key(|process| process.index);
    let ((&site, &site_s), all_s) = (by_site.iter().max_by(|a, b| a.1.total_cmp(b.1))?, by_site.values().sum::<f64>());
    let preempted_s = processes.iter().flat_map(|it| it.working_threads()).filter_map(|it| it.preempted_s).sum::<f64>();
    if bytes < LEAST_BYTES_A_SECOND * all_s || preempted_s > all_s {
        return None;
    }
    let (call, ranks) = (MpiCall::new(analysis, site), processes.len() as f64);
    let finding = Finding {
        ranks: ranks_of(processes),
        sites: call.sites().collect(),
        gain_s: Some(gain_s),
        advice: Some("Send only what the other rank needs, or send it less often.".to_owned()),
        ..Finding::default()
    };
    let (wall_s, bytes) = (analysis.job.selected_wall_s(), (bytes / ranks) as u64);
    Some(finding.with_evidence(Transfer { call, call_s: site_s / ranks, transfer_s: all_s / ranks, wall_s, bytes }))
}

/// Its figures are means over the ranks.
#[derive(Serialize)]
struct Transfer {
    /// The call with the most transfer time, and that time.
    call: MpiCall,
    call_s: f64,
    transfer_s: f64,
    wall_s: f64,
    /// Sent and received.
    bytes: u64,
}

impl Evidence for Transfer {
    const KIND: &str = "transfer";

    fn text(&self, finding: &Finding) -> String {
        let Self { call, call_s, transfer_s, wall_s, bytes } = self;
        format!(
            "{call} moves data for {call_s:.2} s of {wall_s:.2} s, with no waiting in that. A rank sends and receives {} in \
             all, at {}/s. If that took no time, it would save about {:.2} s.",
            sizes::bytes(*bytes),
            sizes::bytes((*bytes as f64 / transfer_s) as u64),
            finding.saves_s(),
        )
    }
}
