//! AArch64. No instruction holds a whole address, so this tracks the registers in which a few instructions build one
//! up.

mod operations;

use std::ops::Range;

use capstone::arch::BuildsCapstone;
use capstone::arch::arm64::ArchMode;

use crate::machine_code::{Code, Disassembler, Flow, Instruction, Operand, bytes_from};
use crate::operation::Operation;

const NOP: u32 = 0xd503_201f;
const LANDING_PAD: u32 = 0xd503_245f;
/// `mov x29, 0` and `mov x30, 0`.
const MARK_OUTERMOST_FRAME: [u32; 2] = [0xd280_001d, 0xd280_001e];
/// How many instructions before its jump the index into a table may be checked.
const MAX_LOOKBEHIND: usize = 20;

pub struct Aarch64;

impl Disassembler for Aarch64 {
    fn instructions(&self, code: Code) -> Vec<Instruction> {
        track_registers(code, |word, registers| Instruction { range: word.range(), flow: word.flow(registers) })
    }

    fn operations(&self, code: Code) -> Vec<Operation> {
        self.texts(code).iter().map(|text| operations::describe(text)).collect()
    }

    fn texts(&self, code: Code) -> Vec<String> {
        let decoder = capstone::Capstone::new().arm64().mode(ArchMode::Arm).build().ok();
        let decoded = |word: Encoded| {
            let found = decoder.as_ref()?.disasm_count(&word.bits.to_le_bytes(), word.address, 1).ok()?;
            let instruction = found.first()?;
            Some(format!("{} {}", instruction.mnemonic()?, instruction.op_str()?).trim_end().to_owned())
        };
        track_registers(code, |word, _| decoded(word).unwrap_or_else(|| format!(".inst {:#010x}", word.bits)))
    }

    fn jump_tables(&self, file: &object::File, code: Code) -> Vec<(usize, Vec<u64>)> {
        let words = track_registers(code, |word, registers| (word, registers.of(word.source())));
        let inside = code.address..code.address.saturating_add(code.bytes.len() as u64);
        let read = |(index, &(jump, value)): (usize, &(Encoded, Value))| {
            let Value::TableTarget(table) = value else { return None };
            let last =
                words[..index].iter().rev().take(MAX_LOOKBEHIND).find_map(|(word, _)| word.compared_constant())?;
            let targets = jump.is_indirect_jump().then(|| table.targets(file, last + 1))??;
            targets.iter().all(|target| inside.contains(target)).then_some((index, targets))
        };
        words.iter().enumerate().filter_map(read).collect()
    }

    fn last_call(&self, code: Code) -> Option<Operand> {
        let (before, bytes) = code.bytes.split_last_chunk::<4>()?;
        let last = Code { address: code.address.wrapping_add(before.len() as u64), bytes };
        match self.instructions(last).pop()?.flow {
            Flow::Call(target @ Operand::Address(_)) => Some(target),
            _ => None,
        }
    }

    fn sole_jump(&self, code: Code) -> Option<u64> {
        let mut words = track_registers(code, |word, registers| (word.bits, word.flow(registers)));
        words.retain(|&(bits, _)| bits != LANDING_PAD);
        if let [(_, Flow::Jump(target))] = words[..] { Some(target) } else { None }
    }

    fn addresses_taken(&self, code: Code) -> Vec<(u64, u64)> {
        let taken = track_registers(code, |word, registers| match word.result(registers) {
            Some(Value::Constant(address)) if !word.is_control() => Some((word.address, address)),
            _ => None,
        });
        taken.into_iter().flatten().collect()
    }

    fn stubs(&self, _: &str, code: Code) -> Vec<(Range<u64>, u64)> {
        // Stubs differ in length with their protection, but each ends in a jump to what it loaded.
        let mut start = code.address;
        let stubs = track_registers(code, |word, registers| {
            if word.bits == NOP && start == word.address {
                start = word.range().end;
            }
            let stub = word.is_indirect_jump().then(|| std::mem::replace(&mut start, word.range().end)..start)?;
            if let Value::Loaded(slot) = registers.of(word.source()) { Some((stub, slot)) } else { None }
        });
        stubs.into_iter().flatten().collect()
    }

