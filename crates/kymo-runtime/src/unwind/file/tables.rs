//! The unwind tables that only a binary's file has: `.debug_frame`, which is all that code built with
//! `-fno-asynchronous-unwind-tables` gets, and an `.eh_frame` that the linker made no index for.
//!
//! Each is read whole and indexed, once, when an address first turns out to have no loaded entry.

use core::ffi::CStr;
use core::ops::Range;

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, NativeEndian, UnwindSection};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::binary_file::BinaryFile;
use super::buffer::Buffer;
use super::debug_file;
use super::sections::Sections;
use crate::arch;
use crate::unwind::dwarf::{self, Bytes, Entry};
use crate::unwind::elf::Layout;
use crate::unwind::rule::Rule;

/// An entry has at least a length, a link, a start and a size.
const LEAST_ENTRY_BYTES: usize = 16;

#[derive(Default)]
pub struct FileTables {
    eh_frame: Option<IndexedTable<EhFrame<Bytes>>>,
    debug_frame: Option<IndexedTable<DebugFrame<Bytes>>>,
}

struct IndexedTable<Section> {
    section: Section,
    bases: BaseAddresses,
    /// Mapped address minus file address.
    bias: u64,
    /// In the order of the functions.
    rows: &'static [Row],
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Row {
    /// Where it starts, as a file address.
    function: u64,
    entry_offset: usize,
}

fn debug_frame_in(sections: &Sections) -> Option<Buffer> {
    sections.content(".debug_frame").or_else(|| sections.content(".zdebug_frame"))
}

impl FileTables {
    /// `file` is that of the binary that was loaded from `path`.
    pub fn read(file: &BinaryFile, path: &CStr, build_id: &[u8], layout: &Layout, needs_eh_frame: bool) -> Self {
        let Some(sections) = Sections::of(file) else { return Self::default() };
        let eh_frame = sections.address(".eh_frame").filter(|_| needs_eh_frame).and_then(|address| {
            let mut section = EhFrame::new(sections.content(".eh_frame")?.leak(), NativeEndian);
            section.set_vendor(arch::VENDOR);
            IndexedTable::new(section, BaseAddresses::default().set_eh_frame(address), layout)
        });
        let in_debug_file = || {
            let is_stripped = sections.address(".debug_info").is_none();
            debug_frame_in(&Sections::of(&is_stripped.then(|| debug_file::find(&sections, path, build_id))??)?)
        };
        let debug_frame = debug_frame_in(&sections).or_else(in_debug_file).and_then(|content| {
            let mut section = DebugFrame::new(content.leak(), NativeEndian);
            section.set_vendor(arch::VENDOR);
            IndexedTable::new(section, BaseAddresses::default(), layout)
        });
        Self { eh_frame, debug_frame }
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        self.eh_frame.as_ref().and_then(|it| it.rule(address)).or_else(|| self.debug_frame.as_ref()?.rule(address))
    }

    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let in_eh_frame = self.eh_frame.as_ref().and_then(|table| table.function_at(address));
        in_eh_frame.or_else(|| self.debug_frame.as_ref()?.function_at(address))
    }
}

impl<Section: UnwindSection<Bytes> + gimli::Section<Bytes>> IndexedTable<Section> {
    #[inline(never)]
    fn new(section: Section, bases: BaseAddresses, layout: &Layout) -> Option<Self> {
        let mut index = Buffer::new((section.reader().len() / LEAST_ENTRY_BYTES * size_of::<Row>()) as u64)?;
        let (rows, mut count) = (<[Row]>::mut_from_bytes(&mut index).ok()?, 0);
        let mut entries = section.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            // The entries of functions that the linker has discarded stay, and start at 0 or -1.
            if let CieOrFde::Fde(entry) = entry
                && let Ok(entry) = entry.parse(Section::cie_from_offset)
                && let function @ 1.. = entry.initial_address()
                && entry.len() > 0
                && layout.code.contains(&function.wrapping_add(layout.bias))
            {
                *rows.get_mut(count)? = Row { function, entry_offset: entry.offset() };
                count += 1;
            }
        }
        rows.get_mut(..count)?.sort_unstable_by_key(|row| row.function);
        let rows = <[Row]>::ref_from_bytes(index.leak()).ok()?.get(..count)?;
        Some(Self { section, bases, bias: layout.bias, rows })
    }

    fn entry(&self, address: u64) -> Option<Entry> {
        let address = address.wrapping_sub(self.bias);
        let row = self.rows.get(self.rows.partition_point(|row| row.function <= address).checked_sub(1)?)?;
        let entry =
            self.section.fde_from_offset(&self.bases, row.entry_offset.into(), Section::cie_from_offset).ok()?;
        entry.contains(address).then_some(entry)
    }

    fn rule(&self, address: u64) -> Option<Rule> {
        dwarf::rule(&self.section, &self.bases, &self.entry(address)?, address, self.bias)
    }

    fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let entry = self.entry(address)?;
        Some(entry.initial_address().wrapping_add(self.bias)..entry.end_address().wrapping_add(self.bias))
    }
}
