//! What slow steps do that typical ones do not, from the samples in each.

use std::collections::BTreeMap;
use std::ops::Range;

use kymo_job::mpi::{self, Call, CallReader, CallVisitor, SiteId};
use kymo_job::{FAR, FunctionId, Location, Process, ProcessIndex, ThreadNumber, Time};
use serde::{Deserialize, Serialize};

use super::found::{Steps, references};
use super::slow::SlowSteps;
use crate::activity::{Activities, State};
use crate::blame::Blame;
use crate::graph::Graph;
use crate::samples::{Sample, Samples};

/// A process has the fault if its own work accounts for this share of the excess.
const LEAST_EXPLAINED: f64 = 0.5;
/// So many ranks are compared beside the references, however wide the job is.
const MOST_OTHERS: usize = 64;
/// Fewer samples are not scaled up any further.
const LEAST_SAMPLED_SHARE: f64 = 0.2;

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
    /// How much of the steps' excess that accounts for, up to 1.
    pub share: f64,
    /// Those whose own work grows. Empty where all that were compared do, and for a call.
    pub processes: Vec<ProcessIndex>,
}

/// What one process does more of.
#[derive(Serialize, Deserialize)]
struct Difference {
    process: ProcessIndex,
    /// How much of the steps' excess is in its time outside MPI.
    work_share: f64,
    function: Option<Cause>,
    call: Option<Cause>,
}

struct Comparison {
    /// On the clock that all hosts share.
    slow: Vec<Range<Time>>,
    typical: Vec<Range<Time>>,
    /// How many slow steps there are for each typical one.
    ratio: f64,
    excess_ns: f64,
}

impl Cause {
    /// `None` if nothing that was recorded accounts for the excess, as when a rank lost its core. Every process of the
    /// cluster must ask, and only the first gets the result.
    pub fn find(graph: Graph, activities: &Activities, blame: &Blame, steps: &Steps, slow: &SlowSteps) -> Option<Self> {
        let Graph { job, clocks, cluster, .. } = graph;
        let corrected = |spans: &[Range<Time>]| spans.iter().map(|span| steps.corrected(span, clocks)).collect();
        let ratio = slow.count as f64 / slow.typical_count as f64;
        let comparison = Comparison {
            slow: corrected(&slow.spans),
            typical: corrected(&slow.typical_spans),
            ratio,
            excess_ns: slow.excess_ns,
        };
        let compare = |processes: &[ProcessIndex]| {
            let of_process = |it: &Process| {
                processes.binary_search(&it.index).ok().map(|_| comparison.of(it, steps, graph, activities))
            };
            let own = job.map_own(cluster, "Comparing steps", of_process).into_iter().filter_map(|(_, it)| it);
            let mut all: Vec<Difference> = cluster.gather_at_first(own.collect());
            all.sort_by_key(|difference| difference.process);
            all
        };

        let mut chosen = cluster.broadcast(|| references(job));
        chosen.sort_unstable();
        let mut differences = compare(&chosen);
        // Other ranks are read only if a reference waits for them.
        let others = cluster.broadcast(|| {
            let is_explained = differences.iter().all(|it| it.work_share >= LEAST_EXPLAINED);
            let mut others = if is_explained { Vec::new() } else { most_awaited(blame, steps.process) };
            others.retain(|it| !chosen.contains(it));
            others
        });
        differences.extend(compare(&others));
        let at_fault = Vec::from_iter(differences.iter().filter(|it| it.work_share >= LEAST_EXPLAINED));
        let functions = at_fault.iter().filter_map(|it| it.function.as_ref());
        if let Some(cause) = functions.max_by(|a, b| a.time.excess_ns.total_cmp(&b.time.excess_ns)) {
            let processes = at_fault.iter().map(|it| it.process).filter(|_| at_fault.len() < differences.len());
            return Some(Self { processes: processes.collect(), ..*cause });
        }
        differences.into_iter().find_map(|it| it.call).filter(|call| call.share >= LEAST_EXPLAINED)
    }
}

