//! Finds `_start` and `main` in a stripped x86-64 executable, so that its stacks have a root.

use object::{Architecture, Object, ObjectSegment};

pub const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const CLEAR_EBP: &[u8] = &[0x31, 0xed];
/// The C library's start-up code is about 45 bytes long.
const START_CODE_BYTES: u64 = 64;

/// The addresses and names of those that were found.
pub fn find(file: &object::File) -> Vec<(u64, &'static str)> {
    let entry = file.entry();
    let code = (1..=START_CODE_BYTES).rev().find_map(|size| bytes_at(file, entry, size)).unwrap_or_default();
    // A library has an entry point too, but only start-up code begins by marking the outermost frame.
    if file.architecture() != Architecture::X86_64 || !code.strip_prefix(ENDBR64).unwrap_or(code).starts_with(CLEAR_EBP)
    {
        return Vec::new();
    }
    let main = (0..code.len()).find_map(|at| first_argument(file, &code[at..], entry.wrapping_add(at as u64)));
    [(entry, "_start")].into_iter().chain(main.map(|address| (address, "main"))).collect()
}

/// The value put in `rdi`, if `code` at `address` loads that register and then calls.
fn first_argument(file: &object::File, code: &[u8], address: u64) -> Option<u64> {
    let (opcode, rest) = code.split_at_checked(if code.first() == Some(&0xbf) { 1 } else { 3 })?;
    let (operand, next) = rest.split_first_chunk()?;
    if !matches!(next, [0xff, 0x15, ..] | [0xe8, ..] | [0x67, 0xe8, ..]) {
        return None;
    }
    let relative = address.wrapping_add(7).wrapping_add_signed(i32::from_le_bytes(*operand).into());
    match opcode {
        // mov $main, %edi; mov $main, %rdi
        [0xbf] | [0x48, 0xc7, 0xc7] => Some(u32::from_le_bytes(*operand).into()),
        // lea main(%rip), %rdi
        [0x48, 0x8d, 0x3d] => Some(relative),
        // mov main@GOTPCREL(%rip), %rdi
        [0x48, 0x8b, 0x3d] => pointer_at(file, relative),
        _ => None,
    }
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