    fn main_from_start_code(&self, code: Code) -> Option<Operand> {
        let words = track_registers(code, |word, registers| (word, word.flow(registers), registers.of(0).operand()));
        let mut work = words.iter().filter(|(word, ..)| ![NOP, LANDING_PAD].contains(&word.bits));
        if work.by_ref().take(2).map(|(word, ..)| word.bits).ne(MARK_OUTERMOST_FRAME) {
            return None;
        }
        let main = work.find(|(_, flow, _)| matches!(flow, Flow::Call(_))).map_or(Operand::Unknown, |&(.., main)| main);
        // Without position independence, it passes a jump to `main` that lies at its own end.
        let is_own = |address| words.iter().any(|(word, ..)| word.address == address);
        let jump = work.find_map(|(_, flow, _)| if let Flow::Jump(target) = *flow { Some(target) } else { None });
        Some(match (main, jump) {
            (Operand::Address(address), Some(target)) if is_own(address) => Operand::Address(target),
            _ => main,
        })
    }
}

/// Shows `visit` each instruction, with the registers as the code just above it leaves them.
fn track_registers<T>(code: Code, mut visit: impl FnMut(Encoded, &Registers) -> T) -> Vec<T> {
    let mut registers = Registers([Value::Unknown; 32]);
    let step = |(index, &bytes): (usize, &[u8; 4])| {
        let word = Encoded { address: code.address.wrapping_add(4 * index as u64), bits: u32::from_le_bytes(bytes) };
        let result = visit(word, &registers);
        if !word.is_control() {
            registers.0[word.field(0, 5) as usize] = word.result(&registers).unwrap_or(Value::Unknown);
        }
        result
    };
    code.bytes.as_chunks().0.iter().enumerate().map(step).collect()
}

#[derive(Clone, Copy)]
enum Value {
    Unknown,
    Constant(u64),
    /// The word at this address.
    Loaded(u64),
    /// Some entry of a jump table.
    TableEntry(JumpTable),
    /// The address that such an entry stands for.
    TableTarget(JumpTable),
}

impl Value {
    fn operand(self) -> Operand {
        match self {
            Self::Constant(address) => Operand::Address(address),
            Self::Loaded(slot) => Operand::Slot(slot),
            _ => Operand::Unknown,
        }
    }
}

struct Registers([Value; 32]);

impl Registers {
    fn of(&self, register: u64) -> Value {
        self.0[register as usize]
    }

    fn constant(&self, register: u64) -> Option<u64> {
        if let Value::Constant(value) = self.of(register) { Some(value) } else { None }
    }
}

/// An entry stands for `base + (entry << shift)`.
#[derive(Clone, Copy)]
struct JumpTable {
    start: u64,
    entry_bytes: usize,
    is_signed: bool,
    base: u64,
    shift: u64,
}

impl JumpTable {
    fn targets(self, file: &object::File, entries: usize) -> Option<Vec<u64>> {
        let target = |entry: &[u8]| {
            let unsigned = entry.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
            let offset = if self.is_signed { sign_extended(unsigned, 8 * entry.len() as u32) } else { unsigned };
            self.base.wrapping_add(offset << self.shift)
        };
        Some(
            bytes_from(file, self.start)
                .get(..entries * self.entry_bytes)?
                .chunks(self.entry_bytes)
                .map(target)
                .collect(),
        )
    }
}

fn sign_extended(value: u64, bits: u32) -> u64 {
    ((value << (64 - bits)) as i64 >> (64 - bits)) as u64
}

#[derive(Clone, Copy)]
struct Encoded {
    address: u64,
    bits: u32,
}

impl Encoded {
    fn range(self) -> Range<u64> {
        self.address..self.address.wrapping_add(4)
    }

    fn is(self, mask: u32, pattern: u32) -> bool {
        self.bits & mask == pattern
    }

    fn field(self, lowest: u32, bits: u32) -> u64 {
        u64::from(self.bits >> lowest) & ((1 << bits) - 1)
    }

