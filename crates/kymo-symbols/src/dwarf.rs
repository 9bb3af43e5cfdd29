//! Loads DWARF sections, compressed or not.

use std::borrow::Cow;

use gimli::{Dwarf, DwarfPackage, EndianSlice, RunTimeEndian, SectionId};
use kymo_format::limits::{self, Limit};
use object::{Object, ObjectSection};
use typed_arena::Arena;

use super::locate::Elf;

pub type Reader<'data> = EndianSlice<'data, RunTimeEndian>;

pub fn endian(file: &object::File) -> RunTimeEndian {
    if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big }
}

/// Owns what readers borrow, and is opened or decompressed while they are in use.
#[derive(Default)]
pub struct Storage {
    pub files: Arena<Elf>,
    pub sections: Arena<Vec<u8>>,
}

/// One file's sections. A section that is damaged reads as empty.
pub struct Sections<'a> {
    file: object::File<'a>,
    file_bytes: u64,
    loaded_bytes: u64,
    storage: &'a Storage,
}

impl<'a> Sections<'a> {
    pub fn new(elf: &'a Elf, storage: &'a Storage) -> Self {
        Self { file: elf.object(), file_bytes: elf.size(), loaded_bytes: 0, storage }
    }

    pub fn dwarf(mut self) -> Result<Dwarf<Reader<'a>>, &'static Limit> {
        Dwarf::load(|id| self.load(id, Some(id.name())))
    }

    /// Of a `.dwo` file.
    pub fn split_dwarf(mut self) -> Result<Dwarf<Reader<'a>>, &'static Limit> {
        Dwarf::load(|id| self.load(id, id.dwo_name()))
    }

    /// Of a `.dwp` file.
    pub fn package(mut self) -> Option<DwarfPackage<Reader<'a>>> {
        let empty = EndianSlice::new(&[], endian(&self.file));
        DwarfPackage::load(|id| self.load(id, id.dwo_name()).map_err(|_| gimli::Error::Io), empty).ok()
    }

    fn load(&mut self, id: SectionId, name: Option<&str>) -> Result<Reader<'a>, &'static Limit> {
        use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro};
        let is_wanted =
            |found: &str| name.is_some_and(|name| found == name || found.strip_prefix(".z") == name.strip_prefix('.'));
        // These are large, and say nothing about functions. A package's index refers to them, so they must be there.
        let is_needless = matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | SectionId::DebugTypes)
            && name == Some(id.name());
        let mut whole = Cow::<[u8]>::default();
        // A `.dwo` file has not been linked, so each of its type units has a section of its own.
        for section in self.file.sections().filter(|section| !is_needless && section.name().is_ok_and(is_wanted)) {
            let Ok(stored) = section.compressed_data() else { continue };
            self.loaded_bytes = self.loaded_bytes.saturating_add(stored.uncompressed_size);
            limits::DECOMPRESSED_BYTES.check(self.loaded_bytes.div_ceil(self.file_bytes))?;
            let part = stored.decompress().unwrap_or_default();
            match &*whole {
                [] => whole = part,
                _ => whole.to_mut().extend_from_slice(&part),
            }
        }
        let bytes = match whole {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.storage.sections.alloc(bytes),
        };
        Ok(EndianSlice::new(bytes, endian(&self.file)))
    }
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
