//! Who waited where, and the root cause.

use std::collections::BTreeMap;

use kymo_job::mpi::SiteId;
use kymo_waits::graph::WaitKind;
use kymo_waits::{Cause, Waits, WorldBlame};
use rayon::prelude::*;

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

/// Beyond about this many rows, the waits of each thread, kind and site keep only their largest causes.
const MOST_ROWS: usize = 200_000;
const LEAST_CAUSES: usize = 4;

/// One thread's seconds, by kind and site, and by cause with the largest first.
type Sums = BTreeMap<(WaitKind, SiteId), Vec<(Cause, f64)>>;

pub fn build(analysis: &Analysis, by: By) -> Table {
    let keys = ["kind", "call", "site", "cause_rank", "cause_function", "cause_site"];
    let by = if by == By::Job { By::Rank } else { by };
    let (blame, processes) = (analysis.blame(), &analysis.job.processes);
    let mut rows = Aggregator::new(by, &keys, &["wait_s", "estimated"]).with_maxima(&["estimated"]);
    for world in &blame.worlds {
        let threads =
            world.waits.chunk_by(|a, b| a.thread == b.thread).map(|waits| (world.thread(waits[0].thread), waits));
        let threads =
            Vec::from_iter(threads.filter(|(thread, _)| analysis.job.is_selected(&processes[thread.process.0])));
        let sites: usize =
            threads.iter().map(|(thread, _)| thread.sites.values().filter(|it| it.waited_ns > 0).count()).sum();
        let most = (MOST_ROWS / sites.max(1)).max(LEAST_CAUSES);
        let sums: Vec<Sums> = threads.par_iter().map(|(_, waits)| sum(world, waits, most)).collect();
        for ((thread, _), sums) in threads.iter().zip(sums) {
            for ((kind, site), causes) in sums {
                let is_estimated = thread.sites.get(&site).is_some_and(|it| it.is_estimated);
                let (call, caller) = analysis.mpi_sites().columns(site, &analysis.code);
                for (cause, wait_s) in causes {
                    let rank = cause.and_then(|(thread, _)| processes[world.thread(thread).process.0].rank);
                    let (function, at) = cause
                        .map(|(_, activity)| {
                            analysis.activities().names(activity, analysis.mpi_sites(), &analysis.code)
                        })
                        .unzip();
                    let key: [Value; 6] = [
                        kind.name().into(),
                        call.into(),
                        caller.clone().into(),
                        rank.into(),
                        function.into(),
                        at.into(),
                    ];
                    rows.add(
                        by.place(&processes[thread.process.0], thread.thread),
                        key.into(),
                        &[wait_s.into(), is_estimated.into()],
                    );
                }
            }
        }
    }
    rows.finish()
}

/// Sums by id before any name is made, since many groups of waits share a row and names are slow to make.
fn sum(world: &WorldBlame, groups: &[Waits], most_causes: usize) -> Sums {
    let mut sums = Sums::new();
    for waits in groups.iter().filter(|waits| waits.waited_s > 0.0) {
        sums.entry((waits.key.kind, waits.key.site)).or_default().extend(world.causes(waits));
    }
    for causes in sums.values_mut() {
        causes.sort_by_key(|cause| cause.0);
        *causes =
            causes.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|it| it.1).sum())).collect();
        causes.sort_by(|a, b| b.1.total_cmp(&a.1));
        if causes.len() > most_causes {
            let rest_s = causes.drain(most_causes..).map(|cause| cause.1).sum();
            causes.push((None, rest_s));
        }
    }
    sums
}
