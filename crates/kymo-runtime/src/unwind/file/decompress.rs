//! The two compressions of ELF sections, by decoders that need no allocator. Each must fill `room` exactly.

use zstd_zero::{Decoder, DecoderBuffers, FSE_ENTRIES, FSE_SCRATCH_LEN, HUFFMAN_ENTRIES, MAX_BLOCK_SIZE};
use zstd_zero::{FseEntry, HuffmanEntry};

use super::buffer::Buffer;

/// A stream may declare a window that is larger than its content. This is that of the highest usual level.
const LEAST_HISTORY_BYTES: usize = 8 << 20;

#[inline(never)]
pub fn zlib(packed: &[u8], room: &mut [u8]) -> Option<()> {
    let length = miniz_oxide::inflate::decompress_slice_iter_to_slice(room, core::iter::once(packed), true, false);
    (length == Ok(room.len())).then_some(())
}

#[inline(never)]
pub fn zstd(packed: &[u8], mut room: &mut [u8]) -> Option<()> {
    let mut scratch = Buffer::new((2 * MAX_BLOCK_SIZE + room.len().max(LEAST_HISTORY_BYTES)) as u64)?;
    let (block, rest) = scratch.split_at_mut_checked(MAX_BLOCK_SIZE)?;
    let (literals, history) = rest.split_at_mut_checked(MAX_BLOCK_SIZE)?;
    let (fse_scratch, fse) = (&mut [0; FSE_SCRATCH_LEN], &mut [FseEntry::new(); FSE_ENTRIES]);
    let huffman = &mut [HuffmanEntry::new(); HUFFMAN_ENTRIES];
    let mut decoder = Decoder::new(DecoderBuffers { fse_scratch, fse, huffman, history, block, literals }).ok()?;
    let mut store = |bytes: &[u8]| room.split_off_mut(..bytes.len()).map(|it| it.copy_from_slice(bytes)).ok_or(());
    decoder.push(packed, &mut store).ok()?;
    decoder.finish_with(&mut store).ok()?;
    room.is_empty().then_some(())
}
