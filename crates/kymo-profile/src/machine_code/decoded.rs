//! Decodes functions of several binaries, and finds instructions among them.

use std::collections::{BTreeMap, BTreeSet};

use kymo_job::{BinaryId, Code, Job, SourceSite};
use kymo_symbols::loops::{self, Function, Wanted};
use kymo_symbols::{Search, SourceFrame};
use rayon::prelude::*;

use crate::is_standard_function;

/// Functions of several binaries, whose frames have the names that the tables use.
#[derive(Default)]
pub struct DecodedFunctions {
    pub functions: Vec<(BinaryId, Function)>,
    /// One sentence for each reason that code is missing.
    pub problems: BTreeSet<String>,
    /// The index of the function that each stretch of instructions is in, by where that begins.
    starts: BTreeMap<(BinaryId, u64), usize>,
}

impl DecodedFunctions {
    /// Those that hold these addresses.
    pub fn read(
        addresses: impl IntoIterator<Item = (BinaryId, u64)>,
        wanted: Wanted,
        (job, names, search): (&Job, &Code, &Search),
    ) -> Self {
        let mut by_binary: BTreeMap<BinaryId, BTreeSet<u64>> = BTreeMap::new();
        for (binary, address) in addresses {
            by_binary.entry(binary).or_default().insert(address);
        }
        let read = |(id, addresses)| (id, loops::read(job.binaries.get(id), &addresses, search, wanted));
        let mut decoded = Self::default();
        for (binary, mut read) in by_binary.into_par_iter().map(read).collect::<Vec<_>>() {
            names.rename(&job.binaries.get(binary).path, read.functions.iter_mut().flat_map(Function::frames_mut));
            decoded.problems.extend(read.problems);
            for function in read.functions {
                for part in function.instructions.chunk_by(|a, b| a.range.end == b.range.start) {
                    decoded.starts.insert((binary, part[0].range.start), decoded.functions.len());
                }
                decoded.functions.push((binary, function));
            }
        }
        decoded
    }

    pub fn instruction_at(&self, binary: BinaryId, address: u64) -> Option<InstructionId> {
        let (_, &function) = self.starts.range((binary, 0)..=(binary, address)).next_back()?;
        Some(InstructionId { function, index: self.functions[function].1.instruction_at(address)? })
    }

    pub fn function(&self, index: usize) -> &Function {
        &self.functions[index].1
    }

    pub fn instruction(&self, id: InstructionId) -> &loops::Instruction {
        &self.function(id.function).instructions[id.index]
    }

    /// The instruction that a sample of user code which landed here is due to.
    pub fn cause(&self, landed: InstructionId) -> InstructionId {
        InstructionId { index: self.instruction(landed).cause, ..landed }
    }

    pub fn loop_of(&self, id: InstructionId) -> Option<LoopId> {
        Some(LoopId { function: id.function, index: self.instruction(id).in_loop? })
    }

    pub fn loops(&self) -> impl Iterator<Item = LoopId> {
        let of_function =
            |function| (0..self.function(function).loops.len()).map(move |index| LoopId { function, index });
        (0..self.functions.len()).flat_map(of_function)
    }

    pub fn machine_loop(&self, id: LoopId) -> &loops::Loop {
        &self.function(id.function).loops[id.index]
    }

    /// The same for all the loops that a compiler made of one in the source. Without lines, a function's loops are
    /// numbered in the order of their addresses.
    pub fn site(&self, id: LoopId) -> SourceSite {
        let (function, own) = (self.function(id.function), self.machine_loop(id));
        let mut site = own_site(&own.frames).unwrap_or_else(|| SourceSite::of_frame(&function.frame));
        if site.line.is_none() && function.loops.len() > 1 {
            site.text += &format!(" #{}", 1 + function.loops.iter().filter(|it| it.header < own.header).count());
        }
        site
    }
}

/// Indices of a function and of one of its instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstructionId {
    pub function: usize,
    pub index: usize,
}

/// Indices of a function and of one of its loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoopId {
    pub function: usize,
    pub index: usize,
}

/// The innermost of the frames, outermost first, that is not in the language's library.
pub fn own_site(frames: &[SourceFrame]) -> Option<SourceSite> {
    frames.iter().rfind(|frame| !is_standard_function(&frame.function)).or(frames.last()).map(SourceSite::of_frame)
}
