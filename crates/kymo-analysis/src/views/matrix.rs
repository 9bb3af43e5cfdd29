//! The `messages` table between groups of ranks, without the row for every pair that a collective would make.

use std::collections::BTreeMap;

use kymo_format::mpi::Target;
use kymo_job::Rank;
use rustc_hash::FxHashMap;

use crate::{Analysis, MessageTotal};

/// How many of a communicator's members each group has.
type Census = BTreeMap<usize, u64>;

impl Analysis {
    /// By kind, sender's group and receiver's group. `group_of` takes a job, where there are several, and a rank.
    pub fn message_matrix(
        &self,
        group_of: impl Fn(Option<u32>, Option<Rank>) -> usize,
    ) -> BTreeMap<(&str, usize, usize), MessageTotal> {
        let mut cells: FxHashMap<_, MessageTotal> = FxHashMap::default();
        // Processes share their lists of members, so a list's address names it.
        let mut censuses: FxHashMap<(Option<u32>, *const [u32]), Census> = FxHashMap::default();
        for (process, _, flow, totals) in self.mpi_totals().flows(&self.job) {
            let group_of = |rank| group_of(process.shown_job, rank);
            let mut add = |sender, receiver, pairs: u64| {
                let (count, bytes) = (totals.count.saturating_mul(pairs), totals.bytes.saturating_mul(pairs));
                cells.entry((flow.kind(), sender, receiver)).or_default().add(count, bytes);
            };
            let Target::Others(group) = flow.to else {
                flow.pairs(process).for_each(|(sender, receiver)| add(group_of(sender), group_of(receiver), 1));
                continue;
            };
            let members = process.recorded.mpi.definitions.group(group).unwrap_or_default();
            let census = censuses.entry((process.shown_job, members)).or_insert_with(|| {
                let mut census = BTreeMap::new();
                members.iter().for_each(|&rank| *census.entry(group_of(Some(Rank(rank)))).or_default() += 1);
                census
            });
            let (own, itself) = (group_of(process.rank), members.len() as u64 - process.fan_out(flow.to));
            census.iter().for_each(|(&group, &ranks)| add(own, group, ranks - if group == own { itself } else { 0 }));
        }
        for process in self.job.selected() {
            let group_of = |rank| group_of(process.shown_job, rank);
            for (direction, totals) in
                self.call_times().of(process).iter().flat_map(|measured| &measured.transfers.totals)
            {
                let (sender, receiver, kind) = direction.columns(process.rank);
                cells.entry((kind, group_of(sender), group_of(receiver))).or_default().add(totals.count, totals.bytes);
            }
        }
        cells.into_iter().filter(|(_, total)| total.count > 0).collect()
    }
}
