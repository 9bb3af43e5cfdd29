//! Ranks that only hand out work. Their waiting is by design, and they are no place to put more work.

use std::collections::BTreeSet;

use kymo_format::mpi::{Form, Operation};
use kymo_job::{Process, ProcessIndex, WORKING_SHARE, World};

use crate::Analysis;
use crate::wording::subject;

/// A few ranks that compute next to nothing, and wait for messages more than in collectives.
pub fn of(analysis: &Analysis, world: &World) -> BTreeSet<ProcessIndex> {
    let computed_s = |process: &Process| {
        analysis
            .workloads()
            .of(process)
            .split
            .user_s
            .min(analysis.outside_mpi_s(process) * f64::from(analysis.workloads().of(process).width))
    };
    let most_s = world.members.iter().map(|process| computed_s(process)).fold(0.0, f64::max);
    let awaits_messages = |process: &Process| {
        let mut balance = 0.0;
        for (&site, totals) in analysis.mpi_totals().of(process).threads.values().flat_map(|thread| &thread.calls) {
            let class = analysis.mpi_sites().get(site).class;
            balance += match class.operation {
                _ if class.form == Form::Poll => f64::MAX,
                Operation::Receive | Operation::Probe | Operation::Complete | Operation::CompleteAny => {
                    totals.ticks as f64
                }
                Operation::Init => 0.0,
                _ => -(totals.ticks as f64),
            };
        }
        balance > 0.0
    };
    let idle = world.members.iter().filter(|process| computed_s(process) < most_s * WORKING_SHARE);
    let is_minority = 2 * idle.clone().count() < world.members.len();
    idle.filter(|process| is_minority && awaits_messages(process)).map(|process| process.index).collect()
}

pub fn all(analysis: &Analysis) -> BTreeSet<ProcessIndex> {
    analysis.job.worlds().flat_map(|world| of(analysis, &world)).collect()
}

pub fn remarks(analysis: &Analysis) -> Vec<String> {
    const MOST_RATIO_IF_EVEN: f64 = 1.1;
    let remark = |world: World| {
        let coordinators = of(analysis, &world);
        let (idle, workers): (Vec<&Process>, _) = world.members.iter().partition(|it| coordinators.contains(&it.index));
        let who = subject::ranks(idle.iter().copied().filter(|process| analysis.job.is_selected(process)))?;
        let works_s = Vec::from_iter(workers.iter().map(|process| analysis.workloads().of(process).path_s()));
        let ratio = works_s.iter().copied().fold(0.0, f64::max) * works_s.len() as f64 / works_s.iter().sum::<f64>();
        let evenness = match ratio {
            ..MOST_RATIO_IF_EVEN => "are even".to_owned(),
            _ => format!("are uneven: the busiest works {ratio:.1}× as long as their mean"),
        };
        let verb =
            if idle.len() == 1 { "computes next to nothing and waits" } else { "compute next to nothing and wait" };
        Some(format!("R{} {verb} for messages, as a master does. The {} workers {evenness}.", &who[1..], workers.len()))
    };
    analysis.job.worlds().filter_map(remark).take(1).collect()
}
