//! What a loaded ELF file's own headers say about it.

use core::ops::Range;

use kymo_format::layout::MAX_BUILD_ID_BYTES;
use zerocopy::FromBytes;

use super::maps::Mapping;
use crate::os::foreign_memory;

pub const MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");
const NT_GNU_BUILD_ID: u32 = 3;
/// The loader's entry code is about this long, and has no unwind information.
const ENTRY_CODE_BYTES: u64 = 128;

#[derive(FromBytes)]
#[repr(C)]
pub struct FileHeader {
    pub magic: u32,
    _identity: [u32; 5],
    entry: u64,
    segments_offset: u64,
    pub sections_offset: u64,
    _flags: u32,
    _header_bytes: u16,
    segment_bytes: u16,
    segments: u16,
    _section_bytes: u16,
    pub sections: u16,
    pub names_section: u16,
}

#[derive(FromBytes)]
#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    _physical_address: u64,
    file_bytes: u64,
    _memory_bytes: u64,
    alignment: u64,
}

/// Addresses are as mapped.
#[derive(Clone, Default, PartialEq)]
pub struct Layout {
    pub start: u64,
    /// Mapped address minus file address.
    pub bias: u64,
    pub code: Range<u64>,
    pub readable: [Range<u64>; 8],
    pub eh_frame_hdr: u64,
    pub build_id: Range<u64>,
    pub is_c_library: bool,
    entry: Option<u64>,
}

impl Layout {
    /// `None` unless an ELF file loaded at `start` would have put `mapping` where it is.
    pub fn read(start: u64, mapping: &Mapping) -> Option<Self> {
        let header = foreign_memory::read::<FileHeader>(start).filter(|header| header.magic == MAGIC)?;
        let segments = || {
            let place = |index| {
                start.wrapping_add(header.segments_offset).wrapping_add(index * u64::from(header.segment_bytes))
            };
            (0..u64::from(header.segments)).map_while(move |index| foreign_memory::read::<Segment>(place(index)))
        };
        let first = segments().find(|segment| segment.kind == libc::PT_LOAD)?;
        let bias = start.wrapping_sub(first.address.wrapping_sub(first.offset));
        let is_mapped = |function: *const ()| mapping.range.contains(&(function as u64));
        let mut layout = Self {
            start,
            bias,
            entry: (header.entry != 0).then_some(header.entry.wrapping_add(bias)),
            is_c_library: is_mapped(libc::gnu_get_libc_version as *const ()),
            ..Self::default()
        };
        let mut readable = layout.readable.iter_mut();
        for segment in segments() {
            let at = segment.address.wrapping_add(bias);
            let range = at..at.wrapping_add(segment.file_bytes);
            match segment.kind {
                libc::PT_LOAD => {
                    let agrees = at.wrapping_sub(segment.offset) == mapping.range.start.wrapping_sub(mapping.offset);
                    let overlaps = range.start < mapping.range.end && mapping.range.start < range.end;
                    if segment.flags & libc::PF_X != 0 && agrees && overlaps {
                        layout.code = range.clone();
                    }
                    if segment.flags & libc::PF_R != 0
                        && let Some(place) = readable.next()
                    {
                        *place = range;
                    }
                }
                libc::PT_GNU_EH_FRAME => layout.eh_frame_hdr = at,
                libc::PT_NOTE if layout.build_id.is_empty() => {
                    layout.build_id = find_build_id(range, segment.alignment.clamp(4, 8)).unwrap_or_default();
                }
                _ => {}
            }
        }
        (!layout.code.is_empty()).then_some(layout)
    }

    pub fn of_generated_code(mapping: &Mapping) -> Self {
        Self { code: mapping.range.clone(), ..Self::default() }
    }

    pub fn is_near_entry(&self, address: u64) -> bool {
        // SAFETY: `getauxval` only reads. Its result is the loader's own start.
        let is_loader = self.start == unsafe { libc::getauxval(libc::AT_BASE) };
        is_loader && self.entry.is_some_and(|entry| (entry..entry + ENTRY_CODE_BYTES).contains(&address))
    }
}

fn find_build_id(mut notes: Range<u64>, alignment: u64) -> Option<Range<u64>> {
    while notes.start.checked_add(16)? <= notes.end {
        let [name_bytes, value_bytes, kind, name] = foreign_memory::read::<[u32; 4]>(notes.start)?;
        let value = (notes.start + 12 + u64::from(name_bytes)).next_multiple_of(alignment);
        let end = value + u64::from(value_bytes);
        if kind == NT_GNU_BUILD_ID && name.to_le_bytes() == *b"GNU\0" && value_bytes >= 4 && end <= notes.end {
            return Some(value..end.min(value + MAX_BUILD_ID_BYTES as u64));
        }
        notes.start = end.next_multiple_of(alignment);
    }
    None
}
