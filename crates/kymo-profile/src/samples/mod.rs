//! The job's samples, by metric and by call stack as the user thinks of it.

mod frame;
mod mpi_calls;
mod naming;
mod openmp_frames;
mod own_code;
mod runtime_libraries;
mod scaffolding;
mod single_stack;

use std::collections::BTreeMap;

use kymo_job::{
    By, Code, FunctionId, Instruction, Job, Leaf, Location, Metric, Node, PathTree, Place, Process, ThreadNumber,
};
pub use mpi_calls::{MpiCalls, is_mpi_call};
use naming::{InOpenMp, SampleNamer};
pub use openmp_frames::{is_in_runtime as is_in_openmp_runtime, join as join_openmp_stacks};
pub use own_code::KYMO;
use rustc_hash::FxHashMap;
pub use single_stack::StackNamer;

struct Weight {
    /// An index into the job's processes. A job has millions of these, so it is kept short.
    process: u32,
    thread: ThreadNumber,
    /// An index into the job's metrics.
    metric: u32,
    stack: Node,
    /// In the metric's unit.
    amount: u64,
    in_openmp: InOpenMp,
}

/// The metrics that the job's processes declared.
#[derive(Default)]
struct Metrics {
    indices: BTreeMap<Metric, u32>,
    selected: Metric,
}

impl Metrics {
    fn add(&mut self, metric: Metric) -> u32 {
        let next = self.indices.len() as u32;
        *self.indices.entry(metric).or_insert(next)
    }
}

/// The raw stacks of all processes in one tree, so that each is named once however many ranks share it.
#[derive(Default)]
pub struct MergedStacks {
    tree: PathTree<Instruction>,
    /// For an OpenMP worker: the stacks of the openers that its own stack continues, outermost first.
    openers: PathTree<Node>,
    /// With whether the stack reached its root, and its openers.
    weights: Vec<(Weight, bool, Node)>,
    metrics: Metrics,
}

impl MergedStacks {
    pub fn take_from(job: &mut Job) -> Self {
        let (mut merged, Job { processes, selection, .. }) = (Self::default(), job);
        merged.metrics.selected = selection.metric.clone();
        for (index, process) in (0..).zip(processes).filter(|(_, process)| selection.has_process(process)) {
            let whole = std::mem::take(&mut process.recorded.samples.stacks);
            let stacks = process.samples_in_range.as_mut().map_or(whole, |part| std::mem::take(&mut part.stacks));
            let translate = merged.tree.merge(&stacks.tree);
            let metrics =
                BTreeMap::from_iter(process.recorded.metrics.all().map(|(id, it)| (id, merged.metrics.add(it))));
            let mut openers_by_region = FxHashMap::default();
            // In order, so that stacks are numbered alike whoever read the process.
            for (leaf, amount) in BTreeMap::from_iter(stacks.weights) {
                let openers = *openers_by_region.entry(leaf.region).or_insert_with(|| {
                    let paths =
                        process.recorded.openmp.outwards(leaf.region).map(|it| it.path(&process.recorded.modules));
                    let stacks: Vec<Node> = paths.map(|path| merged.tree.insert(path)).collect();
                    merged.openers.insert(stacks.into_iter().rev())
                });
                let (thread, metric, stack) = (leaf.thread, metrics[&leaf.metric], translate(leaf.stack));
                let weight = Weight { process: index, thread, metric, stack, amount, in_openmp: InOpenMp::No };
                merged.weights.push((weight, leaf.reached_root, openers));
            }
        }
        merged
    }

    pub fn instructions(&self) -> impl Iterator<Item = Instruction> {
        self.tree.steps()
    }

    pub fn name(self, code: &mut Code, calls: &MpiCalls, internals: bool) -> Profile {
        let namer = SampleNamer::new(code, calls, internals);
        let mut tree = PathTree::default();
        let mut named: FxHashMap<(Node, bool, Node), (Node, InOpenMp)> = FxHashMap::default();
        let name = |(weight, reached_root, openers): (Weight, bool, Node)| {
            let (stack, in_openmp) = *named.entry((weight.stack, reached_root, openers)).or_insert_with(|| {
                let openers = self.openers.upwards(openers).map(|opener| self.tree.path(opener));
                let (stack, in_openmp) = namer.name(self.tree.path(weight.stack), reached_root, openers);
                (tree.insert(stack), in_openmp)
            });
            Weight { stack, in_openmp, ..weight }
        };
        let weights = self.weights.into_iter().map(name).collect();
        let kymo = Some(namer.kymo);
        Profile { tree, weights, kymo, metrics: self.metrics, raw: self.tree, openers: self.openers, named }
    }
}

#[derive(Default)]
pub struct Profile {
    pub tree: PathTree<Location>,
    weights: Vec<Weight>,
    /// The location of [`KYMO`].
    kymo: Option<Location>,
    metrics: Metrics,
    /// What it takes to name a single sample: the trees of [`MergedStacks`], and what each of their stacks became.
    raw: PathTree<Instruction>,
    openers: PathTree<Node>,
    named: FxHashMap<(Node, bool, Node), (Node, InOpenMp)>,
}

/// One metric in one place, by stack.
pub struct Stacks<'a> {
    tree: &'a PathTree<Location>,
    amounts: FxHashMap<Node, u64>,
}

