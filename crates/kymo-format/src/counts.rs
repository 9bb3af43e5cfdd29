//! Counts: totals by name id that have no place in time, such as a throttled function's calls.
//!
//! A chunk is an array of 64-bit counts, changed in place. Its `sequence` is not an order. The low [`PAGE_BITS`] are
//! a page number: count `i` belongs to id `page * PAGE_IDS + i`. The rest tell apart the pages that several sources
//! keep for one thread. Of several copies of a page, the newest is the one to read.

use crate::live::SLOT_HEADER_BYTES;

pub const PAGE_BITS: u32 = 10;
pub const PAGE_BYTES: usize = 16 << 10;
pub const PAGE_IDS: usize = (PAGE_BYTES - SLOT_HEADER_BYTES) / size_of::<u64>();
/// The `thread` of what was counted where the thread's own state could not be used: in a signal handler that
/// interrupted a hook, or outside the thread's recorded life. Such calls are untimed, but their function is not
/// throttled.
pub const ANY_THREAD: u32 = u32::MAX;

/// The ids of a page that were counted, with their counts.
pub fn decode(sequence: u32, records: &[u8]) -> impl Iterator<Item = (u32, u64)> {
    let first = (sequence as usize % (1 << PAGE_BITS) * PAGE_IDS) as u32;
    let counts = records.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
    (0..).zip(counts).filter(|&(_, count)| count != 0).map(move |(index, count)| (first.wrapping_add(index), count))
}
