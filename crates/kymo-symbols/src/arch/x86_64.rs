//! x86-64.

mod operations;

use std::collections::BTreeSet;
use std::ops::Range;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, Instruction as Decoded, InstructionInfoFactory,
    Mnemonic, Register,
};

use crate::machine_code::{Code, Disassembler, Flow, Instruction, Operand, bytes_from};
use crate::operation::Operation;

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const CLEAR_EBP: &[u8] = &[0x31, 0xed];
const BND_PREFIX: &[u8] = &[0xf2];
const JUMP_THROUGH_SLOT: &[u8] = &[0xff, 0x25];
/// How many instructions before its jump a table's address may be taken.
const MAX_LOOKBEHIND: usize = 8;

#[derive(Clone, Copy)]
enum TableEntries {
    /// Four bytes each, counted from the table: position-independent code.
    Offsets,
    Addresses,
}
pub struct X86_64;

impl Disassembler for X86_64 {
    fn instructions(&self, code: Code) -> Vec<Instruction> {
        decode(code).map(|it| Instruction { range: it.ip()..it.next_ip(), flow: flow(&it) }).collect()
    }

    fn operations(&self, code: Code) -> Vec<Operation> {
        let mut factory = InstructionInfoFactory::new();
        decode(code).map(|it| operations::describe(&it, factory.info(&it))).collect()
    }

    fn texts(&self, code: Code) -> Vec<String> {
        let mut formatter = GasFormatter::new();
        let options = formatter.options_mut();
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_rip_relative_addresses(true);
        let text = |instruction: Decoded| {
            let mut text = String::new();
            formatter.format(&instruction, &mut text);
            text
        };
        decode(code).map(text).collect()
    }

    fn jump_tables(&self, file: &object::File, code: Code) -> Vec<(usize, Vec<u64>)> {
        read_tables(file, &Vec::from_iter(decode(code)))
    }

    fn last_call(&self, code: Code) -> Option<Operand> {
        let (opcode, &displacement) = code.bytes.split_last_chunk()?;
        match opcode {
            [.., 0xe8] => Some(Operand::Address(from_end(code, displacement))),
            [.., 0xff, 0x15] => Some(Operand::Slot(from_end(code, displacement))),
            _ => None,
        }
    }

    fn sole_jump(&self, code: Code) -> Option<u64> {
        match *code.bytes.strip_prefix(ENDBR64).unwrap_or(code.bytes) {
            [0xe9, a, b, c, d] => Some(from_end(code, [a, b, c, d])),
            [0xeb, distance] => Some(from_end(code, i32::from(distance.cast_signed()).to_le_bytes())),
            _ => None,
        }
    }

    fn addresses_taken(&self, code: Code) -> Vec<(u64, u64)> {
        let taken = |it: Decoded| match it.mnemonic() {
            Mnemonic::Lea if it.is_ip_rel_memory_operand() => Some((it.ip(), it.ip_rel_memory_address())),
            Mnemonic::Mov => Some((it.ip(), it.try_immediate(1).ok()?)),
            _ => None,
        };
        decode(code).filter_map(taken).collect()
    }

    fn stubs(&self, section: &str, code: Code) -> Vec<(Range<u64>, u64)> {
        let size = if section == ".plt.got" && !code.bytes.starts_with(ENDBR64) { 8 } else { 16 };
        let stub = |(index, stub)| {
            let start = code.address.wrapping_add((index * size) as u64);
            Some((start..start.saturating_add(size as u64), slot_of(stub, start)?))
        };
        code.bytes.chunks_exact(size).enumerate().filter_map(stub).collect()
    }

    fn main_from_start_code(&self, Code { address, bytes }: Code) -> Option<Operand> {
        let main = || (0..bytes.len()).find_map(|at| first_argument(&bytes[at..], address.wrapping_add(at as u64)));
        bytes.strip_prefix(ENDBR64).unwrap_or(bytes).starts_with(CLEAR_EBP).then(|| main().unwrap_or(Operand::Unknown))
    }
}

/// What the displacement of the last instruction refers to.
fn from_end(code: Code, displacement: [u8; 4]) -> u64 {
    code.address.wrapping_add(code.bytes.len() as u64).wrapping_add_signed(i32::from_le_bytes(displacement).into())
}

fn decode(code: Code) -> impl Iterator<Item = Decoded> {
    Decoder::with_ip(64, code.bytes, code.address, DecoderOptions::NONE).into_iter()
}

