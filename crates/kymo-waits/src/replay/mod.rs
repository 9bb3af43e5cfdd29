//! How long the run would take if something changed. ARCHITECTURE.md works through an example.
//!
//! The replay keeps each thread's *lead*: how much sooner it would have come to the same place than it did. All scenarios
//! are replayed at once, each in a *lane*. Lane 0 only takes out kymo's own cost, and a gain is a lane's lead over that one.
//!
//! | Module | Job |
//! |---|---|
//! | `scenario`, `effects` | Say what changes, and what that does to one sample or call. |
//! | `work`, `savings`, `mixes` | Find what each lane saves of a stretch of work. |
//! | `takeover` | Limits that to what the process's other threads leave room for. |
//! | `script`, `points` | Turn each thread's calls into savings and edges, on all cores. |
//! | `leads` | Walks those, on one core. |
//! | `counted` | Stands in for that where calls were only counted. |
//! | `parts` | Joins jobs and lone processes. |

mod counted;
mod effects;
mod leads;
mod mixes;
mod parts;
mod points;
mod savings;
mod scenario;
mod script;
mod takeover;
mod work;

use std::collections::BTreeSet;

use counted::CountedReplay;
pub use effects::Plan;
use kymo_format::fact::Notice;
use kymo_job::{Process, ProcessIndex, ThreadNumber, Time};
use leads::Leads;
use mixes::{NewSamples, SharedMixes};
use parts::Part;
use points::Points;
use rayon::prelude::*;
pub use scenario::{Change, Left, Scenario, Work};
use script::{Ending, Script};
use work::{Desk, WorkPricer};

use crate::activity::Activities;
use crate::graph::{Consumer, Graph, Round, Shard, Task, ThreadIndex, WorldThreads};
use crate::workloads::{Crew, Workloads};

/// Ranks that were only counted are compared over this many sampling periods at a time.
const COMPARED_PERIODS: Time = 256;

/// All that a replay needs beside the graph.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub plan: &'a Plan<'a>,
    pub activities: &'a Activities,
    pub workloads: &'a Workloads,
    /// By process: the share of its leader's time that kymo took, beyond what the samples show.
    pub cost_shares: &'a [f32],
}

/// Only the first process of a cluster has its figures.
#[derive(Default)]
pub struct Replay {
    parts: Vec<Part>,
    in_worlds: BTreeSet<ProcessIndex>,
    /// Sums over the ranks' leaders: their lives, and the parts of those that the replay could not follow exactly.
    ranks_ns: Time,
    counted_ns: Time,
    unmatched_ns: Time,
    /// Whether some rank calls MPI from several threads.
    pub has_several_callers: bool,
}

impl Replay {
    /// A consumer that adds the world of `threads` to this result.
    pub fn consumer<'a>(&'a mut self, threads: &'a WorldThreads<'a>, inputs: Inputs<'a>) -> Box<dyn Consumer + 'a> {
        // A rank that made no call has no thread there.
        self.in_worlds.extend(threads.gather_by_thread(|thread| threads.process(thread).index));
        Box::new(WorldReplay::new(threads, inputs, self))
    }

    /// Adds the selected processes that are in no world. It must come after all worlds.
    pub fn add_lone_processes(&mut self, Graph { job, clocks, cluster, .. }: Graph, inputs: Inputs) {
        let replay = |process: &Process| {
            (job.is_selected(process) && !self.in_worlds.contains(&process.index)).then(|| {
                let thread = (process, Crew::of(process).leader, clocks.of(process));
                let script = new_script(thread, ThreadIndex::default(), inputs, [1, 1], false);
                script.finish(&mut Desk::new(inputs.plan, None), &mut Points::default())
            })
        };
        let endings = job.map(cluster, "Replaying", replay);
        if !cluster.is_first() {
            return;
        }
        let identities = job.processes.iter().map(|process| &process.recorded.identity);
        let parents = rustc_hash::FxHashSet::from_iter(identities.map(|it| (&it.host, it.parent_pid)));
        for (process, ending) in job.processes.iter().zip(endings).filter_map(|(it, ending)| Some((it, ending?))) {
            let workload = inputs.workloads.of(process);
            let spread_ns = |lane: usize| ending.spread_ns.get(lane).unwrap_or(&0.0) / f64::from(workload.width);
            let saved_ns = ending.work_saved_ns.iter().enumerate().map(|(lane, saved_ns)| saved_ns - spread_ns(lane));
            // A script or a launcher may wait for its children in any way, such as at a pipe.
            let (life_s, cpu_s) = (process.end_s - process.start_s, process.cpu.total_s());
            let is_parent = !process.recorded.child_ends.is_empty()
                || parents.contains(&(&process.recorded.identity.host, process.pid));
            let idle_s = if is_parent && cpu_s < life_s / 2.0 { life_s - cpu_s } else { workload.split.for_children_s };
            self.parts.push(Part { saved_ns: saved_ns.collect(), span: ending.span, idle_ns: idle_s * 1e9 });
        }
    }