#[derive(Clone, Copy, Default)]
pub struct FunctionTime {
    pub self_ns: u64,
    pub total_ns: u64,
}

impl FunctionTime {
    pub fn add(&mut self, nanoseconds: u64, is_self: bool) {
        self.total_ns = self.total_ns.saturating_add(nanoseconds);
        self.self_ns = self.self_ns.saturating_add(if is_self { nanoseconds } else { 0 });
    }
}

impl Profile {
    /// The named stack of a selected sample, whose raw one is in `tree`.
    pub fn find(&self, process: &Process, tree: &PathTree<Instruction>, leaf: Leaf) -> Option<Node> {
        let paths = process.recorded.openmp.outwards(leaf.region).map(|it| it.path(&process.recorded.modules));
        let openers: Vec<Node> = paths.map(|path| self.raw.find(path)).collect::<Option<_>>()?;
        let (stack, openers) = (self.raw.find(tree.path(leaf.stack))?, self.openers.find(openers.into_iter().rev())?);
        self.named.get(&(stack, leaf.reached_root, openers)).map(|&(stack, _)| stack)
    }

    /// Of the selected metric.
    pub fn by_place(&self, processes: &[Process], by: By) -> BTreeMap<Place, Stacks<'_>> {
        self.by_place_of(&self.metrics.selected, processes, by)
    }

    pub fn by_place_of(&self, metric: &Metric, processes: &[Process], by: By) -> BTreeMap<Place, Stacks<'_>> {
        let mut places = BTreeMap::new();
        for weight in self.only(metric, &self.weights) {
            let place = by.place(&processes[weight.process as usize], weight.thread);
            let stacks = places.entry(place).or_insert_with(|| Stacks { tree: &self.tree, amounts: <_>::default() });
            let sum = stacks.amounts.entry(weight.stack).or_default();
            *sum = sum.saturating_add(weight.amount);
        }
        places
    }

    fn only<'a>(&self, metric: &Metric, weights: &'a [Weight]) -> impl Iterator<Item = &'a Weight> + use<'a> {
        let index = self.metrics.indices.get(metric).copied();
        weights.iter().filter(move |weight| Some(weight.metric) == index)
    }

    /// Of user CPU time.
    fn weights_of(&self, process: &Process) -> impl Iterator<Item = &Weight> {
        let before = |index: usize| self.weights.partition_point(|weight| (weight.process as usize) < index);
        self.only(&Metric::default(), &self.weights[before(process.index.0)..before(process.index.0 + 1)])
    }

    /// The first thread's seconds outside OpenMP and MPI, by innermost function.
    pub fn serial_functions(&self, process: &Process, code: &Code) -> Vec<(FunctionId, f64)> {
        let mut seconds: BTreeMap<FunctionId, f64> = BTreeMap::new();
        for weight in self
            .weights_of(process)
            .filter(|weight| weight.thread == ThreadNumber::MAIN && weight.in_openmp == InOpenMp::No)
        {
            let stack = self.tree.path(weight.stack);
            if let Some(leaf) =
                stack.last().filter(|&&leaf| Some(leaf) != self.kymo && !stack.iter().any(|&at| is_mpi_call(code, at)))
            {
                *seconds.entry(leaf.function).or_default() += weight.amount as f64 / 1e9;
            }
        }
        seconds.into_iter().collect()
    }

    /// Each thread's sampled seconds in kymo's own code.
    pub fn kymo_s(&self, process: &Process) -> BTreeMap<ThreadNumber, f64> {
        let mut by_thread = BTreeMap::new();
        for weight in self.weights_of(process).filter(|it| self.tree.upwards(it.stack).next() == self.kymo) {
            *by_thread.entry(weight.thread).or_default() += weight.amount as f64 / 1e9;
        }
        by_thread
    }

    /// Whether an OpenMP runtime was seen to run the program's code.
    pub fn has_openmp_bodies(&self, process: &Process) -> bool {
        self.weights_of(process).any(|weight| weight.in_openmp == InOpenMp::Body)
    }

    /// The locations on any stack, with repeats.
    pub fn locations(&self) -> impl Iterator<Item = Location> {
        self.tree.steps()
    }
}

impl Stacks<'_> {
    /// Each stack, root first and never empty, with its amount.
    pub fn iter(&self) -> impl Iterator<Item = (Vec<Location>, u64)> {
        self.amounts.iter().map(|(&node, &amount)| {
            let mut stack: Vec<Location> = self.tree.upwards(node).collect();
            stack.reverse();
            (stack, amount)
        })
    }

    /// The last location of each stack, with its amount.
    pub fn leaves(&self) -> impl Iterator<Item = (Location, u64)> {
        self.amounts.iter().filter_map(|(&node, &amount)| Some((self.tree.upwards(node).next()?, amount)))
    }

    /// Recursion counts once.
    pub fn functions(&self) -> impl Iterator<Item = (FunctionId, FunctionTime)> {
        let mut times: FxHashMap<FunctionId, (Option<Node>, FunctionTime)> = FxHashMap::default();
        for (&node, &amount) in &self.amounts {
            for (height, location) in self.tree.upwards(node).enumerate() {
                let (counted_for, time) = times.entry(location.function).or_default();
                if counted_for.replace(node) != Some(node) {
                    time.add(amount, height == 0);
                }
            }
        }
        times.into_iter().map(|(function, (_, time))| (function, time))
    }
}
