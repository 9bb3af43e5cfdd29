//! Copying the open chunks out of a live file that its process may be changing.

use std::io;
use std::sync::atomic::{Ordering::Acquire, fence};

use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::section::Section;
use crate::chunk::Header;
use crate::live::{Losses, SLOT_ALIGNMENT, SLOT_HEADER_BYTES, SLOT_MAGIC, SlotHeader};
use crate::version_1;

#[derive(Default)]
pub struct Slots {
    pub losses: Losses,
    /// Each with its stored bytes. A chunk that is still open has no end, so `last_tick` is `u64::MAX`.
    pub chunks: Vec<(Header, Vec<u8>)>,
    pub is_empty_file: bool,
    pub is_damaged: bool,
}

pub fn read(file: &Section) -> io::Result<Slots> {
    let size = file.size()?;
    let header_at = |offset| {
        let mut slot = SlotHeader::new_zeroed();
        file.read_exact_at(slot.as_mut_bytes(), offset).map(|()| slot)
    };
    let mut slots = Slots { is_damaged: !size.is_multiple_of(SLOT_ALIGNMENT as u64), ..Slots::default() };
    slots.is_empty_file = size == 0;
    let mut offset = 0;
    while offset + SLOT_HEADER_BYTES as u64 <= size {
        let slot = header_at(offset)?;
        let bytes = slot.bytes as usize;
        if slot.magic != SLOT_MAGIC || bytes == 0 || !bytes.is_multiple_of(SLOT_ALIGNMENT) {
            slots.is_damaged |= slot.magic != [0; 4];
            offset += SLOT_ALIGNMENT as u64;
            continue;
        }
        let records_at = offset + SLOT_HEADER_BYTES as u64;
        let length = if offset == 0 { size_of::<Losses>() } else { slot.chunk.length as usize };
        let is_sound = (offset == 0 || slot.chunk.is_plausible()) && length <= bytes - SLOT_HEADER_BYTES;
        slots.is_damaged |= offset + bytes as u64 > size || (length > 0 && !is_sound);
        if length > 0 && is_sound {
            let mut records = vec![0; length.min((size - records_at) as usize)];
            // The kernel copies from the pages that the process writes to, and AArch64 may reorder those loads.
            fence(Acquire);
            file.read_exact_at(&mut records, records_at)?;
            fence(Acquire);
            let after = header_at(offset)?.chunk;
            if offset == 0 {
                slots.losses = Losses::read_from_bytes(&records).unwrap_or_default();
            } else if (after.thread, after.sequence) == (slot.chunk.thread, slot.chunk.sequence) {
                // Otherwise the slot was reused meanwhile, and the chunk is in the stream by now.
                slots.chunks.push((Header { last_tick: u64::MAX, ..version_1::header(slot.chunk) }, records));
            }
        }
        offset += bytes as u64;
    }
    Ok(slots)
}
