//! What the analysis needs to know of machine code, in terms that hold for every processor.

use std::ops::Range;

use object::{Object, ObjectSection};

use crate::operation::Operation;

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Next,
    Padding,
    Jump(u64),
    /// To the address, or on to the next instruction.
    Branch(u64),
    IndirectJump,
    Call(Operand),
    /// A return or a trap.
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Address(u64),
    /// The address that the word at this one holds.
    Slot(u64),
    Unknown,
}

pub struct Instruction {
    pub range: Range<u64>,
    pub flow: Flow,
}

/// Bytes of code, and the address of the first. Compilers put no data among instructions, so they decode in one sweep.
#[derive(Clone, Copy)]
pub struct Code<'data> {
    pub address: u64,
    pub bytes: &'data [u8],
}

pub trait Disassembler {
    fn instructions(&self, code: Code) -> Vec<Instruction>;

    /// What each of those does.
    fn operations(&self, code: Code) -> Vec<Operation>;

    /// Each of those in the GNU assembler's syntax.
    fn texts(&self, code: Code) -> Vec<String>;

    /// The indirect jumps of a dense `switch` or `select case` whose table was found: each one's index, and its
    /// targets.
    fn jump_tables(&self, file: &object::File, code: Code) -> Vec<(usize, Vec<u64>)>;

    /// The direct call that `code` ends in. It may begin in the middle of an instruction.
    fn last_call(&self, code: Code) -> Option<Operand>;

    /// Where a function goes, if all that it does is jump.
    fn sole_jump(&self, code: Code) -> Option<u64>;

    /// The instructions that put a constant in a register, each with that constant.
    fn addresses_taken(&self, code: Code) -> Vec<(u64, u64)>;

    /// The stubs in a section of the PLT, and the slot that each jumps through.
    fn stubs(&self, section: &str, code: Code) -> Vec<(Range<u64>, u64)>;

    /// What the C library's start-up code passes on as `main`. `None` if this is other code.
    fn main_from_start_code(&self, code: Code) -> Option<Operand>;
}

/// Up to the end of the section. Empty where the file holds none.
pub fn bytes_from<'data>(file: &object::File<'data>, address: u64) -> &'data [u8] {
    let mut loaded = file.sections().filter(|section| section.address() != 0);
    let rest = loaded.find_map(|section| {
        let offset = usize::try_from(address.checked_sub(section.address())?).ok()?;
        section.data().ok()?.get(offset..).filter(|rest| !rest.is_empty())
    });
    rest.unwrap_or_default()
}
