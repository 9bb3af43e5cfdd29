//! Sums one image's sample lanes into a tree of raw stacks.

use std::collections::BTreeMap;

use kymo_format::chunk::Kind;
use kymo_format::limits::{Limit, Refusal};
use kymo_format::read::{Chunk, Image};
use kymo_format::sample::{Context, Sample};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::binaries::{Instruction, Modules};
use super::generated::Generated;
use super::openmp::Worker;
use crate::path_tree::{Node, PathTree};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SampleTotals {
    pub samples: u64,
    pub incomplete_stacks: u64,
    pub weight_ns: u64,
    pub cost_ticks: u64,
}

impl SampleTotals {
    fn plus(self, other: Self) -> Self {
        Self {
            samples: self.samples + other.samples,
            incomplete_stacks: self.incomplete_stacks + other.incomplete_stacks,
            weight_ns: self.weight_ns.saturating_add(other.weight_ns),
            cost_ticks: self.cost_ticks.saturating_add(other.cost_ticks),
        }
    }

    pub fn sampled_s(&self) -> f64 {
        self.weight_ns as f64 / 1e9
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Leaf {
    pub thread: u32,
    pub stack: Node,
    pub reached_root: bool,
    /// The OpenMP region that the thread had last joined as a worker, or 0.
    pub region: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct RawStacks {
    pub tree: PathTree<Instruction>,
    pub weights_ns: FxHashMap<Leaf, u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Samples {
    pub stacks: RawStacks,
    pub by_thread: BTreeMap<u32, SampleTotals>,
    pub last_tick: u64,
    /// Chunks that a lane's numbering skips.
    pub missing_chunks: u64,
    pub unreadable_chunks: u64,
    /// What one of those is past.
    #[serde(skip)]
    pub limit: Option<&'static Limit>,
}

impl Samples {
    /// `is_wanted` is given each sample's thread and tick.
    pub fn read(
        image: &Image,
        modules: &Modules,
        generated: &Generated,
        mut is_wanted: impl FnMut(u32, u64) -> bool,
    ) -> Self {
        let mut all = Self::default();
        for lane in image.lanes(Kind::SAMPLES) {
            all.add_lane(image, lane, modules, generated, &mut is_wanted, |_, _, _| {});
        }
        all
    }

    /// `visit` is given each wanted sample, after the tree that holds its stack.
    pub fn add_lane(
        &mut self,
        image: &Image,
        lane: &[Chunk],
        modules: &Modules,
        generated: &Generated,
        mut is_wanted: impl FnMut(u32, u64) -> bool,
        mut visit: impl FnMut(&PathTree<Instruction>, Leaf, &Sample),
    ) {
        let mut context = Context::new(0);
        // The nodes of the previous sample's stack, so that only the frames that changed are looked up.
        let mut path: Vec<Node> = Vec::new();
        let Some(last) = lane.last() else { return };
        self.missing_chunks += u64::from(last.header.sequence) + 1 - lane.len() as u64;
        let thread = last.header.thread;
        let totals = self.by_thread.entry(thread).or_default();
        let mut loaded = generated.at_start();
        let mut worker = Worker::new(image, image.lane(Kind::OPENMP, thread));
        for chunk in lane {
            let Ok(records) = image.records(chunk) else {
                self.unreadable_chunks += 1;
                continue;
            };
            let decoded = context.decode(chunk.header.first_tick, &records, |sample, kept| {
                path.truncate(if loaded.advance(sample.tick) { 0 } else { kept });
                if !is_wanted(thread, sample.tick) {
                    return;
                }
                let mut stack = path.last().copied().unwrap_or_default();
                for &frame in &sample.stack[path.len()..] {
                    let instruction = loaded.instruction(frame).unwrap_or_else(|| modules.instruction(frame));
                    stack = self.stacks.tree.child(stack, instruction);
                    path.push(stack);
                }
                let region = if sample.reached_root { worker.region_at(sample.tick) } else { 0 };
                let leaf = Leaf { thread, stack, reached_root: sample.reached_root, region };
                visit(&self.stacks.tree, leaf, sample);
                let weight = self.stacks.weights_ns.entry(leaf).or_default();
                *weight = weight.saturating_add(sample.weight_ns());
                *totals = totals.plus(SampleTotals {
                    samples: 1,
                    incomplete_stacks: (!sample.reached_root).into(),
                    weight_ns: sample.weight_ns(),
                    cost_ticks: sample.previous_cost_ticks,
                });
                self.last_tick = self.last_tick.max(sample.tick);
            });
            self.unreadable_chunks += u64::from(decoded.is_err());
            self.limit = self.limit.or(decoded.err().and_then(Refusal::limit));
        }
    }

    pub fn totals(&self) -> SampleTotals {
        self.by_thread.values().copied().fold(SampleTotals::default(), SampleTotals::plus)
    }
}
