//! Puts the raw stacks of all processes in one tree, so that each is named once however many ranks share it.

use std::collections::BTreeMap;

use kymo_format::chunk::MetricId;
use kymo_job::{Code, Instruction, Job, Leaf, Node, PathTree, Process};
use rustc_hash::FxHashMap;

use super::idleness::{self, SleepJudge};
use super::locks::LockWeight;
use super::naming::{InOpenMp, SampleNamer};
use super::remainders::Rows;
use super::{Idleness, MpiCalls, Profile, State, Weight};

#[derive(Default)]
pub struct MergedStacks {
    tree: PathTree<Instruction>,
    /// For an OpenMP worker: the stacks of the openers that its own stack continues, outermost first.
    openers: PathTree<Node>,
    /// With whether the stack reached its root, and its openers.
    weights: Vec<(Weight, bool, Node)>,
    locks: Vec<LockWeight>,
}

impl MergedStacks {
    pub fn take_from(job: &mut Job) -> Self {
        let (mut merged, Job { processes, selection, .. }) = (Self::default(), job);
        for (index, process) in (0..).zip(processes).filter(|(_, process)| selection.has_process(process)) {
            let whole = std::mem::take(&mut process.recorded.samples.stacks);
            let stacks = process.samples_in_range.as_mut().map_or(whole, |part| std::mem::take(&mut part.stacks));
            let translate = merged.tree.merge(&stacks.tree);
            let selected_ids = process.recorded.metrics.ids_of(&selection.metric);
            let (mut openers_by_region, mut locks) = (FxHashMap::default(), stacks.locks.into_iter().peekable());
            // In order, so that stacks are numbered alike whoever read the process.
            for (leaf, amount) in BTreeMap::from_iter(stacks.weights) {
                let of_leaf = std::iter::from_fn(|| locks.next_if(|((locked, ..), _)| *locked == leaf));
                let weight = merged.weights.len();
                let of_leaf =
                    Vec::from_iter(of_leaf.map(|((_, lock, role), time)| LockWeight { weight, lock, role, time }));
                let Some(state) = state_of(leaf, &selected_ids) else { continue };
                merged.locks.extend(of_leaf);
                let openers = *openers_by_region.entry(leaf.region).or_insert_with(|| {
                    let paths =
                        process.recorded.openmp.outwards(leaf.region).map(|it| it.path(&process.recorded.modules));
                    let stacks: Vec<Node> = paths.map(|path| merged.tree.insert(path)).collect();
                    merged.openers.insert(stacks.into_iter().rev())
                });
                let (thread, stack, in_openmp, idleness) =
                    (leaf.thread, translate(leaf.stack), InOpenMp::No, Idleness::No);
                let weight = Weight { process: index, thread, stack, amount, state, in_openmp, idleness };
                merged.weights.push((weight, leaf.reached_root, openers));
            }
        }
        merged
    }

    pub fn instructions(&self) -> impl Iterator<Item = Instruction> {
        self.tree.steps()
    }

    pub fn name(mut self, job: &Job, code: &mut Code, calls: &MpiCalls, internals: bool) -> Profile {
        for weights in self.weights.chunk_by_mut(|a, b| a.0.process == b.0.process) {
            SleepJudge::new(&job.processes[weights[0].0.process as usize], &self.tree, code).judge(weights);
        }
        let rows = Rows::locations(code);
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
        let raw_stacks = self.weights.iter().map(|(weight, ..)| weight.stack).collect();
        let mut weights: Vec<Weight> = self.weights.into_iter().map(name).collect();
        let kymo = Some(namer.kymo);
        let rows = Rows::new(&mut tree, rows, namer.kymo);
        for weight in weights.iter_mut().filter(|weight| matches!(weight.state, State::Asleep(_))) {
            idleness::judge_by_name(weight, &tree, code, rows.kymo);
        }
        let is_unsampled = |it: &&Process| job.period_s(it).is_none() && it.recorded.samples.totals().weight == 0;
        Profile {
            unsampled: job.selected().filter(is_unsampled).map(|process| process.index.0).collect(),
            rows: Some(rows),
            tree,
            weights,
            raw_stacks,
            locks: self.locks,
            metric: job.selection.metric.clone(),
            shows_idle_time: internals,
            is_of_one_region: job.selection.region.is_some(),
            kymo,
            raw: self.tree,
            openers: self.openers,
            named,
        }
    }
}

/// `None` for an event that is not selected.
fn state_of(leaf: Leaf, selected_ids: &[MetricId]) -> Option<State> {
    Some(match leaf.metric {
        MetricId::CPU if leaf.is_in_kernel => State::Kernel,
        MetricId::CPU => State::User,
        MetricId::BLOCKED => State::Asleep(leaf.sleep_kind),
        event => selected_ids.contains(&event).then_some(State::Event)?,
    })
}
