//! Tightens the alignment of a world's hosts until nothing is received before it was sent.
//!
//! Every message bounds the difference between two clocks, and so does every barrier. If no bound is broken, the clocks
//! stay as they are. Otherwise each host gets an offset and a drift, and then whatever bends keep every bound.

mod bounds;
mod fit;
mod survey;

use std::collections::BTreeMap;
use std::sync::Arc;

use kymo_job::mpi::Sites;
use kymo_job::{Clocks, Cluster, Correction, Job, ProcessIndex, Time};

use crate::graph::{Graph, WorldThreads};
use crate::totals::Totals;
use bounds::{Bound, Bounds, SPANS};
use fit::{bend, fit_lines};
use survey::Survey;

/// If a world spans several hosts, it also returns the totals of this one's own processes there, summed on the way.
pub fn align_clocks(job: &Job, sites: &Sites, cluster: &Cluster) -> (Clocks, Option<BTreeMap<ProcessIndex, Totals>>) {
    let (uncorrected, mut aligned, mut totals) = (Clocks::uncorrected(job), Clocks::uncorrected(job), None);
    let graph = Graph { job, sites, clocks: &uncorrected, cluster };
    for threads in graph.worlds() {
        let (inits, length_ns) = inits_and_length(&threads);
        if inits.len() == 1 {
            continue;
        }
        let set = |clocks: &mut Clocks, by_host: Vec<Correction>| {
            let by_host = Vec::from_iter(by_host.into_iter().map(Arc::new));
            for (member, process) in threads.world.members.iter().enumerate() {
                clocks.0[process.index.0] = by_host[threads.host(member)].clone();
            }
        };
        // `MPI_Init` returns at much the same moment everywhere, which is enough to read the threads in step.
        let from_init = |&init: &Time| Correction { first_ns: 0.0, spacing_ns: 1.0, knots_ns: vec![-init as f64] };
        set(&mut aligned, inits.iter().map(from_init).collect());
        let (in_step, mut bounds) = (Graph { clocks: &aligned, ..graph }.world(threads.world.clone()), Bounds::new());
        let survey = Survey::new(&in_step, &inits, length_ns / SPANS as f64, &mut bounds);
        totals.get_or_insert_with(BTreeMap::new).extend(in_step.stream_between_hosts(Box::new(survey)));
        set(&mut aligned, corrections(bounds, &inits, length_ns));
    }
    (aligned, totals)
}

/// When `MPI_Init` returned on each host, by its own clock, and the longest time from there to `MPI_Finalize`.
fn inits_and_length(threads: &WorldThreads) -> (Vec<Time>, f64) {
    let (mut inits, mut length_ns) = (BTreeMap::new(), SPANS as f64);
    for (member, span) in threads.member_spans().iter().enumerate() {
        inits.insert(threads.host(member), span.start);
        length_ns = length_ns.max((span.end - span.start) as f64);
    }
    (inits.into_values().collect(), length_ns)
}

/// One for each host.
fn corrections(mut bounds: Bounds, inits: &[Time], length_ns: f64) -> Vec<Correction> {
    if bounds.values().flat_map(|spans| &**spans).flat_map(|it| &it.0).all(|bound| bound.slack_ns >= 0.0) {
        return vec![Correction::default(); inits.len()];
    }
    let spacing_ns = length_ns / SPANS as f64;
    let correction = |(line, &init): (fit::Line, &Time)| {
        let knots_ns = (0..=SPANS).map(|knot| line.at(knot as f64 * spacing_ns)).collect();
        Correction { first_ns: init as f64, spacing_ns, knots_ns }
    };
    let mut by_host = Vec::from_iter(fit_lines(&bounds, inits.len(), length_ns).into_iter().zip(inits).map(correction));
    for (&(from, to), spans) in &mut bounds {
        for Bound { at_ns, slack_ns } in spans.iter_mut().flat_map(|it| &mut it.0) {
            let cause_ns = inits[from] as f64 + *at_ns;
            *slack_ns += by_host[to].at(cause_ns + *slack_ns) - by_host[from].at(cause_ns);
        }
    }
    bend(&bounds, &mut by_host);
    by_host
}
