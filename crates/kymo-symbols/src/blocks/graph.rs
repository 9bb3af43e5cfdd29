//! Splits one function's code into blocks, and finds where control goes from each.

use std::collections::BTreeSet;
use std::ops::Range;

use super::hook::CoverageHook;
use crate::machine_code::{Code, Disassembler, Flow, Instruction, bytes_from};

/// Instructions that all run equally often. A call ends one, since it may never return, or return twice.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub range: Range<u64>,
    /// The last byte of its call to the hook.
    pub hook: Option<u64>,
    /// Indices of blocks.
    pub successors: Vec<usize>,
    pub exit: Exit,
    /// Control may also arrive from somewhere that is no block's successor.
    pub has_other_entry: bool,
    /// Holds nothing but jumps and no-ops.
    pub is_only_a_jump: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Exit {
    /// Always to one of the successors.
    #[default]
    Within,
    /// To the one successor, if the call returns.
    Call,
    /// Perhaps out of the function, or to an unknown place.
    Elsewhere,
}

/// What is known of the whole binary.
pub struct BinaryContext<'a> {
    pub file: &'a object::File<'a>,
    pub hook: &'a CoverageHook,
    /// Where other functions jump to, as the cold part of a function jumps back into its hot part.
    pub external_entries: &'a BTreeSet<u64>,
}

pub struct DecodedFunction<'a> {
    disassembler: &'a dyn Disassembler,
    range: Range<u64>,
    code: Code<'a>,
    instructions: Vec<Instruction>,
}

impl<'a> DecodedFunction<'a> {
    pub fn new(disassembler: &'a dyn Disassembler, file: &object::File<'a>, range: Range<u64>) -> Self {
        let bytes = bytes_from(file, range.start).get(..range.end.saturating_sub(range.start) as usize);
        let code = Code { address: range.start, bytes: bytes.unwrap_or_default() };
        Self { disassembler, range, code, instructions: disassembler.instructions(code) }
    }

    pub fn calls(&self, hook: &CoverageHook) -> bool {
        self.instructions.iter().any(|instruction| hook.is_called_by(instruction))
    }

    pub fn jumps_out(&self) -> impl Iterator<Item = u64> {
        self.instructions.iter().filter_map(jump_target).filter(|target| !self.range.contains(target))
    }

    pub fn blocks(&self, context: &BinaryContext) -> Vec<Block> {
        let targets = self.targets(context);
        let is_indirect = |instruction: &Instruction| instruction.flow == Flow::IndirectJump;
        let has_unread_jump = self.instructions.iter().zip(&targets).any(|(it, to)| is_indirect(it) && to.is_empty());
        let external_entries: BTreeSet<u64> = context.external_entries.range(self.range.clone()).copied().collect();
        let leaders: BTreeSet<u64> = targets.iter().flatten().chain(&external_entries).copied().collect();

        // Each block, with the index of its last instruction.
        let mut blocks: Vec<(Block, usize)> = Vec::new();
        let mut is_open = false;
        for (index, instruction) in self.instructions.iter().enumerate() {
            let address = instruction.range.start;
            let is_hook = context.hook.is_called_by(instruction);
            let may_be_jumped_to = is_hook && has_unread_jump && blocks.len() > 1;
            let is_second_hook = is_hook && blocks.last().is_some_and(|(block, _)| block.hook.is_some());
            if !is_open || leaders.contains(&address) || may_be_jumped_to || is_second_hook {
                let has_other_entry = index == 0 || external_entries.contains(&address) || is_hook && has_unread_jump;
                let block =
                    Block { range: address..address, has_other_entry, is_only_a_jump: true, ..Block::default() };
                blocks.push((block, index));
            }
            let Some((block, last)) = blocks.last_mut() else { continue };
            (block.range.end, *last) = (instruction.range.end, index);
            block.hook = block.hook.or(is_hook.then(|| instruction.range.end - 1));
            block.is_only_a_jump &= matches!(instruction.flow, Flow::Padding | Flow::Jump(_));
            is_open = is_hook || matches!(instruction.flow, Flow::Next | Flow::Padding);
        }

        // The padding after a jump is never run, but would seem to fall through into the next block.
        let is_dead_padding = |block: &Block, last: usize| {
            let first = self.instructions.partition_point(|it| it.range.start < block.range.start);
            let is_reached = leaders.contains(&block.range.start)
                || first.checked_sub(1).is_none_or(|before| falls_through(&self.instructions[before]));
            !is_reached && self.instructions[first..=last].iter().all(|it| it.flow == Flow::Padding)
        };
        blocks.retain(|(block, last)| !is_dead_padding(block, *last));

        let starts: Vec<u64> = blocks.iter().map(|(block, _)| block.range.start).collect();
        let link = |(block, last): (Block, usize)| linked(block, &self.instructions[last], &targets[last], &starts);
        blocks.into_iter().map(link).collect()
    }

    /// Where each instruction may jump to.
    fn targets(&self, context: &BinaryContext) -> Vec<Vec<u64>> {
        let mut targets: Vec<_> = self.instructions.iter().map(|it| Vec::from_iter(jump_target(it))).collect();
        for (index, table) in self.disassembler.jump_tables(context.file, self.code) {
            targets[index] = table;
        }
        targets
    }
}

fn linked(mut block: Block, last: &Instruction, targets: &[u64], starts: &[u64]) -> Block {
    let next = falls_through(last).then_some(block.range.end);
    let places: BTreeSet<u64> = targets.iter().copied().chain(next).collect();
    block.successors = places.iter().filter_map(|place| starts.binary_search(place).ok()).collect();
    let is_call = matches!(last.flow, Flow::Call(_));
    block.exit = if places.is_empty() || block.successors.len() < places.len() {
        Exit::Elsewhere
    } else if is_call && block.hook != Some(block.range.end - 1) {
        Exit::Call
    } else {
        Exit::Within
    };
    block
}

fn jump_target(instruction: &Instruction) -> Option<u64> {
    if let Flow::Jump(target) | Flow::Branch(target) = instruction.flow { Some(target) } else { None }
}

fn falls_through(instruction: &Instruction) -> bool {
    !matches!(instruction.flow, Flow::Jump(_) | Flow::IndirectJump | Flow::End)
}
