//! The tables through which a dense `switch` or `select case` jumps.

use std::collections::BTreeSet;

use iced_x86::{FlowControl, Instruction, Mnemonic, Register};

use super::bytes_from;

/// How many instructions before its jump a table's address may be taken.
const REACH: usize = 8;

#[derive(Clone, Copy)]
enum Entries {
    /// Four bytes each, counted from the table: position-independent code.
    Offsets,
    Addresses,
}

/// The index of each indirect jump whose table was found, with its targets.
pub fn read_all(file: &object::File, code: &[Instruction]) -> Vec<(usize, Vec<u64>)> {
    let starts: BTreeSet<u64> = code.iter().filter_map(table_named_by).map(|(start, _)| start).collect();
    let read = |(start, entries): (u64, Entries)| {
        // A table states no length. It ends at the next, or at the first entry that is no instruction of this code.
        let room = starts.range(start..).nth(1).map_or(usize::MAX, |next| (next - start) as usize);
        let bytes = bytes_from(file, start);
        let bytes = &bytes[..bytes.len().min(room)];
        let is_instruction = |target: &u64| code.binary_search_by_key(target, Instruction::ip).is_ok();
        let targets: Vec<u64> = match entries {
            Entries::Offsets => {
                let target = |&entry| start.wrapping_add_signed(i32::from_le_bytes(entry).into());
                bytes.as_chunks().0.iter().map(target).take_while(is_instruction).collect()
            }
            Entries::Addresses => {
                bytes.as_chunks().0.iter().map(|&entry| u64::from_le_bytes(entry)).take_while(is_instruction).collect()
            }
        };
        Some(targets).filter(|targets| !targets.is_empty())
    };
    let jumps = (0..code.len()).filter(|&index| code[index].flow_control() == FlowControl::IndirectBranch);
    let with_table = |index: usize| {
        Some((index, code[..=index].iter().rev().take(REACH).filter_map(table_named_by).find_map(read)?))
    };
    jumps.filter_map(with_table).collect()
}

fn table_named_by(instruction: &Instruction) -> Option<(u64, Entries)> {
    if instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand() {
        return Some((instruction.ip_rel_memory_address(), Entries::Offsets));
    }
    (instruction.memory_base() == Register::None && instruction.memory_index_scale() == 8)
        .then(|| (instruction.memory_displacement64(), Entries::Addresses))
}
