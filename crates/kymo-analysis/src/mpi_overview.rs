//! MPI's figures in the summary.

use std::collections::BTreeMap;

use kymo_format::mpi::{Target, Traffic};
use kymo_job::Rank;
use serde::{Deserialize, Serialize};

use crate::Analysis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MessageTotal {
    pub count: u64,
    pub bytes: u64,
}

impl MessageTotal {
    pub(crate) fn add(&mut self, count: u64, bytes: u64) {
        *self = Self { count: self.count.saturating_add(count), bytes: self.bytes.saturating_add(bytes) };
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RankPair {
    /// `None` unless the experiment has several jobs.
    pub job: Option<u32>,
    pub sender: Rank,
    /// `None` for a receiver in another job.
    pub receiver: Option<Rank>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MpiOverview {
    /// Point-to-point messages by sender and receiver, most bytes first.
    pub pairs: Vec<(RankPair, MessageTotal)>,
    pub collective: MessageTotal,
    pub one_sided: MessageTotal,
    /// For each call's name, the share of its time that was waiting.
    pub waiting_shares: BTreeMap<String, f64>,
    /// Over all ranks.
    pub wait_s: f64,
    /// The call with the most waiting, the function that made it, and the seconds.
    pub worst_wait: Option<(String, Option<String>, f64)>,
}

impl Analysis {
    /// `None` where no MPI call was recorded.
    pub fn mpi_overview(&self) -> Option<MpiOverview> {
        let mut overview = MpiOverview::default();
        let mut pairs: BTreeMap<RankPair, MessageTotal> = BTreeMap::new();
        for (process, _, flow, totals) in self.mpi_totals().flows(&self.job) {
            let sum = match (flow.traffic, flow.to, process.rank) {
                (Traffic::PointToPoint, Target::Rank(receiver), Some(sender)) => {
                    let receiver = Some(Rank(receiver)).filter(|&rank| rank < Rank::OUTSIDE);
                    pairs.entry(RankPair { job: process.shown_job, sender, receiver }).or_default()
                }
                (Traffic::Collective, ..) => &mut overview.collective,
                _ => &mut overview.one_sided,
            };
            let receivers = process.fan_out(flow.to);
            sum.add(totals.count.saturating_mul(receivers), totals.bytes.saturating_mul(receivers));
        }
        overview.pairs = pairs.into_iter().collect();
        overview.pairs.sort_by_key(|(_, total)| std::cmp::Reverse(total.bytes));

        let mut calls: BTreeMap<&str, (f64, f64)> = BTreeMap::new();
        let mut callers: BTreeMap<(&str, Option<&str>), f64> = BTreeMap::new();
        for (process, thread, id, totals) in self.mpi_totals().calls(&self.job) {
            let (site, wait_s) = (
                self.mpi_sites().get(id),
                self.blame().waiting(self.mpi_sites(), process, thread, id, totals).wait_s.unwrap_or(0.0),
            );
            let sums = calls.entry(&site.call).or_default();
            *sums = (sums.0 + wait_s, sums.1 + process.recorded.timeline.duration_s(totals.ticks));
            *callers.entry((&site.call, site.caller.map(|caller| self.code.name(caller)))).or_default() += wait_s;
            overview.wait_s += wait_s;
        }
        let worst = callers.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        overview.worst_wait = (worst.1 > 0.0).then(|| (worst.0.0.to_owned(), worst.0.1.map(str::to_owned), worst.1));
        calls.retain(|_, (wait_s, _)| *wait_s > 0.0);
        let share = |(call, (wait_s, time_s)): (&str, (f64, f64))| (call.to_owned(), (wait_s / time_s).min(1.0));
        overview.waiting_shares = calls.into_iter().map(share).collect();
        Some(overview)
    }
}
