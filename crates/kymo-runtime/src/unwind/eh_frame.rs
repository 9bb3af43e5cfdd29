//! The call frame information that is loaded with a module: `.eh_frame`, through the index in `.eh_frame_hdr`.

use gimli::{BaseAddresses, EhFrame, NativeEndian, UnwindSection};
use zerocopy::FromBytes;

use super::dwarf::{self, Bytes, Entry};
use super::elf::Layout;
use super::lazy_copy::LazyCopy;
use super::rule::Rule;
use crate::arch;
use crate::os::foreign_memory;

/// How every linker starts `.eh_frame_hdr`: the version, then 32-bit encodings of the address of `.eh_frame`, of the
/// count, and of the index.
const HEADER_START: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const HEADER_BYTES: u64 = 12;
/// A function's start and its entry's, both relative to the header.
const INDEX_ROW_BYTES: usize = 8;

pub struct Tables {
    index: LazyCopy,
    entries: LazyCopy,
}

impl Tables {
    /// `None` if the linker made no index.
    pub fn of(layout: &Layout) -> Option<Self> {
        let segment_end = |start| Some(layout.readable.iter().find(|segment| segment.contains(&start))?.end);
        let (header, header_limit) = (layout.eh_frame_hdr, segment_end(layout.eh_frame_hdr)?);
        let [HEADER_START, to_entries, rows] = foreign_memory::read::<[[u8; 4]; 3]>(header)? else { return None };
        let entries = (header + 4).wrapping_add_signed(i32::from_ne_bytes(to_entries).into());
        let index_end = header + HEADER_BYTES + u64::from(u32::from_ne_bytes(rows)) * INDEX_ROW_BYTES as u64;
        // The entries do not state their length, but they end with their segment at the latest.
        let entries = entries..segment_end(entries)?;
        Some(Self {
            index: LazyCopy::of(header + HEADER_BYTES..index_end.min(header_limit))?,
            entries: LazyCopy::of(entries)?,
        })
    }

    /// # Safety
    /// Only entries that [`Self::copy_entry`] has copied may be read from it.
    unsafe fn section(&self) -> EhFrame<Bytes> {
        // SAFETY: the caller's promise.
        let mut section = EhFrame::new(unsafe { self.entries.bytes() }, NativeEndian);
        section.set_vendor(arch::VENDOR);
        section
    }

    fn bases(&self) -> BaseAddresses {
        BaseAddresses::default().set_eh_frame(self.entries.start)
    }

    /// The addresses in one row of the index.
    fn row(&self, number: usize, is_mapped: &impl Fn() -> bool) -> Option<[u64; 2]> {
        let row = self.index.get(number * INDEX_ROW_BYTES..(number + 1) * INDEX_ROW_BYTES, is_mapped)?;
        let offsets = <[i32; 2]>::read_from_bytes(row).ok()?;
        Some(offsets.map(|offset| (self.index.start - HEADER_BYTES).wrapping_add_signed(offset.into())))
    }

    /// Copies a function's entry (FDE) or a common one (CIE). Returns the word after its length, which in an FDE is the
    /// distance back to its CIE.
    fn copy_entry(&self, offset: usize, is_mapped: &impl Fn() -> bool) -> Option<usize> {
        let [length, link] =
            <[u32; 2]>::read_from_bytes(self.entries.get(offset..offset.checked_add(8)?, is_mapped)?).ok()?;
        self.entries.get(offset..offset + 4 + length as usize, is_mapped).map(|_| link as usize)
    }

    /// `is_mapped` says whether the module is still loaded.
    pub fn entry(&self, address: u64, is_mapped: &impl Fn() -> bool) -> Option<Entry> {
        let mut rows = 0..self.index.length / INDEX_ROW_BYTES;
        while rows.len() > 1 {
            let middle = rows.start + rows.len() / 2;
            let [function, _] = self.row(middle, is_mapped)?;
            rows = if function <= address { middle..rows.end } else { rows.start..middle };
        }
        let [_, entry] = self.row(rows.start, is_mapped)?;
        let offset = entry.checked_sub(self.entries.start)? as usize;
        let back_to_common = self.copy_entry(offset, is_mapped)?;
        self.copy_entry((offset + 4).checked_sub(back_to_common)?, is_mapped)?;
        // SAFETY: the two entries that this reads have just been copied.
        let section = unsafe { self.section() };
        let entry = section.fde_from_offset(&self.bases(), offset.into(), EhFrame::cie_from_offset).ok()?;
        entry.contains(address).then_some(entry)
    }

    /// `None` if the function has no entry.
    pub fn rule(&self, address: u64, is_mapped: &impl Fn() -> bool) -> Option<Rule> {
        let entry = self.entry(address, is_mapped)?;
        // SAFETY: this reads only `entry` and its common entry, which were copied when it was found.
        let section = unsafe { self.section() };
        Some(dwarf::rule(&section, &self.bases(), &entry, address, 0).unwrap_or_default())
    }
}