    fn source(self) -> u64 {
        self.field(5, 5)
    }

    /// Branches, traps, hints and the system's instructions.
    fn is_control(self) -> bool {
        self.is(0x1c00_0000, 0x1400_0000)
    }

    fn is_indirect_jump(self) -> bool {
        self.is(0xfeff_f000, 0xd61f_0000)
    }

    /// For `cmp` and `subs`.
    fn compared_constant(self) -> Option<usize> {
        self.is(0x7fc0_0000, 0x7100_0000).then(|| self.field(10, 12) as usize)
    }

    fn flow(self, registers: &Registers) -> Flow {
        let target = |lowest, bits| self.address.wrapping_add(sign_extended(self.field(lowest, bits), bits) << 2);
        match self.bits {
            NOP => Flow::Padding,
            _ if self.is(0xfc00_0000, 0x1400_0000) => Flow::Jump(target(0, 26)),
            _ if self.is(0xfc00_0000, 0x9400_0000) => Flow::Call(Operand::Address(target(0, 26))),
            // `b.cond`, `cbz` and `cbnz`, then `tbz` and `tbnz`.
            _ if self.is(0xff00_0000, 0x5400_0000) || self.is(0x7e00_0000, 0x3400_0000) => Flow::Branch(target(5, 19)),
            _ if self.is(0x7e00_0000, 0x3600_0000) => Flow::Branch(target(5, 14)),
            _ if self.is_indirect_jump() => Flow::IndirectJump,
            _ if self.is(0xfeff_f000, 0xd63f_0000) => Flow::Call(registers.of(self.source()).operand()),
            // `ret`, `brk` and `udf`.
            _ if self.is(0xffff_f000, 0xd65f_0000) || self.is(0xffe0_001f, 0xd420_0000) || self.is(0xffff_0000, 0) => {
                Flow::End
            }
            _ => Flow::Next,
        }
    }

    /// What it leaves in its first register, if that can be told.
    fn result(self, registers: &Registers) -> Option<Value> {
        let distance = sign_extended(self.field(5, 19) << 2 | self.field(29, 2), 21);
        let (part, position) = (self.field(5, 16), 16 * self.field(21, 2));
        let source = || registers.constant(self.source());
        Some(match self.bits {
            // `adr`, `adrp`, `add` of a constant, `movz` and `movk`.
            _ if self.is(0x9f00_0000, 0x1000_0000) => Value::Constant(self.address.wrapping_add(distance)),
            _ if self.is(0x9f00_0000, 0x9000_0000) => {
                Value::Constant((self.address & !0xfff).wrapping_add(distance << 12))
            }
            _ if self.is(0xffc0_0000, 0x9100_0000) => Value::Constant(source()?.wrapping_add(self.field(10, 12))),
            _ if self.is(0xff80_0000, 0xd280_0000) => Value::Constant(part << position),
            _ if self.is(0xff80_0000, 0xf280_0000) => {
                Value::Constant(registers.constant(self.field(0, 5))? & !(0xffff << position) | part << position)
            }
            // `ldr` at an offset, then any load at an index.
            _ if self.is(0xffc0_0000, 0xf940_0000) => Value::Loaded(source()?.wrapping_add(8 * self.field(10, 12))),
            _ if self.is(0x3f20_0c00, 0x3820_0800) && self.field(22, 2) != 0 => {
                let (entry_bytes, is_signed) = (1 << self.field(30, 2), self.field(23, 1) == 1);
                Value::TableEntry(JumpTable { start: source()?, entry_bytes, is_signed, base: 0, shift: 0 })
            }
            // `add` of a register that is shifted left, or extended.
            _ if self.is(0xffc0_0000, 0x8b00_0000) => {
                let Value::TableEntry(table) = registers.of(self.field(16, 5)) else { return None };
                let is_extended = self.field(21, 1) == 1;
                let is_signed = table.is_signed || is_extended && self.field(15, 1) == 1;
                let shift = self.field(10, if is_extended { 3 } else { 6 });
                Value::TableTarget(JumpTable { is_signed, base: source()?, shift, ..table })
            }
            _ => return None,
        })
    }
}