fn flow(instruction: &Decoded) -> Flow {
    match instruction.flow_control() {
        FlowControl::Next if instruction.mnemonic() == Mnemonic::Nop => Flow::Padding,
        FlowControl::Next => Flow::Next,
        FlowControl::UnconditionalBranch => Flow::Jump(instruction.near_branch_target()),
        FlowControl::ConditionalBranch => Flow::Branch(instruction.near_branch_target()),
        FlowControl::IndirectBranch => Flow::IndirectJump,
        FlowControl::Return | FlowControl::Exception => Flow::End,
        _ if instruction.is_call_near() => Flow::Call(Operand::Address(instruction.near_branch_target())),
        _ if instruction.is_call_near_indirect() && instruction.is_ip_rel_memory_operand() => {
            Flow::Call(Operand::Slot(instruction.ip_rel_memory_address()))
        }
        _ => Flow::Call(Operand::Unknown),
    }
}

fn slot_of(stub: &[u8], start: u64) -> Option<u64> {
    let code = stub.strip_prefix(ENDBR64).unwrap_or(stub);
    let code = code.strip_prefix(BND_PREFIX).unwrap_or(code);
    let (displacement, rest) = code.strip_prefix(JUMP_THROUGH_SLOT)?.split_first_chunk()?;
    let next_instruction = start.wrapping_add((stub.len() - rest.len()) as u64);
    Some(next_instruction.wrapping_add_signed(i32::from_le_bytes(*displacement).into()))
}

/// The value put in `rdi`, if `code` at `address` loads that register and then calls.
fn first_argument(code: &[u8], address: u64) -> Option<Operand> {
    let (opcode, rest) = code.split_at_checked(if code.first() == Some(&0xbf) { 1 } else { 3 })?;
    let (operand, next) = rest.split_first_chunk()?;
    if !matches!(next, [0xff, 0x15, ..] | [0xe8, ..] | [0x67, 0xe8, ..]) {
        return None;
    }
    let relative = address.wrapping_add(7).wrapping_add_signed(i32::from_le_bytes(*operand).into());
    match opcode {
        // mov $main, %edi; mov $main, %rdi
        [0xbf] | [0x48, 0xc7, 0xc7] => Some(Operand::Address(u32::from_le_bytes(*operand).into())),
        // lea main(%rip), %rdi
        [0x48, 0x8d, 0x3d] => Some(Operand::Address(relative)),
        // mov main@GOTPCREL(%rip), %rdi
        [0x48, 0x8b, 0x3d] => Some(Operand::Slot(relative)),
        _ => None,
    }
}

fn read_tables(file: &object::File, code: &[Decoded]) -> Vec<(usize, Vec<u64>)> {
    let starts: BTreeSet<u64> = code.iter().filter_map(table_named_by).map(|(start, _)| start).collect();
    let read = |(start, entries): (u64, TableEntries)| {
        // A table states no length. It ends where the next table begins, or at the first entry that points to no
        // instruction of this code.
        let room = starts.range(start..).nth(1).map_or(usize::MAX, |next| (next - start) as usize);
        let bytes = bytes_from(file, start);
        let bytes = &bytes[..bytes.len().min(room)];
        let is_instruction = |target: &u64| code.binary_search_by_key(target, Decoded::ip).is_ok();
        let targets: Vec<u64> = match entries {
            TableEntries::Offsets => {
                let target = |&entry| start.wrapping_add_signed(i32::from_le_bytes(entry).into());
                bytes.as_chunks().0.iter().map(target).take_while(is_instruction).collect()
            }
            TableEntries::Addresses => {
                bytes.as_chunks().0.iter().map(|&entry| u64::from_le_bytes(entry)).take_while(is_instruction).collect()
            }
        };
        Some(targets).filter(|targets| !targets.is_empty())
    };
    let jumps = (0..code.len()).filter(|&index| code[index].flow_control() == FlowControl::IndirectBranch);
    let with_table = |index: usize| {
        Some((index, code[..=index].iter().rev().take(MAX_LOOKBEHIND).filter_map(table_named_by).find_map(read)?))
    };
    jumps.filter_map(with_table).collect()
}

fn table_named_by(instruction: &Decoded) -> Option<(u64, TableEntries)> {
    if instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand() {
        return Some((instruction.ip_rel_memory_address(), TableEntries::Offsets));
    }
    (instruction.memory_base() == Register::None && instruction.memory_index_scale() == 8)
        .then(|| (instruction.memory_displacement64(), TableEntries::Addresses))
}