/// Of the world of `member`: the processes that others waited for most beyond their own waits, in order.
fn most_awaited(blame: &Blame, member: ProcessIndex) -> Vec<ProcessIndex> {
    let world = blame.worlds.iter().find(|world| world.threads.iter().any(|it| it.process == member));
    let Some(world) = world else { return Vec::new() };
    let mut lateness_s = BTreeMap::from_iter(world.threads.iter().map(|thread| (thread.process, 0.0)));
    for waits in &world.waits {
        *lateness_s.entry(world.thread(waits.thread).process).or_default() -= waits.waited_s;
        if let Some(late) = waits.key.late {
            *lateness_s.entry(world.thread(late).process).or_default() += waits.waited_s;
        }
    }
    let mut all = Vec::from_iter(lateness_s);
    all.sort_by(|a, b| f64::total_cmp(&b.1, &a.1));
    let mut most = Vec::from_iter(all.into_iter().take(MOST_OTHERS).map(|(process, _)| process));
    most.sort_unstable();
    most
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
        let samples = Samples::of(process, thread, graph.clocks.of(process), activities, rayon::current_num_threads());
        let (lines, calls, sampled) = Default::default();
        let mut sums = ThreadSums { comparison: self, activities, samples, lines, calls, sampled };
        CallReader::new(process, thread, graph.clocks.correction(process), graph.sites).read(&mut sums);
        sums.add_samples_before(FAR, false);
        let ThreadSums { lines, calls, sampled, .. } = sums;

        let mut functions = BTreeMap::<FunctionId, Excess>::new();
        for ((location, _), line) in &lines {
            let sum = functions.entry(location.function).or_default();
            sum.in_slow_ns += line.in_slow_ns;
            sum.in_typical_ns += line.in_typical_ns;
            sum.excess_ns += line.excess_ns;
        }
        // A thread that shares its core takes longer over all of its work, in slow and typical steps alike.
        let all_ns: f64 = self.slow.iter().chain(&self.typical).map(|span| (span.end - span.start) as f64).sum();
        let sampled_share = ((sampled.in_slow_ns + sampled.in_typical_ns) / all_ns).clamp(LEAST_SAMPLED_SHARE, 1.0);
        let share = |excess_ns: f64| excess_ns / sampled_share / self.excess_ns;
        let work_share = share(functions.values().map(|it| it.excess_ns).sum());
        let cause = |culprit, time, share: f64| Cause { culprit, time, share: share.min(1.0), processes: Vec::new() };
        let function = largest(functions).and_then(|(function, time)| {
            let ((location, state), _) = largest(lines.into_iter().filter(|((it, _), _)| it.function == function))?;
            Some(cause(Culprit::Function(location, state), time, share(time.excess_ns)))
        });
        let call = largest(calls).filter(|_| is_reference);
        let call = call.map(|(site, time)| cause(Culprit::Call(site), time, time.excess_ns / self.excess_ns));
        Difference { process: process.index, work_share, function, call }
    }
}

fn largest<K>(all: impl IntoIterator<Item = (K, Excess)>) -> Option<(K, Excess)> {
    all.into_iter().max_by(|a, b| a.1.excess_ns.total_cmp(&b.1.excess_ns))
}

/// Reads one thread's samples and MPI calls side by side.
struct ThreadSums<'a> {
    comparison: &'a Comparison,
    activities: &'a Activities,
    samples: Samples<'a>,
    /// Outside MPI.
    lines: BTreeMap<(Location, State), Excess>,
    calls: BTreeMap<SiteId, Excess>,
    /// Of all samples.
    sampled: Excess,
}

impl ThreadSums<'_> {
    fn add_samples_before(&mut self, end: Time, is_in_mpi: bool) {
        while let Some(Sample { time, weight_ns, activity, .. }) = self.samples.next_before(end) {
            self.comparison.add(&mut self.sampled, time, weight_ns);
            if let Some(location) = self.activities.location(activity).filter(|_| !is_in_mpi) {
                self.comparison.add(self.lines.entry((location, activity.state())).or_default(), time, weight_ns);
            }
        }
    }
}

impl CallVisitor for ThreadSums<'_> {
    fn call(&mut self, call: Call, _: u64) -> bool {
        self.add_samples_before(call.entered, false);
        self.add_samples_before(call.exited, call.is_all_mpi());
        let (middle, length) = (call.entered.midpoint(call.exited), call.in_mpi(call.exited - call.entered));
        self.comparison.add(self.calls.entry(call.site).or_default(), middle, length);
        true
    }
}