    /// How much sooner the run would end without kymo.
    pub fn cost_s(&self) -> f64 {
        parts::saved_ns(&self.parts, 0) / 1e9
    }

    /// How much sooner still it would end in a scenario, by that one's index.
    pub fn gain_s(&self, scenario: usize) -> f64 {
        parts::saved_ns(&self.parts, scenario + 1) / 1e9 - self.cost_s()
    }

    /// The share of the ranks' time in which their calls, or their partners', were only counted.
    pub fn counted_share(&self) -> f64 {
        self.counted_ns as f64 / self.ranks_ns.max(1) as f64
    }

    /// The share of it in other calls whose partners are unknown.
    pub fn unmatched_share(&self) -> f64 {
        self.unmatched_ns as f64 / self.ranks_ns.max(1) as f64
    }
}

fn new_script<'a>(
    thread: (&'a Process, ThreadNumber, kymo_job::Clock<'a>),
    index: ThreadIndex,
    inputs: Inputs<'a>,
    counts: [usize; 2],
    is_thinned: bool,
) -> Script<'a> {
    let work = WorkPricer::new(thread.clone(), inputs.plan, inputs.activities, counts);
    let cost_share = inputs.cost_shares[thread.0.index.0];
    Script::new(thread, index, work, cost_share, is_thinned)
}

#[derive(Default)]
struct ShardReplay<'a> {
    scripts: Vec<Script<'a>>,
    points: Points,
    new_samples: NewSamples,
}

struct WorldReplay<'a> {
    threads: &'a WorldThreads<'a>,
    inputs: Inputs<'a>,
    shards: Vec<ShardReplay<'a>>,
    shared: SharedMixes,
    /// These three are empty but on the first process of a cluster. A round's points are walked during the next.
    unwalked: Vec<Points>,
    leads: Box<dyn Leads>,
    counted: CountedReplay,
    result: &'a mut Replay,
}

impl<'a> WorldReplay<'a> {
    fn new(threads: &'a WorldThreads<'a>, inputs: Inputs<'a>, result: &'a mut Replay) -> Self {
        let is_thinned = threads.gather_by_member(|it| it.recorded.has_notice(Notice::MPI_THINNED)).contains(&true);
        let mut scripts = threads.by_shard(|it| {
            let thread = (threads.process(it), threads.number(it), threads.clock(it));
            new_script(thread, it, inputs, [threads.own_count(), threads.count()], is_thinned)
        });
        let enough_ns = threads.sampling_period_ns().unwrap_or(0).max(1_000_000) * COMPARED_PERIODS;
        for scripts in &mut scripts {
            for of_rank in scripts.chunk_by_mut(|a, b| threads.member(a.thread) == threads.member(b.thread)) {
                let leader = of_rank[0].thread;
                of_rank[1..].iter_mut().for_each(|script| script.parent = Some(leader));
            }
        }
        Self {
            threads,
            inputs,
            shards: scripts.into_iter().map(|scripts| ShardReplay { scripts, ..<_>::default() }).collect(),
            shared: SharedMixes::new(threads.count()),
            unwalked: Vec::new(),
            leads: leads::new(if threads.cluster.is_first() { threads.count() } else { 0 }, inputs.plan.scenarios),
            counted: CountedReplay::new(inputs.plan.lanes(), threads.world.members.len(), enough_ns as f64),
            result,
        }
    }

    /// Hands the shards' points to the first process of the cluster, and gives them the memory of those before.
    fn gather_points(&mut self) {
        let mut walked = std::mem::take(&mut self.unwalked).into_iter();
        let swap =
            |own: &mut ShardReplay| std::mem::replace(&mut own.points, walked.next().unwrap_or_default().emptied());
        self.unwalked = self.threads.cluster.gather_at_first(self.shards.iter_mut().map(swap).collect());
        self.counted.add(self.unwalked.iter().flat_map(|it| &it.counted), self.inputs.plan.scenarios);
    }

