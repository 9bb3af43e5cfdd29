//! The job's sampled time, by call stack as the user thinks of it.

mod mpi_calls;
mod scaffolding;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::aggregate::{By, Place};
use crate::code::{Code, FunctionId, Location};
use crate::job::{Instruction, Process};
use crate::path_tree::{Node, PathTree};
use crate::selection::Selection;

struct Weight {
    /// An index into the job's processes.
    process: u32,
    thread: u32,
    stack: Node,
    nanoseconds: u64,
}

/// The raw stacks of all processes in one tree, so that each is named once however many ranks share it.
#[derive(Default)]
pub struct MergedStacks {
    tree: PathTree<Instruction>,
    /// With whether the stack reached its root.
    weights: Vec<(Weight, bool)>,
}

impl MergedStacks {
    pub fn take_from(processes: &mut [Process], selection: &Selection) -> Self {
        let mut merged = Self::default();
        for (index, process) in (0..).zip(processes).filter(|(_, process)| selection.has_process(process)) {
            let whole = std::mem::take(&mut process.recorded.samples.stacks);
            let stacks = process.samples_in_range.as_mut().map_or(whole, |part| std::mem::take(&mut part.stacks));
            let translate = merged.tree.merge(&stacks.tree);
            merged.weights.extend(stacks.weights_ns.iter().map(|(leaf, &nanoseconds)| {
                let stack = translate(leaf.stack);
                (Weight { process: index, thread: leaf.thread, stack, nanoseconds }, leaf.reached_root)
            }));
        }
        merged
    }

    pub fn instructions(&self) -> impl Iterator<Item = Instruction> {
        self.tree.steps()
    }

    pub fn name(self, code: &mut Code, internals: bool) -> Profile {
        let incomplete = code.sourceless("[incomplete]", None);
        let folds = if internals { FxHashMap::default() } else { mpi_calls::folds(code) };
        let mut tree = PathTree::default();
        let mut named: FxHashMap<(Node, bool), Node> = FxHashMap::default();
        let name = |(weight, reached_root): (Weight, bool)| {
            let stack = *named.entry((weight.stack, reached_root)).or_insert_with(|| {
                let mut frames: Vec<&[Location]> =
                    self.tree.upwards(weight.stack).map(|at| code.locations(at)).filter(|it| !it.is_empty()).collect();
                frames.reverse();
                let mut stack = match reached_root {
                    true => scaffolding::strip(&frames, code),
                    false => [incomplete].into_iter().chain(frames.concat()).collect(),
                };
                if stack.is_empty() {
                    stack.extend(code.locations(Instruction::Unknown));
                }
                if let Some(call) = stack.iter().position(|location| folds.contains_key(&location.function)) {
                    stack.truncate(call + 1);
                    stack[call] = folds[&stack[call].function];
                }
                tree.insert(stack)
            });
            Weight { stack, ..weight }
        };
        let weights = self.weights.into_iter().map(name).collect();
        Profile { tree, weights }
    }
}

pub struct Profile {
    tree: PathTree<Location>,
    weights: Vec<Weight>,
}

/// The time of one place, by stack.
pub struct Stacks<'a> {
    tree: &'a PathTree<Location>,
    nanoseconds: FxHashMap<Node, u64>,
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
    pub fn by_place(&self, processes: &[Process], by: By) -> BTreeMap<Place, Stacks<'_>> {
        let mut places = BTreeMap::new();
        for weight in &self.weights {
            let place = by.place(&processes[weight.process as usize], weight.thread);
            let stacks =
                places.entry(place).or_insert_with(|| Stacks { tree: &self.tree, nanoseconds: <_>::default() });
            let sum = stacks.nanoseconds.entry(weight.stack).or_default();
            *sum = sum.saturating_add(weight.nanoseconds);
        }
        places
    }

    /// Those on some stack, with repeats.
    pub fn locations(&self) -> impl Iterator<Item = Location> {
        self.tree.steps()
    }
}

impl Stacks<'_> {
    /// Each stack, root first and never empty, with its nanoseconds.
    pub fn iter(&self) -> impl Iterator<Item = (Vec<Location>, u64)> {
        self.nanoseconds.iter().map(|(&node, &nanoseconds)| {
            let mut stack: Vec<Location> = self.tree.upwards(node).collect();
            stack.reverse();
            (stack, nanoseconds)
        })
    }

    /// The last location of each stack, with its nanoseconds.
    pub fn leaves(&self) -> impl Iterator<Item = (Location, u64)> {
        self.nanoseconds.iter().filter_map(|(&node, &nanoseconds)| Some((self.tree.upwards(node).next()?, nanoseconds)))
    }

    /// Recursion counts once.
    pub fn functions(&self) -> impl Iterator<Item = (FunctionId, FunctionTime)> {
        let mut times: FxHashMap<FunctionId, (Option<Node>, FunctionTime)> = FxHashMap::default();
        for (&node, &nanoseconds) in &self.nanoseconds {
            for (height, location) in self.tree.upwards(node).enumerate() {
                let (counted_for, time) = times.entry(location.function).or_default();
                if counted_for.replace(node) != Some(node) {
                    time.add(nanoseconds, height == 0);
                }
            }
        }
        times.into_iter().map(|(function, (_, time))| (function, time))
    }
}
