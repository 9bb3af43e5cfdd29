//! How often each source line ran, from the counts of basic blocks. `docs/line-counts.md` gives the method.

mod flow;

use std::collections::BTreeSet;

use kymo_format::fact::Name;
use kymo_job::{BinaryId, By, Code, Instruction, Job, Place, Process, ThreadNumber};
use kymo_symbols::blocks::{self, HookedFunction};
use kymo_symbols::{Search, SourceFrame};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// The instrumented code of the binaries in which a block was counted.
#[derive(Default)]
pub struct CountedCode {
    functions: Vec<HookedFunction>,
    /// The index of the function that each hook call is in.
    owners: FxHashMap<Instruction, usize>,
    /// One sentence for each reason that counts are missing or inexact.
    pub problems: BTreeSet<String>,
}

/// One copy of a line. Copies sum.
pub struct LineCount<'a> {
    pub place: Place,
    pub frame: &'a SourceFrame,
    pub count: Option<u64>,
}

impl CountedCode {
    pub fn read(job: &Job, names: &Code, search: &Search) -> Self {
        let (selection, selected) = (&job.selection, job.selected());
        let binary_of = |(_, instruction, _)| match instruction {
            Instruction::At(binary, _) => Some(binary),
            _ => None,
        };
        let binaries: FxHashSet<BinaryId> = selected.flat_map(counted_blocks).filter_map(binary_of).collect();
        let mut code = Self::default();
        if !binaries.is_empty() && (selection.limits_time() || selection.region.is_some()) {
            code.problems
                .insert("Line counts cover the whole run, so a region or a time range leaves them out.".into());
            return code;
        }
        let read: Vec<_> =
            binaries.into_par_iter().map(|id| (id, blocks::read(job.binaries.get(id), search))).collect();
        for (binary, mut hooked) in read {
            let lines = hooked.functions.iter_mut().flat_map(|function| &mut function.lines);
            names.rename(&job.binaries.get(binary).path, lines.map(|line| &mut line.frame));
            code.problems.extend(hooked.problems);
            for function in hooked.functions {
                let hooks = function.blocks.iter().filter_map(|block| block.hook);
                code.owners.extend(hooks.map(|hook| (Instruction::At(binary, hook), code.functions.len())));
                code.functions.push(function);
            }
        }
        code
    }

    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        self.functions.iter().flat_map(|function| &function.lines).map(|line| line.frame.function.as_str())
    }
}

/// Each with its thread and its count.
fn counted_blocks(process: &Process) -> impl Iterator<Item = (ThreadNumber, Instruction, u64)> {
    let blocks = process.recorded.names.counted().filter(|(_, name)| name.kind == Name::BLOCK);
    blocks.map(|(count, name)| (count.thread, process.recorded.modules.instruction(name.frame), count.count))
}

impl CountedCode {
    /// A rank or thread has the functions that it entered; the whole job has all of them.
    pub fn line_counts(&self, job: &Job, by: By) -> impl Iterator<Item = LineCount<'_>> + use<'_> {
        let mut hooks: FxHashMap<(Place, usize), FxHashMap<u64, u64>> = FxHashMap::default();
        if by == By::Job {
            hooks.extend((0..self.functions.len()).map(|function| ((Place::default(), function), Default::default())));
        }
        for process in job.selected() {
            for (thread, instruction, count) in counted_blocks(process) {
                // What has no owner is a hook reached by a jump, which was counted at some caller's call.
                if let (Some(&function), Instruction::At(_, address)) = (self.owners.get(&instruction), instruction) {
                    let sum =
                        hooks.entry((by.place(process, thread), function)).or_default().entry(address).or_default();
                    *sum = count.saturating_add(*sum);
                }
            }
        }
        hooks.into_iter().flat_map(|((place, function), hooks)| {
            let function = &self.functions[function];
            let counts = flow::block_counts(&function.blocks, |hook| hooks.get(&hook).copied().unwrap_or(0));
            function.lines.iter().map(move |line| LineCount {
                place,
                frame: &line.frame,
                count: line.blocks.iter().filter_map(|&block| counts[block]).max(),
            })
        })
    }
}
