//! Transfers between ranks, and local copies.

use kymo_format::mpi::Target;
use kymo_job::Rank;
use rustc_hash::FxHashMap;

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table};

const MOST_COLLECTIVE_PAIRS: u64 = 1 << 20;

pub fn build(analysis: &Analysis, by: By) -> Table {
    let mut rows = Aggregator::new(by, &["sender", "receiver", "kind"], &["count", "bytes", "time_s"]);
    add_flang(analysis, by, &mut rows);
    add_mpi(analysis, by, &mut rows);
    rows.finish()
}

/// Whether collectives get one row a sender. By pair, an all-to-all on 10,000 ranks would make a hundred million rows.
pub fn sums_collectives(analysis: &Analysis) -> bool {
    let to_many =
        analysis.mpi_totals().flows(&analysis.job).filter(|(_, _, flow, _)| !matches!(flow.to, Target::Rank(_)));
    let targets: FxHashMap<_, _> = to_many.map(|(process, _, flow, _)| ((process.index, flow.to), process)).collect();
    targets.into_iter().map(|((_, to), process)| process.fan_out(to)).sum::<u64>() > MOST_COLLECTIVE_PAIRS
}

fn add_mpi(analysis: &Analysis, by: By, rows: &mut Aggregator) {
    let sums_collectives = sums_collectives(analysis);
    for (process, thread, flow, totals) in analysis.mpi_totals().routes(&analysis.job, by) {
        let (place, fan_out) = (by.place_in_job(process, thread), process.fan_out(flow.to));
        let time_s = (totals.counted < totals.count).then(|| process.recorded.timeline.duration_s(totals.ticks));
        let mut add = |(sender, receiver): (Option<Rank>, Option<Rank>), pairs: u64| {
            let [count, bytes] = [totals.count, totals.bytes].map(|each| each.saturating_mul(pairs).into());
            let time_s = time_s.map(|time_s| time_s * pairs as f64 / fan_out.max(1) as f64);
            rows.add(place, vec![sender.into(), receiver.into(), flow.kind().into()], &[count, bytes, time_s.into()]);
        };
        if sums_collectives && fan_out > 1 {
            add((process.rank, None), fan_out);
        } else {
            flow.pairs(process).for_each(|pair| add(pair, 1));
        }
    }
}

impl Analysis {
    /// At most how many rows `messages` has from MPI.
    pub fn message_pairs(&self, by: By) -> u64 {
        let is_summed = sums_collectives(self);
        self.mpi_totals()
            .routes(&self.job, by)
            .map(|(process, _, flow, _)| if is_summed { 1 } else { process.fan_out(flow.to) })
            .sum()
    }
}

fn add_flang(analysis: &Analysis, by: By, rows: &mut Aggregator) {
    for process in analysis.job.selected() {
        for measured in analysis.call_times().of(process) {
            for (&direction, totals) in &measured.transfers.totals {
                let (sender, receiver, kind) = direction.columns(process.rank);
                let time_s = process.recorded.timeline.duration_s(totals.ticks);
                let key = vec![sender.into(), receiver.into(), kind.into()];
                rows.add(
                    by.place_in_job(process, measured.thread),
                    key,
                    &[totals.count.into(), totals.bytes.into(), time_s.into()],
                );
            }
        }
    }
}
