//! The stubs through which a file calls into shared libraries, and its own indirect functions. They have no symbols.

use std::collections::HashMap;
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, elf};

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
    stubs_through(file, &slots(file))
}

/// The stubs of the file's own indirect functions, each with the address of the resolver that chooses its code.
pub fn indirect_stubs(file: &object::File) -> Vec<(Range<u64>, u64)> {
    let irelative = if file.architecture() == object::Architecture::Aarch64 {
        elf::R_AARCH64_IRELATIVE
    } else {
        elf::R_X86_64_IRELATIVE
    };
    let resolvers = (file.dynamic_relocations().into_iter().flatten())
        .filter(|(_, relocation)| relocation.flags() == RelocationFlags::Elf { r_type: irelative })
        .map(|(slot, relocation)| (slot, relocation.addend() as u64));
    stubs_through(file, &resolvers.collect())
}

fn stubs_through<T: Copy>(file: &object::File, slots: &HashMap<u64, T>) -> Vec<(Range<u64>, T)> {
    let Some(disassembler) = arch::disassembler(file).filter(|_| !slots.is_empty()) else { return Vec::new() };
    let stubs = [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| {
        let section = file.section_by_name(name)?;
        Some(disassembler.stubs(name, Code { address: section.address(), bytes: section.data().ok()? }))
    });
    stubs.flatten().filter_map(|(range, slot)| Some((range, *slots.get(&slot)?))).collect()
}
