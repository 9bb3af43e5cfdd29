//! Tightens the alignment of a world's hosts until nothing is received before it was sent.
//!
//! Every message bounds the difference between two clocks, and so does every barrier. Hosts whose clocks break no
//! bound keep them. Otherwise each gets an offset and a drift, and then whatever bends it takes to keep every bound.

mod bounds;
mod fit;
mod survey;

use indexmap::IndexSet;

use crate::Graph;
use bounds::{Bound, SPANS};
use fit::{bend, fit_lines};
use kymo_job::{Clock, Correction};
use kymo_job::{Job, World, worlds};
use survey::Survey;

/// For each world, what to add to each member's times.
pub struct Clocks(Vec<Vec<Correction>>);

impl Clocks {
    pub fn align(graph: &Graph) -> Self {
        Self(worlds(&graph.job.processes).iter().map(|world| corrections(graph, world)).collect())
    }

    pub fn worlds<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (World<'a>, &'a [Correction])> {
        worlds(&job.processes).into_iter().zip(self.0.iter().map(Vec::as_slice))
    }
}

/// One for each member.
fn corrections(graph: &Graph, world: &World) -> Vec<Correction> {
    let mut hosts = IndexSet::new();
    let host_of: Vec<usize> = world.members.iter().map(|it| hosts.insert_full(&it.recorded.identity.host).0).collect();
    let mut by_host = vec![Correction::default(); hosts.len()];
    if hosts.len() > 1 {
        // `MPI_Init` returns at much the same moment everywhere, which is enough to read the lanes in step.
        let (mut inits, mut length_ns) = (vec![0; hosts.len()], SPANS as f64);
        for (process, &host) in world.members.iter().zip(&host_of) {
            let span = Clock::new(process, &by_host[host]).mpi_span();
            (inits[host], length_ns) = (span.start, length_ns.max((span.end - span.start) as f64));
        }
        let spacing_ns = length_ns / SPANS as f64;
        let uncorrected = vec![Correction::default(); host_of.len()];
        let roster = &graph.roster(world, &uncorrected);
        let mut bounds = Survey { roster, host_of: &host_of, inits: &inits, spacing_ns }.run(graph);
        if bounds.values().flat_map(|spans| &**spans).flat_map(|it| &it.0).any(|bound| bound.slack_ns < 0.0) {
            let lines = fit_lines(&bounds, hosts.len(), length_ns);
            for ((correction, line), &init) in by_host.iter_mut().zip(&lines).zip(&inits) {
                let knots_ns = (0..=SPANS).map(|knot| line.at(knot as f64 * spacing_ns)).collect();
                *correction = Correction { first_ns: init as f64, spacing_ns, knots_ns };
            }
            for (&(from, to), spans) in &mut bounds {
                for Bound { at_ns, slack_ns } in spans.iter_mut().flat_map(|it| &mut it.0) {
                    let cause_ns = inits[from] as f64 + *at_ns;
                    *slack_ns += by_host[to].at(cause_ns + *slack_ns) - by_host[from].at(cause_ns);
                }
            }
            bend(&bounds, &mut by_host);
        }
    }
    host_of.into_iter().map(|host| by_host[host].clone()).collect()
}
