//! Loads DWARF sections, compressed or not.

use std::borrow::Cow;

use gimli::{Dwarf, DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use kymo_format::limits::{self, Limit};
use object::{Object, ObjectSection};

use super::locate::Elf;

pub type Reader<'data> = EndianSlice<'data, RunTimeEndian>;

pub fn endian(file: &object::File) -> RunTimeEndian {
    if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big }
}

/// A section that is damaged reads as empty.
pub fn load(elf: &Elf) -> Result<DwarfSections<Cow<'_, [u8]>>, &'static Limit> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    let (file, mut bytes) = (elf.object(), 0_u64);
    DwarfSections::load(|id| {
        // These are large, and say nothing about functions.
        if matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes) {
            return Ok(Cow::default());
        }
        let name = id.name();
        let section = file.section_by_name(name).or_else(|| file.section_by_name(&format!(".z{}", &name[1..])));
        let Some(stored) = section.and_then(|section| section.compressed_data().ok()) else {
            return Ok(Cow::default());
        };
        bytes = bytes.saturating_add(stored.uncompressed_size);
        limits::DECOMPRESSED_BYTES.check(bytes.div_ceil(elf.size()))?;
        Ok(stored.decompress().unwrap_or_default())
    })
}

/// addr2line recurses for each inlined function within another, and a few bytes of DWARF make one. So a hostile file
/// could overflow the stack.
pub fn check_nesting(dwarf: &Dwarf<Reader>) -> Result<(), &'static Limit> {
    let mut units = dwarf.units();
    while let Ok(Some(unit)) = units.next() {
        let Ok(abbreviations) = dwarf.abbreviations(&unit) else { continue };
        let Ok(mut entries) = unit.entries_raw(&abbreviations, None) else { continue };
        // Depth is measured from the lowest so far, since stray terminators would otherwise make room for deeper
        // nesting.
        let mut base = 0;
        while let Ok(entry) = entries.read_abbreviation()
            && entry.is_none_or(|entry| entries.skip_attributes(entry.attributes()).is_ok())
        {
            base = entries.next_depth().min(base);
            limits::DEBUG_NESTING.check(entries.next_depth().abs_diff(base) as u64)?;
        }
    }
    Ok(())
}
