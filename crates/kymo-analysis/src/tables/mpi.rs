//! MPI calls by site.

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let measures = &["calls", "bytes", "time_s", "wait_s", "unmatched_s", "estimated"];
    let mut rows = Aggregator::new(by, &["call", "site"], measures).with_maxima(&["estimated"]);
    for (process, thread, site, totals) in analysis.mpi_totals().calls(&analysis.job) {
        let (call, caller) = analysis.mpi_sites().columns(site, &analysis.code);
        let waiting = analysis.blame().waiting(analysis.mpi_sites(), process, thread, site, totals);
        // Waits are on the clock that all hosts share, which may run a few millionths faster.
        let time_s = process.recorded.timeline.duration_s(totals.ticks).max(waiting.wait_s.unwrap_or(0.0));
        let unmatched_s = waiting.unmatched_s.min(time_s);
        let is_estimated = totals.is_estimated || waiting.is_estimated;
        let measures = [
            totals.calls.into(),
            totals.bytes.into(),
            time_s.into(),
            waiting.wait_s.into(),
            unmatched_s.into(),
            is_estimated.into(),
        ];
        rows.add(by.place(process, thread), vec![call.into(), caller.into()], &measures);
    }
    rows.finish()
}
