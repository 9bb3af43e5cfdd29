//! Whether a function was compiled with optimisation, as far as its debug information tells.

use gimli::{DW_AT_GNU_all_call_sites, DW_AT_call_all_calls, DW_AT_producer, UnitOffset, UnitRef};

use super::dwarf::Reader;

fn producer(unit: UnitRef<Reader>) -> Option<String> {
    let root = unit.entry(unit.header.root_offset()).ok()?;
    Some(unit.attr_string(root.attr_value(DW_AT_producer)?).ok()?.to_string_lossy().into_owned())
}

/// GCC's, each after a space. Other compilers list none, nor does GCC with `-gno-record-gcc-switches`.
pub fn flags(unit: UnitRef<Reader>) -> Option<String> {
    let producer = producer(unit).filter(|producer| producer.starts_with("GNU "))?;
    Some(producer[producer.find(" -")?..].to_owned())
}

pub fn is_on(unit: UnitRef<Reader>, function: UnitOffset) -> Option<bool> {
    let producer = producer(unit)?;
    if producer.starts_with("GNU ") {
        return Some(producer.split(' ').rfind(|flag| flag.starts_with("-O")).is_some_and(|level| level != "-O0"));
    }
    // clang lists no flags, but describes call sites only when it optimises.
    let function = unit.entry(function).ok()?;
    Some([DW_AT_call_all_calls, DW_AT_GNU_all_call_sites].into_iter().any(|name| function.attr_value(name).is_some()))
}
