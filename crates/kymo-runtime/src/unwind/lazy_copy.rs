//! A private copy of a table in a loaded binary, filled block by block as it is needed.
//!
//! The table itself may be unmapped by another thread, or lie in a file that has been cut or has gone stale, and
//! reading it would then fault. The copy costs one system call for each block that is ever used.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::os::{foreign_memory, memory};

const BLOCK_BYTES: usize = 4096;

pub struct LazyCopy {
    pub start: u64,
    pub length: usize,
    copy: usize,
    is_filled: &'static [AtomicBool],
}

impl LazyCopy {
    pub fn of(original: Range<u64>) -> Option<Self> {
        let length = original.end.checked_sub(original.start)? as usize;
        let blocks = length.div_ceil(BLOCK_BYTES);
        let (copy, flags) = (memory::allocate_sparse(length)?, memory::allocate(blocks)?);
        // SAFETY: the memory is zeroed, large enough, and never freed.
        let is_filled = unsafe { core::slice::from_raw_parts(flags.cast().as_ptr(), blocks) };
        Some(Self { start: original.start, length, copy: copy.as_ptr() as usize, is_filled })
    }

    /// The whole table, for a parser that works with offsets into it.
    ///
    /// # Safety
    /// Only the parts that [`Self::get`] has returned may be read. Other threads may be filling the rest.
    pub unsafe fn bytes(&self) -> &'static [u8] {
        // SAFETY: the copy is never freed, and the parts that the caller may read no longer change.
        unsafe { core::slice::from_raw_parts(self.copy as *const u8, self.length) }
    }

    /// `is_original` says whether the binary is still the one that was loaded there.
    pub fn get(&self, range: Range<usize>, is_original: &impl Fn() -> bool) -> Option<&'static [u8]> {
        if range.start > range.end || range.end > self.length {
            return None;
        }
        for block in range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES) {
            let is_filled = self.is_filled.get(block)?;
            if !is_filled.load(Acquire) {
                self.fill(block * BLOCK_BYTES, is_original)?;
                is_filled.store(true, Release);
            }
        }
        // SAFETY: it is inside the copy, which is never freed, and its blocks are filled.
        Some(unsafe { core::slice::from_raw_parts((self.copy + range.start) as *const u8, range.len()) })
    }

    /// Threads that fill a block at once write the same bytes, since each checks its own first.
    #[inline(never)]
    fn fill(&self, offset: usize, is_original: &impl Fn() -> bool) -> Option<()> {
        let mut buffer = [0; BLOCK_BYTES];
        let block = buffer.get_mut(..BLOCK_BYTES.min(self.length - offset))?;
        foreign_memory::read_into(self.start + offset as u64, block)?;
        if !is_original() {
            return None;
        }
        // SAFETY: the block lies inside the copy.
        unsafe { core::ptr::copy_nonoverlapping(block.as_ptr(), (self.copy + offset) as *mut u8, block.len()) };
        Some(())
    }
}
