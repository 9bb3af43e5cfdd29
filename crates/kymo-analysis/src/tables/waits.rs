//! Who waited where, and the root cause.

use rustc_hash::FxHashMap;

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let keys = ["kind", "call", "site", "cause_rank", "cause_function", "cause_site"];
    let by = if by == By::Job { By::Rank } else { by };
    let (blame, processes) = (analysis.mpi_blame(), &analysis.job.processes);
    let mut rows = Aggregator::new(by, &keys, &["wait_s"]);
    for world in &blame.worlds {
        // Many accounts share a row, and names are slow to make.
        let mut sums: FxHashMap<_, f64> = FxHashMap::default();
        let is_selected = |lane: usize| analysis.selection.has_process(&processes[world.lanes[lane].process]);
        for waits in world.waits.iter().filter(|waits| waits.waited_s > 0.0 && is_selected(waits.lane)) {
            for (cause, wait_s) in world.causes(waits) {
                *sums.entry((waits.lane, waits.key.kind, waits.key.site, cause)).or_default() += wait_s;
            }
        }
        for ((lane, kind, site, cause), wait_s) in sums {
            let (call, caller) = analysis.mpi.sites.columns(site, &analysis.code);
            let rank = cause.and_then(|(lane, _)| processes[world.lanes[lane].process].rank);
            let (function, cause_site) = cause.map(|(_, activity)| blame.activities.names(activity, analysis)).unzip();
            let key: [Value; 6] =
                [kind.name().into(), call.into(), caller.into(), rank.into(), function.into(), cause_site.into()];
            let lane = &world.lanes[lane];
            rows.add(by.place(&processes[lane.process], lane.thread), key.into(), &[wait_s.into()]);
        }
    }
    rows.finish()
}
