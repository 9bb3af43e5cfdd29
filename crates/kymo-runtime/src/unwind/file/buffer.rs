//! Memory for a section, which is given back unless it is kept.

use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use crate::os::memory;

/// A damaged header must not take the job's memory.
const MOST_BYTES: u64 = 1 << 30;

pub struct Buffer {
    start: NonNull<u8>,
    length: usize,
}

impl Buffer {
    /// Zeros, aligned to a page. `None` for no bytes.
    pub fn new(bytes: u64) -> Option<Self> {
        let length = Some(bytes).filter(|&bytes| bytes <= MOST_BYTES)? as usize;
        Some(Self { start: memory::map(length)?, length })
    }

    pub fn leak(self) -> &'static [u8] {
        let kept = core::mem::ManuallyDrop::new(self);
        // SAFETY: the mapping is now never freed or changed.
        unsafe { core::slice::from_raw_parts(kept.start.as_ptr(), kept.length) }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the mapping is this value's alone.
        unsafe { core::slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { core::slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: as in `deref`, and nothing borrows it any more.
        unsafe { memory::unmap(self.start, self.length) };
    }
}
