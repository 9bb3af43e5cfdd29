//! The x86-64 stubs through which a file calls into shared libraries. They have no symbols.

use std::collections::HashMap;
use std::ops::Range;

use object::{Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::entry_point::ENDBR64;

const BND_PREFIX: &[u8] = &[0xf2];
const JUMP_THROUGH_SLOT: &[u8] = &[0xff, 0x25];

/// The symbol whose address the loader puts in each slot.
pub fn slots<'data>(file: &object::File<'data>) -> HashMap<u64, &'data str> {
    let Some(symbols) = file.dynamic_symbol_table().filter(|_| file.architecture() == Architecture::X86_64) else {
        return HashMap::new();
    };
    (file.dynamic_relocations().into_iter().flatten())
        .filter_map(|(slot, relocation)| match relocation.target() {
            RelocationTarget::Symbol(index) => Some((slot, symbols.symbol_by_index(index).ok()?.name().ok()?)),
            _ => None,
        })
        .collect()
}

/// Each stub's addresses and the symbol that it jumps to.
pub fn stubs<'data>(file: &object::File<'data>) -> Vec<(Range<u64>, &'data str)> {
    let slots = slots(file);
    let mut stubs = Vec::new();
    for name in [".plt", ".plt.sec", ".plt.got"] {
        let Some(section) = file.section_by_name(name) else { continue };
        let code = section.data().unwrap_or_default();
        let size = if name == ".plt.got" && !code.starts_with(ENDBR64) { 8 } else { 16 };
        for (index, stub) in code.chunks_exact(size).enumerate() {
            let start = section.address().wrapping_add((index * size) as u64);
            if let Some(&target) = slot_of(stub, start).and_then(|slot| slots.get(&slot)) {
                stubs.push((start..start.saturating_add(size as u64), target));
            }
        }
    }
    stubs
}

fn slot_of(stub: &[u8], start: u64) -> Option<u64> {
    let code = stub.strip_prefix(ENDBR64).unwrap_or(stub);
    let code = code.strip_prefix(BND_PREFIX).unwrap_or(code);
    let (displacement, rest) = code.strip_prefix(JUMP_THROUGH_SLOT)?.split_first_chunk()?;
    let next_instruction = start.wrapping_add((stub.len() - rest.len()) as u64);
    Some(next_instruction.wrapping_add_signed(i32::from_le_bytes(*displacement).into()))
}
