//! The samples by the instructions that they were taken at, which naming would merge into lines.

use kymo_job::{Instruction, Location, Node, Process, ThreadNumber};

use super::{Profile, State};

/// The samples of one thread that have one stack of instructions.
#[derive(Clone, Copy)]
pub struct RawSamples {
    pub thread: ThreadNumber,
    /// For [`Profile::instructions`].
    pub raw: Node,
    /// In [`Profile::tree`].
    pub named: Node,
    /// Their CPU time if they are of user code, and else 0. Only those land after the instruction that they are due to:
    /// a page fault stops at its own.
    pub user_ns: u64,
}

impl Profile {
    /// Innermost first. A caller's address is the last byte of its call.
    pub fn instructions(&self, raw: Node) -> impl Iterator<Item = Instruction> {
        self.raw.upwards(raw)
    }

    /// The innermost of the locations that are shown for them.
    pub fn shown_leaf(&self, samples: &RawSamples) -> Option<Location> {
        self.tree.upwards(samples.named).next()
    }

    /// Of all metrics.
    pub fn raw_samples(&self, process: &Process) -> impl Iterator<Item = RawSamples> {
        self.weight_indices(process).map(|index| self.raw_samples_at(index))
    }

    /// Those that have some of the selected metric, with that amount.
    pub fn visit_raw_samples(&self, process: &Process, mut visit: impl FnMut(RawSamples, u64)) {
        self.visit_sampled_values(process, |index, value| visit(self.raw_samples_at(index), value));
    }

    fn raw_samples_at(&self, index: usize) -> RawSamples {
        let weight = &self.weights[index];
        let user_ns = if weight.state == State::User { weight.amount } else { 0 };
        RawSamples { thread: weight.thread, raw: self.raw_stacks[index], named: weight.stack, user_ns }
    }
}
