//! Tells which of a few chosen functions are on a stack.

use kymo_job::{Code, FunctionId, Instruction, Process};
use rustc_hash::FxHashMap;

/// For each instruction, a bit for each function that it is in, or calls in a language's runtime library.
#[derive(Default)]
pub struct FunctionMarks(FxHashMap<Instruction, u32>);

impl FunctionMarks {
    pub const MOST: usize = u32::BITS as usize;

    /// Takes at most [`Self::MOST`] sets of functions. The first has the lowest bit.
    pub fn new(code: &Code, sets: &[&[FunctionId]]) -> Self {
        let marks = |(at, _)| {
            let functions = || code.locations(at).iter().map(|location| location.function).chain(code.callee(at));
            let found = sets.iter().enumerate().filter(|(_, set)| functions().any(|it| set.contains(&it)));
            Some((at, found.map(|(bit, _)| 1 << bit).sum())).filter(|&(_, marks)| marks != 0)
        };
        Self(code.innermost_locations().filter_map(marks).collect())
    }

    pub fn of(&self, stack: impl Iterator<Item = Instruction>) -> u32 {
        if self.0.is_empty() { 0 } else { stack.filter_map(|at| self.0.get(&at)).fold(0, |all, marks| all | marks) }
    }

    /// Of the stacks that opened a region, which its workers' own continue.
    pub fn of_region(&self, process: &Process, region: u32) -> u32 {
        self.of(process.recorded.openmp.outwards(region).flat_map(|it| it.path(&process.recorded.modules)))
    }
}
