//! Sums one image's samples, by metric, over one tree of raw stacks.

use std::collections::BTreeMap;

use kymo_format::chunk::{Codec, Kind, MetricId};
use kymo_format::limits::{Limit, Refusal};
use kymo_format::read::{Image, ThreadNumber, ThreadStream};
use kymo_format::sample::{Context, Sample};
use kymo_format::situation::{LockId, Situation, SleepKind};
use kymo_format::stack::Interned;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::binaries::{Instruction, Modules};
use super::generated::Generated;
use super::metric::Metrics;
use super::openmp::Worker;
use crate::path_tree::{Node, PathTree};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SampleTotals {
    pub samples: u64,
    pub incomplete_stacks: u64,
    /// In the metric's unit.
    pub weight: u64,
    /// Of CPU time: the samples in the kernel, and their part of `weight`.
    pub kernel_samples: u64,
    pub kernel_weight: u64,
    pub cost_ticks: u64,
    /// The part of `weight` whose samples were chosen from more.
    pub thinned_weight: u64,
    /// The sum of each sample's weight times its period.
    weighted_periods: f64,
}

impl SampleTotals {
    fn plus(self, other: Self) -> Self {
        Self {
            samples: self.samples + other.samples,
            incomplete_stacks: self.incomplete_stacks + other.incomplete_stacks,
            weight: self.weight.saturating_add(other.weight),
            kernel_samples: self.kernel_samples + other.kernel_samples,
            kernel_weight: self.kernel_weight.saturating_add(other.kernel_weight),
            cost_ticks: self.cost_ticks.saturating_add(other.cost_ticks),
            thinned_weight: self.thinned_weight.saturating_add(other.thinned_weight),
            weighted_periods: self.weighted_periods + other.weighted_periods,
        }
    }

    /// For a metric of time: the period at which a typical second was sampled, or 0.
    pub fn period_s(&self) -> f64 {
        self.weighted_periods / self.weight.max(1) as f64 / 1e9
    }

    /// For a metric of time.
    pub fn sampled_s(&self) -> f64 {
        self.weight as f64 / 1e9
    }

