//! The stubs through which a file calls into shared libraries. They have no symbols.

use std::collections::HashMap;
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::arch;
use super::machine_code::Code;

/// The symbol whose address the loader puts in each slot.
pub fn slots<'data>(file: &object::File<'data>) -> HashMap<u64, &'data str> {
    let Some(symbols) = file.dynamic_symbol_table() else {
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
    let Some(disassembler) = arch::disassembler(file) else { return Vec::new() };
    let slots = slots(file);
    let stubs = [".plt", ".plt.sec", ".plt.got"].into_iter().filter_map(|name| {
        let section = file.section_by_name(name)?;
        Some(disassembler.stubs(name, Code { address: section.address(), bytes: section.data().ok()? }))
    });
    stubs.flatten().filter_map(|(range, slot)| Some((range, *slots.get(&slot)?))).collect()
}
