//! A histogram of MPI's messages, by powers of two.

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let mut rows = Aggregator::new(by, &["kind", "min_bytes", "max_bytes"], &["count", "bytes"]);
    for (process, thread, flow, totals) in analysis.mpi_totals().flows(&analysis.job) {
        let most = u64::MAX.checked_shr(u64::BITS.saturating_sub(flow.size_class.into())).unwrap_or(0);
        let key = vec![flow.kind().into(), (most - most / 2).into(), most.into()];
        let receivers = process.fan_out(flow.to);
        if receivers > 0 {
            let measures = [totals.count, totals.bytes].map(|each| each.saturating_mul(receivers).into());
            rows.add(by.place(process, thread), key, &measures);
        }
    }
    rows.finish()
}