    /// For CPU time.
    pub fn user_ns(&self) -> u64 {
        self.weight.saturating_sub(self.kernel_weight)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Leaf {
    pub metric: MetricId,
    pub thread: ThreadNumber,
    pub stack: Node,
    pub reached_root: bool,
    /// The OpenMP region that the thread had last joined as a worker, or 0.
    pub region: u32,
    pub is_in_kernel: bool,
    pub sleep_kind: SleepKind,
}

/// What the samples of one leaf had to do with one lock.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LockRole {
    Awaits,
    Holds,
    /// The lock had readers.
    MayHold,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LockTime {
    pub nanoseconds: u64,
    pub sleeps: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct RawStacks {
    pub tree: PathTree<Instruction>,
    /// Each in its metric's unit.
    pub weights: FxHashMap<Leaf, u64>,
    /// The parts of those that concern locks.
    pub locks: BTreeMap<(Leaf, LockId, LockRole), LockTime>,
}

impl RawStacks {
    #[inline]
    fn add(&mut self, leaf: Leaf, sample: &Sample) {
        let (weight, situation) = (self.weights.entry(leaf).or_default(), &sample.situation);
        *weight = weight.saturating_add(sample.weight());
        let holding = if situation.may_not_hold { LockRole::MayHold } else { LockRole::Holds };
        for (lock, role) in [(situation.awaited_lock, LockRole::Awaits), (situation.held_lock, holding)] {
            if lock.is_some() {
                let time = self.locks.entry((leaf, lock, role)).or_default();
                time.nanoseconds = time.nanoseconds.saturating_add(sample.weight());
                time.sleeps += u64::from(situation.sleeps);
            }
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Samples {
    pub stacks: RawStacks,
    /// By metric and thread. Boxed, since a map makes room for eleven, and each rank of a wide job has one.
    totals: BTreeMap<(MetricId, ThreadNumber), Box<SampleTotals>>,
    pub last_tick: u64,
    /// Chunks that a thread stream's numbering skips.
    pub missing_chunks: u64,
    /// These include the chunks of a metric whose declaration is lost.
    pub unreadable_chunks: u64,
    /// The format's limit that made one of them unreadable, if any did.
    #[serde(skip)]
    pub limit: Option<&'static Limit>,
}

/// One image's records, with what it takes to make sense of its samples.
#[derive(Clone, Copy)]
pub struct SampleReader<'a> {
    pub image: &'a Image,
    pub modules: &'a Modules,
    pub generated: &'a Generated,
    pub metrics: &'a Metrics,
}

impl SampleReader<'_> {
    /// `is_wanted` is given each sample's thread and tick.
    pub fn read(self, mut is_wanted: impl FnMut(ThreadNumber, u64) -> bool) -> Samples {
        let mut all = Samples::default();
        for stream in self.image.thread_streams(Kind::SAMPLES) {
            if self.metrics.has(stream.metric) {
                self.add(&mut all, stream, &mut is_wanted, |_, _, _| {});
            } else {
                all.unreadable_chunks += stream.chunks.len() as u64;
            }
        }
        all
    }

    /// `visit` is given each wanted sample, with the tree that holds its stack.
    pub fn add(
        self,
        all: &mut Samples,
        stream @ ThreadStream { thread: writer, metric, chunks }: ThreadStream,
        mut is_wanted: impl FnMut(ThreadNumber, u64) -> bool,
        mut visit: impl FnMut(&PathTree<Instruction>, Leaf, &Sample),
    ) {
        let (mut context, mut reader) = (Context::new(0), self.image.reader());
        // The nodes of the previous sample's stack, so that only the frames that changed are looked up.
        let mut path: Vec<Node> = Vec::new();
        all.missing_chunks += stream.missing_chunks();
        let is_shared = metric == MetricId::BLOCKED;
        // A run of one thread's samples is summed before its place is looked up.
        let (mut summed_thread, mut totals) = (writer, SampleTotals::default());
        let mut loaded = self.generated.at_start();
        let mut worker = Worker::new(self.image, self.image.thread_stream(Kind::OPENMP, writer));
        for chunk in chunks {
            let Ok(records) = reader.records(chunk) else {
                all.unreadable_chunks += 1;
                continue;
            };
            let decoded = context.decode(chunk.header.first_tick, records, |sample, Interned { kept, .. }| {
                path.truncate(if loaded.advance(sample.tick) { 0 } else { kept });
                let thread = if is_shared { ThreadNumber(sample.situation.thread) } else { writer };
                if !is_wanted(thread, sample.tick) {
                    return;
                }
                let mut stack = path.last().copied().unwrap_or_default();
                for &frame in &sample.stack[path.len()..] {
                    let instruction = loaded.instruction(frame).unwrap_or_else(|| self.modules.instruction(frame));
                    stack = all.stacks.tree.child(stack, instruction);
                    path.push(stack);
                }
                let Situation { region, is_in_kernel, sleep_kind, .. } = sample.situation;
                let region = match region {
                    _ if !sample.reached_root => 0,
                    0 if !is_shared => worker.region_at(sample.tick),
                    region => region,
                };
                let reached_root = sample.reached_root;
                let leaf = Leaf { metric, thread, stack, reached_root, region, is_in_kernel, sleep_kind };
                visit(&all.stacks.tree, leaf, sample);
                all.stacks.add(leaf, sample);
                if thread != summed_thread {
                    let earlier = std::mem::replace(&mut summed_thread, thread);
                    add_totals(&mut all.totals, (metric, earlier), std::mem::take(&mut totals));
                }
                totals = totals.plus(SampleTotals {
                    kernel_samples: is_in_kernel.into(),
                    kernel_weight: if is_in_kernel { sample.weight() } else { 0 },
                    samples: 1,
                    incomplete_stacks: (!sample.reached_root).into(),
                    weight: sample.weight(),
                    cost_ticks: sample.previous_cost_ticks,
                    thinned_weight: if chunk.header.codec == Codec::THINNED { sample.weight() } else { 0 },
                    weighted_periods: sample.weight() as f64 * sample.period as f64,
                });
                all.last_tick = all.last_tick.max(sample.tick);
            });
            all.unreadable_chunks += u64::from(decoded.is_err());
            all.limit = all.limit.or(decoded.err().and_then(Refusal::limit));
        }
        add_totals(&mut all.totals, (metric, summed_thread), totals);
    }
}

fn add_totals<Key: Ord>(all: &mut BTreeMap<Key, Box<SampleTotals>>, key: Key, more: SampleTotals) {
    let totals = all.entry(key).or_default();
    **totals = totals.plus(more);
}

impl Samples {
    /// Of CPU time, over all threads.
    pub fn totals(&self) -> SampleTotals {
        self.by_thread(MetricId::CPU).fold(SampleTotals::default(), |sum, (_, totals)| sum.plus(totals))
    }

    pub fn by_thread(&self, metric: MetricId) -> impl Iterator<Item = (ThreadNumber, SampleTotals)> {
        self.totals
            .range((metric, ThreadNumber::MAIN)..=(metric, ThreadNumber(u32::MAX)))
            .map(|(&(_, thread), totals)| (thread, **totals))
    }

    /// `None` if the thread has no chunk of that metric.
    pub fn of_thread(&self, metric: MetricId, thread: ThreadNumber) -> Option<SampleTotals> {
        self.totals.get(&(metric, thread)).map(|totals| **totals)
    }
}
