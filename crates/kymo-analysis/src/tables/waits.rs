//! Who waited where, and the root cause.

use std::collections::BTreeMap;

use kymo_job::ThreadNumber;
use kymo_job::mpi::SiteId;
use kymo_waits::graph::WaitKind;
use kymo_waits::{Cause, State, Waits, WorldBlame};
use rayon::prelude::*;

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

/// Beyond about this many rows, the waits of each thread, kind and site keep only their largest causes.
const MOST_ROWS: usize = 200_000;
const LEAST_CAUSES: usize = 4;
const CAUSE_THREAD: &str = "cause_thread";
const CAUSE_OMP_THREAD: &str = "cause_omp_thread";

/// One thread's seconds, by kind and site, and by cause with the largest first.
type Sums = BTreeMap<(WaitKind, SiteId), Vec<(Cause, f64)>>;

pub fn build(analysis: &Analysis, by: By) -> Table {
    let keys = ["kind", "call", "site", "cause_rank", "cause_function", "cause_site", CAUSE_THREAD, CAUSE_OMP_THREAD];
    let are_threads_apart = by == By::Thread;
    let by = if by == By::Job { By::Rank } else { by };
    let (blame, processes) = (analysis.blame(), &analysis.job.processes);
    let mut rows = Aggregator::new(by, &keys, &["wait_s", "estimated", "cause_system_s", "cause_blocked_s"])
        .with_maxima(&["estimated"]);
    for world in &blame.worlds {
        let threads =
            world.waits.chunk_by(|a, b| a.thread == b.thread).map(|waits| (world.thread(waits[0].thread), waits));
        let threads =
            Vec::from_iter(threads.filter(|(thread, _)| analysis.job.is_selected(&processes[thread.process.0])));
        let sites: usize =
            threads.iter().map(|(thread, _)| thread.sites.values().filter(|it| it.waited_ns > 0).count()).sum();
        let most = (MOST_ROWS / sites.max(1)).max(LEAST_CAUSES);
        let sums: Vec<Sums> = threads.par_iter().map(|(_, waits)| sum(world, waits, most, are_threads_apart)).collect();
        for ((thread, _), sums) in threads.iter().zip(sums) {
            for ((kind, site), causes) in sums {
                let is_estimated = thread.sites.get(&site).is_some_and(|it| it.is_estimated);
                let (call, caller) = analysis.mpi_sites().columns(site, &analysis.code);
                for (cause, wait_s) in causes {
                    let culprit = cause.map(|(thread, activity)| {
                        let report = world.thread(thread);
                        (&processes[report.process.0], activity.thread(report.thread))
                    });
                    let omp_thread = culprit.and_then(|(it, thread)| it.recorded.openmp_numbers.get(&thread).copied());
                    let part_s = |state| if cause.is_some_and(|it| it.1.state() == state) { wait_s } else { 0.0 };
                    let (function, at) = cause
                        .map(|(_, activity)| {
                            analysis.activities().names(activity, analysis.mpi_sites(), &analysis.code)
                        })
                        .unzip();
                    let key: [Value; 8] = [
                        kind.name().into(),
                        call.into(),
                        caller.clone().into(),
                        culprit.and_then(|(process, _)| process.rank).into(),
                        function.into(),
                        at.into(),
                        culprit.map(|(_, thread)| thread).into(),
                        omp_thread.into(),
                    ];
                    rows.add(
                        by.place(&processes[thread.process.0], thread.thread),
                        key.into(),
                        &[
                            wait_s.into(),
                            is_estimated.into(),
                            part_s(State::Kernel).into(),
                            part_s(State::Asleep).into(),
                        ],
                    );
                }
            }
        }
    }
    let mut table = rows.finish();
    [CAUSE_THREAD, CAUSE_OMP_THREAD].into_iter().for_each(|column| table.move_to_end(column));
    table
}

/// Sums by id before any name is made, since many groups of waits share a row and names are slow to make.
fn sum(world: &WorldBlame, groups: &[Waits], most_causes: usize, are_threads_apart: bool) -> Sums {
    let mut sums = Sums::new();
    for waits in groups.iter().filter(|waits| waits.waited_s > 0.0) {
        sums.entry((waits.key.kind, waits.key.site)).or_default().extend(world.causes(waits));
    }
    for causes in sums.values_mut() {
        if !are_threads_apart {
            join_threads(causes);
        }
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

/// Puts each line of a late thread down to the one thread that ran most of it.
fn join_threads(causes: &mut [(Cause, f64)]) {
    let line = |cause: &Cause| cause.map(|(late, activity)| (late, activity.line_alone()));
    if causes.iter().all(|(cause, _)| cause.is_none_or(|it| it.1.thread(ThreadNumber::ANY) == ThreadNumber::ANY)) {
        return;
    }
    causes.sort_by_key(|(cause, _)| line(cause));
    for same in causes.chunk_by_mut(|a, b| line(&a.0) == line(&b.0)) {
        let mut by_thread: BTreeMap<ThreadNumber, f64> = BTreeMap::new();
        for (activity, seconds) in same.iter().filter_map(|&(cause, seconds)| Some((cause?.1, seconds))) {
            *by_thread.entry(activity.thread(ThreadNumber::ANY)).or_default() += seconds;
        }
        let Some((most, _)) = by_thread.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)) else { continue };
        same.iter_mut().flat_map(|(cause, _)| cause).for_each(|(_, activity)| *activity = activity.on_thread(most));
    }
}
