//! Loads DWARF sections, compressed or not.

use std::borrow::Cow;
use std::convert::Infallible;

use gimli::{DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use object::{Object, ObjectSection};

pub type Reader<'data> = EndianSlice<'data, RunTimeEndian>;

pub fn endian(file: &object::File) -> RunTimeEndian {
    if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big }
}

/// A section that is damaged reads as empty.
pub fn load<'data>(file: &object::File<'data>) -> DwarfSections<Cow<'data, [u8]>> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    let Ok(sections) = DwarfSections::load(|id| {
        // These are large, and say nothing about functions.
        if matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes) {
            return Ok::<_, Infallible>(Cow::default());
        }
        let name = id.name();
        let section = file.section_by_name(name).or_else(|| file.section_by_name(&format!(".z{}", &name[1..])));
        Ok(section.and_then(|section| section.uncompressed_data().ok()).unwrap_or_default())
    });
    sections
}
