//! The path of a job with no MPI: the first thread of its busiest process, and the threads that this one waited for.

use std::collections::BTreeMap;

use kymo_job::{Process, ThreadNumber, Time};

use super::PathPart;
use crate::activity::{Activities, Activity};
use crate::graph::Graph;
use crate::samples::Samples;
use crate::unsampled::{ThreadTimes, Unsampled};

pub fn parts(graph: Graph, activities: &Activities) -> Vec<PathPart> {
    let Graph { job, cluster, .. } = graph;
    let by_cpu = |a: &&Process, b: &&Process| a.cpu.total_s().total_cmp(&b.cpu.total_s());
    let busiest = cluster.broadcast(|| job.selected().max_by(by_cpu).map(|process| process.index));
    let of_busiest = |it: &Process| if Some(it.index) == busiest { walk(graph, it, activities) } else { Vec::new() };
    job.map(cluster, "Following the critical path", of_busiest).into_iter().flatten().collect()
}

fn walk(graph: Graph, process: &Process, activities: &Activities) -> Vec<PathPart> {
    let mut clock = graph.clocks.of(process);
    let (life, selected, pauses) = (clock.mpi_span(), clock.selected(), clock.pauses());
    let selected = selected.start.max(life.start)..selected.end.min(life.end);
    let mut samples = Samples::of(process, ThreadNumber::MAIN, clock, activities, 1);
    let (mut sampled, mut sampled_outside_ns) = (BTreeMap::<Activity, f64>::new(), 0);
    while let Some(sample) = samples.next_before(Time::MAX) {
        sampled_outside_ns = sample.weight_ns.saturating_add(sampled_outside_ns);
        if selected.contains(&sample.time) {
            *sampled.entry(sample.activity).or_default() += sample.weight_ns as f64;
        }
    }
    let outside_ns = life.end - life.start - kymo_job::paused_ns(&pauses, &life);
    let times = ThreadTimes { outside_ns, sampled_outside_ns, ..ThreadTimes::default() };
    let period_s = graph.job.period_s(process).unwrap_or(0.0);
    let (mut parts, paused_ns) = (Vec::from_iter(sampled), kymo_job::paused_ns(&pauses, &selected));
    let recorded_ns = (selected.end - selected.start - paused_ns).max(0) as f64;
    Unsampled::estimate(process, ThreadNumber::MAIN, &times, samples.slept(), period_s).fill(
        &mut parts,
        recorded_ns,
        1.0,
    );
    parts.push((Activity::Paused, paused_ns as f64));
    let part = |(activity, nanoseconds)| PathPart::new(process.index, ThreadNumber::MAIN, activity, nanoseconds);
    parts.into_iter().filter(|part| part.1 > 0.0).map(part).collect()
}
