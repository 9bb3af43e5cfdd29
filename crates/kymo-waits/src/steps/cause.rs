//! What slow steps do that typical ones do not, from the samples in each.

use std::collections::BTreeMap;
use std::ops::Range;

use kymo_job::mpi::{self, Call, CallReader, CallVisitor, SiteId};
use kymo_job::{FAR, FunctionId, Location, Process, ProcessIndex, ThreadNumber, Time};
use serde::{Deserialize, Serialize};

use super::found::{Steps, references};
use super::slow::SlowSteps;
use crate::activity::{Activities, State};
use crate::graph::Graph;
use crate::samples::Samples;

/// A process has the fault if its own work accounts for this share of the excess.
const LEAST_EXPLAINED: f64 = 0.5;

/// The time of one thing in all the slow steps, and in all the typical ones.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Excess {
    pub in_slow_ns: f64,
    pub in_typical_ns: f64,
    /// The part of `in_slow_ns` that as many typical steps would not have.
    pub excess_ns: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Culprit {
    /// With its line that differs most, and the state in which most of that line's excess is.
    Function(Location, State),
    /// No rank's own work accounts for the excess, and this is the call in which the reference spends it.
    Call(SiteId),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    pub culprit: Culprit,
    /// On the process where it is largest.
    pub time: Excess,
    /// Those whose own work grows. Empty where all do, and for a call.
    pub processes: Vec<ProcessIndex>,
}

/// What one process does more of.
#[derive(Serialize, Deserialize)]
struct Difference {
    process: ProcessIndex,
    /// Of all its time outside MPI.
    work_excess_ns: f64,
    function: Option<(Culprit, Excess)>,
    call: Option<(Culprit, Excess)>,
}

struct Comparison {
    /// On the clock that all hosts share.
    slow: Vec<Range<Time>>,
    typical: Vec<Range<Time>>,
    /// How many slow steps there are for each typical one.
    ratio: f64,
}

impl Cause {
    /// `None` if nothing that was recorded accounts for the excess, as when a rank lost its core. Every process of the
    /// cluster must ask, and only the first gets the result.
    pub fn find(graph: Graph, activities: &Activities, steps: &Steps, slow: &SlowSteps) -> Option<Self> {
        let Graph { job, clocks, cluster, .. } = graph;
        let corrected = |spans: &[Range<Time>]| spans.iter().map(|span| steps.corrected(span, clocks)).collect();
        let ratio = slow.count as f64 / slow.typical_count as f64;
        let comparison = Comparison { slow: corrected(&slow.spans), typical: corrected(&slow.typical_spans), ratio };
        let compare = |processes: &[ProcessIndex]| {
            let of_process = |it: &Process| {
                processes.binary_search(&it.index).ok().map(|_| comparison.of(it, steps, graph, activities))
            };
            let own = job.map_own(cluster, "Comparing steps", of_process).into_iter().filter_map(|(_, it)| it);
            let mut all: Vec<Difference> = cluster.gather_at_first(own.collect());
            all.sort_by_key(|difference| difference.process);
            all
        };
        let is_enough = |excess_ns: f64| excess_ns >= slow.excess_ns * LEAST_EXPLAINED;

        let mut chosen = cluster.broadcast(|| references(job));
        chosen.sort_unstable();
        let mut differences = compare(&chosen);
        // The other ranks are read only if a reference waits for one of them.
        if !cluster.broadcast(|| differences.iter().all(|it| is_enough(it.work_excess_ns)))
            && let Some(world) = job.worlds().find(|world| world.members.iter().any(|it| it.index == steps.process))
        {
            let mut others = Vec::from_iter(world.members.iter().map(|it| it.index).filter(|it| !chosen.contains(it)));
            others.sort_unstable();
            differences.extend(compare(&others));
        }
        let at_fault = Vec::from_iter(differences.iter().filter(|it| is_enough(it.work_excess_ns)));
        let functions = at_fault.iter().filter_map(|it| it.function);
        if let Some((culprit, time)) = functions.max_by(|a, b| a.1.excess_ns.total_cmp(&b.1.excess_ns)) {
            let processes = at_fault.iter().map(|it| it.process).filter(|_| at_fault.len() < differences.len());
            return Some(Self { culprit, time, processes: processes.collect() });
        }
        let (culprit, time) = differences.iter().find_map(|it| it.call).filter(|it| is_enough(it.1.excess_ns))?;
        Some(Self { culprit, time, processes: Vec::new() })
    }
}

impl Comparison {
    fn add(&self, sum: &mut Excess, time: Time, weight_ns: Time) {
        let is_in = |spans: &[Range<Time>]| {
            spans.get(spans.partition_point(|span| span.end <= time)).is_some_and(|span| span.start <= time)
        };
        if is_in(&self.slow) {
            sum.in_slow_ns += weight_ns as f64;
        } else if is_in(&self.typical) {
            sum.in_typical_ns += weight_ns as f64;
        }
        sum.excess_ns = sum.in_slow_ns - sum.in_typical_ns * self.ratio;
    }

    fn of(&self, process: &Process, steps: &Steps, graph: Graph, activities: &Activities) -> Difference {
        let is_reference = process.index == steps.process;
        let has_thread = is_reference || mpi::threads(process).any(|thread| thread == steps.thread);
        let thread = if has_thread { steps.thread } else { ThreadNumber::MAIN };
        let mut samples =
            Samples::of(process, thread, graph.clocks.of(process), activities, rayon::current_num_threads());
        let mut lines = BTreeMap::<(Location, State), Excess>::new();
        while let Some(sample) = samples.next_before(FAR) {
            if let Some(location) = activities.location(sample.activity) {
                self.add(lines.entry((location, sample.activity.state())).or_default(), sample.time, sample.weight_ns);
            }
        }
        let mut functions = BTreeMap::<FunctionId, Excess>::new();
        for ((location, _), line) in &lines {
            let sum = functions.entry(location.function).or_default();
            sum.in_slow_ns += line.in_slow_ns;
            sum.in_typical_ns += line.in_typical_ns;
            sum.excess_ns += line.excess_ns;
        }
        let work_excess_ns = functions.values().map(|it| it.excess_ns).sum();
        let function = largest(functions).and_then(|(function, time)| {
            let ((location, state), _) = largest(lines.into_iter().filter(|((it, _), _)| it.function == function))?;
            Some((Culprit::Function(location, state), time))
        });
        let mut calls = CallTimes { comparison: self, by_site: BTreeMap::new() };
        if is_reference {
            CallReader::new(process, thread, graph.clocks.correction(process), graph.sites).read(&mut calls);
        }
        let call = largest(calls.by_site).map(|(site, time)| (Culprit::Call(site), time));
        Difference { process: process.index, work_excess_ns, function, call }
    }
}

fn largest<K>(all: impl IntoIterator<Item = (K, Excess)>) -> Option<(K, Excess)> {
    all.into_iter().max_by(|a, b| a.1.excess_ns.total_cmp(&b.1.excess_ns))
}

struct CallTimes<'a> {
    comparison: &'a Comparison,
    by_site: BTreeMap<SiteId, Excess>,
}

impl CallVisitor for CallTimes<'_> {
    fn call(&mut self, call: Call, _: u64) -> bool {
        let (middle, length) = (call.entered.midpoint(call.exited), call.in_mpi(call.exited - call.entered));
        self.comparison.add(self.by_site.entry(call.site).or_default(), middle, length);
        true
    }
}
