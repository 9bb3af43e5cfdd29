//! Numbers the distinct frames of all stacks, from 1, as the protobuf formats want them.

use std::iter::successors;

use indexmap::IndexSet;
use kymo_analysis::trace::{Frame, StackId, Trace};
use rustc_hash::FxBuildHasher;

pub struct Frames<'a> {
    pub distinct: IndexSet<Frame<'a>, FxBuildHasher>,
    /// By stack: its caller's stack, and the number of its last frame.
    stacks: Vec<(Option<StackId>, u64)>,
}

impl<'a> Frames<'a> {
    pub fn of(trace: &Trace<'a>) -> Self {
        let mut distinct = IndexSet::default();
        let stacks = (0..trace.stack_count() as u32).map(|id| trace.stack(StackId(id)));
        let stacks = stacks.map(|(caller, frame)| (caller, distinct.insert_full(frame).0 as u64 + 1)).collect();
        Self { distinct, stacks }
    }

    /// The leaf comes first.
    pub fn upwards(&self, stack: StackId) -> impl Iterator<Item = u64> {
        successors(Some(self.stacks[stack.index()]), |(caller, _)| Some(self.stacks[(*caller)?.index()])).map(|it| it.1)
    }
}

pub fn numbered<T>(items: impl IntoIterator<Item = T>) -> impl Iterator<Item = (u64, T)> {
    (1..).zip(items)
}
