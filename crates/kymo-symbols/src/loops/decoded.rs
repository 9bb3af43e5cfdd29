//! One function's instructions, with its cold part's, and the flow between them.

use std::ops::Range;

use super::graph::Graph;
use crate::machine_code::{Code, Disassembler, Flow, Instruction, Operand, bytes_from};
use crate::operation::Operation;

/// What follows a call of one of these is unrelated code, and an edge to it could close a loop that is none.
const NEVER_RETURNING: [&str; 8] =
    ["abort", "exit", "_exit", "__stack_chk_fail", "__assert_fail", "_Unwind_Resume", "__cxa_throw", "__cxa_rethrow"];
const NEVER_RETURNING_PARTS: [&str; 6] = [
    "__throw_",
    "_gfortran_runtime_error",
    "_gfortran_os_error",
    "_gfortran_stop_",
    "_gfortran_error_stop_",
    "core9panicking",
];

pub struct Decoded {
    /// Ascending by address.
    pub instructions: Vec<Instruction>,
    pub operations: Vec<Operation>,
    pub graph: Graph,
    pub entry: usize,
    /// The calls of the C library's square roots, ascending.
    pub sqrt_calls: Vec<usize>,
}

/// `None` if the file does not hold all of it.
pub fn code_of<'data>(file: &object::File<'data>, range: &Range<u64>) -> Option<Code<'data>> {
    let bytes = bytes_from(file, range.start).get(..usize::try_from(range.end.checked_sub(range.start)?).ok()?)?;
    Some(Code { address: range.start, bytes })
}

impl Decoded {
    /// `parts` are ascending, and apart. `symbol` names what a call calls.
    pub fn new<'a>(
        disassembler: &dyn Disassembler,
        file: &object::File,
        (parts, entry): (&[Code], u64),
        symbol: impl Fn(Operand) -> Option<&'a str>,
    ) -> Option<Self> {
        let (mut instructions, mut operations, mut tables) = (Vec::new(), Vec::new(), Vec::new());
        for &code in parts {
            let first = instructions.len();
            tables.extend(disassembler.jump_tables(file, code).into_iter().map(|(jump, to)| (first + jump, to)));
            instructions.extend(disassembler.instructions(code));
            operations.extend(disassembler.operations(code));
        }
        let index_of = |address: u64| instructions.binary_search_by_key(&address, |it| it.range.start).ok();
        let successors = |Instruction { range, flow }: &Instruction| {
            let addresses = match *flow {
                Flow::Call(target) if symbol(target).is_some_and(never_returns) => [None, None],
                Flow::Next | Flow::Padding | Flow::Call(_) => [Some(range.end), None],
                Flow::Branch(target) => [Some(range.end), Some(target)],
                Flow::Jump(target) => [Some(target), None],
                Flow::IndirectJump | Flow::End => [None, None],
            };
            Vec::from_iter(addresses.into_iter().flatten().filter_map(index_of))
        };
        let mut successors = Vec::from_iter(instructions.iter().map(successors));
        for (jump, targets) in tables {
            successors[jump] = targets.into_iter().filter_map(index_of).collect();
        }
        let entry = index_of(entry)?;
        let is_sqrt = |it: &Instruction| match it.flow {
            Flow::Call(target) => matches!(symbol(target), Some("sqrt" | "sqrtf")),
            _ => false,
        };
        let sqrt_calls = (0..instructions.len()).filter(|&index| is_sqrt(&instructions[index])).collect();
        Some(Self { instructions, operations, graph: Graph::new(successors), entry, sqrt_calls })
    }
}

fn never_returns(symbol: &str) -> bool {
    NEVER_RETURNING.contains(&symbol) || NEVER_RETURNING_PARTS.iter().any(|part| symbol.contains(part))
}
