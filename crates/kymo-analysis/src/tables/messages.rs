//! Transfers between ranks, and local copies.

use crate::aggregate::Aggregator;
use crate::calls::Direction;
use crate::{Analysis, By, Table};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let mut rows = Aggregator::new(by, &["sender", "receiver", "kind"], &["count", "bytes", "time_s"]);
    add_flang(analysis, by, &mut rows);
    add_mpi(analysis, by, &mut rows);
    rows.finish()
}

fn add_mpi(analysis: &Analysis, by: By, rows: &mut Aggregator) {
    for (process, thread, flow, totals) in analysis.flows() {
        let time_s = process.recorded.timeline.duration_s(totals.ticks) / process.fan_out(flow.to).max(1) as f64;
        let time_s = (totals.counted < totals.count).then_some(time_s);
        for (sender, receiver) in flow.pairs(process) {
            let key = vec![sender.into(), receiver.into(), flow.kind().into()];
            rows.add(by.place(process, thread), key, &[totals.count.into(), totals.bytes.into(), time_s.into()]);
        }
    }
}

impl Direction {
    /// `sender`, `receiver` and `kind`, for a transfer in the process of that rank.
    pub(crate) fn columns(self, rank: Option<u32>) -> (Option<u32>, Option<u32>, &'static str) {
        let local = Some(rank.unwrap_or(0));
        match self {
            Self::To(peer) => (local, u32::try_from(peer).ok(), "fort"),
            Self::From(peer) => (u32::try_from(peer).ok(), local, "fort_recv"),
            Self::Local => (local, local, "copy"),
        }
    }
}

fn add_flang(analysis: &Analysis, by: By, rows: &mut Aggregator) {
    for process in analysis.selected() {
        for lane in analysis.measured(process) {
            for (&direction, totals) in &lane.transfers.totals {
                let (sender, receiver, kind) = direction.columns(process.rank);
                let time_s = process.recorded.timeline.duration_s(totals.ticks);
                let key = vec![sender.into(), receiver.into(), kind.into()];
                rows.add(
                    by.place(process, lane.thread),
                    key,
                    &[totals.count.into(), totals.bytes.into(), time_s.into()],
                );
            }
        }
    }
}
