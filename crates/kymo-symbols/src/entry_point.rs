//! Finds `_start` and `main` in a stripped executable, so that its stacks have a root.

use object::{Object, ObjectSegment};

use super::arch;
use super::machine_code::{Code, Operand};

/// The C library's start-up code is 45 to 76 bytes long.
const START_CODE_BYTES: u64 = 80;

/// The addresses and names of those that were found.
pub fn find(file: &object::File) -> Vec<(u64, &'static str)> {
    let address = file.entry();
    let bytes = (1..=START_CODE_BYTES).rev().find_map(|size| bytes_at(file, address, size)).unwrap_or_default();
    // A library has an entry point too, but only start-up code begins by marking the outermost frame.
    let main = match arch::disassembler(file)
        .and_then(|disassembler| disassembler.main_from_start_code(Code { address, bytes }))
    {
        None => return Vec::new(),
        Some(Operand::Address(main)) => Some(main),
        Some(Operand::Slot(slot)) => pointer_at(file, slot),
        Some(Operand::Unknown) => None,
    };
    [(address, "_start")].into_iter().chain(main.map(|main| (main, "main"))).collect()
}

fn pointer_at(file: &object::File, slot: u64) -> Option<u64> {
    match file.dynamic_relocations().into_iter().flatten().find(|(address, _)| *address == slot) {
        Some((_, relocation)) => u64::try_from(relocation.addend()).ok(),
        None => Some(u64::from_le_bytes(*bytes_at(file, slot, 8)?.first_chunk()?)),
    }
}

fn bytes_at<'data>(file: &object::File<'data>, address: u64, size: u64) -> Option<&'data [u8]> {
    file.segments().find_map(|segment| segment.data_range(address, size).ok()?)
}