    /// `endings` are by thread.
    fn part(&mut self, endings: &[Ending]) -> Option<Part> {
        let (threads, scenarios) = (self.threads, self.inputs.plan.scenarios);
        let mut leaders = Vec::from_iter(threads.all().zip(endings));
        leaders.dedup_by_key(|(thread, _)| threads.member(*thread));
        self.result.has_several_callers |= leaders.len() < endings.len();
        for (_, ending) in &leaders {
            self.result.ranks_ns += ending.span.end - ending.span.start;
            self.result.counted_ns += ending.counted_ns;
            self.result.unmatched_ns += ending.unmatched_ns;
        }
        let start = leaders.iter().map(|(_, ending)| ending.span.start).min()?;
        let end = leaders.iter().map(|(_, ending)| ending.span.end).max()?;
        let width: f64 =
            leaders.iter().map(|&(it, _)| f64::from(self.inputs.workloads.of(threads.process(it)).width)).sum();
        // Work that all share evenly makes each of them later by the same time, and so the whole run.
        let shared_ns = |lane: usize| {
            let spread_ns = leaders.iter().filter_map(|(_, it)| it.spread_ns.get(lane)).sum::<f64>() / width.max(1.0);
            let evened = lane.checked_sub(1).map(|index| &scenarios[index]).filter(|it| it.evens_ranks);
            let Some(change) = evened.and_then(|scenario| scenario.changes.first()) else { return spread_ns };
            let sharers = leaders.iter().filter(|&&(it, _)| change.left.of(threads.process(it).index).is_some());
            let removed_ns = sharers.clone().map(|(_, it)| it.work_saved_ns[lane] - it.work_saved_ns[0]);
            removed_ns.sum::<f64>() / sharers.count().max(1) as f64
        };
        let saved_ns = |lane: usize| {
            let early_ns = leaders.iter().map(|&(it, ending)| (end - ending.span.end) as f64 + self.leads.of(it, lane));
            early_ns.fold(f64::MAX, f64::min) + self.counted.saved_ns[lane] - shared_ns(lane)
        };
        Some(Part { span: start..end, saved_ns: (0..self.inputs.plan.lanes()).map(saved_ns).collect(), idle_ns: 0.0 })
    }
}

impl<'a> Consumer for WorldReplay<'a> {
    fn tasks<'s>(&'s mut self, round: &'s Round) -> Vec<Task<'s>> {
        let (plan, shared) = (self.inputs.plan, Some(&self.shared).filter(|_| self.threads.count() > 1));
        let task = |(own, shard): (&'s mut ShardReplay<'a>, &'s Shard)| -> Task<'s> {
            Box::new(move || {
                let mut desk = Desk::new(plan, shared);
                for (script, calls) in own.scripts.iter_mut().zip(shard.threads()) {
                    own.points
                        .of_thread(calls.thread, |points| script.follow(calls.mpi, round.horizon, &mut desk, points));
                }
                own.new_samples = desk.new_samples;
            })
        };
        let walk: Task = Box::new(|| self.leads.walk(&self.unwalked));
        self.shards.iter_mut().zip(round.shards).map(task).chain([walk]).collect()
    }

    fn consume(&mut self, _: &Round) {
        let new_samples = self.shards.iter_mut().map(|own| std::mem::take(&mut own.new_samples));
        self.shared.add(self.threads.cluster.gather(new_samples.collect()));
        self.gather_points();
    }

    fn finish(mut self: Box<Self>) {
        let plan = self.inputs.plan;
        self.leads.walk(&self.unwalked);
        let finish = |ShardReplay { scripts, points, .. }: &mut ShardReplay| {
            let mut desk = Desk::new(plan, None);
            let finish = |script: Script| points.of_thread(script.thread, |points| script.finish(&mut desk, points));
            Vec::from_iter(std::mem::take(scripts).into_iter().map(finish))
        };
        let endings = self.shards.par_iter_mut().flat_map_iter(finish).collect();
        let endings = self.threads.cluster.gather_at_first(endings);
        self.gather_points();
        self.leads.walk(&self.unwalked);
        if self.threads.cluster.is_first() {
            self.counted.compare(plan.scenarios);
            let part = self.part(&endings);
            self.result.parts.extend(part);
        }
    }
}
