//! Handles and statuses, as they lie in a program's registers and memory.

use crate::families::{Abi, Handle, MPICH, OPEN_MPI, STANDARD, StatusLayout};

/// Room for one status of any family.
pub const MAX_STATUS_WORDS: usize = 4;
const _: () = assert!(
    OPEN_MPI.status_words(1) <= MAX_STATUS_WORDS
        && MPICH.status_words(1) <= MAX_STATUS_WORDS
        && STANDARD.status_words(1) <= MAX_STATUS_WORDS
);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    /// Set only by a call that returned `MPI_ERR_IN_STATUS`.
    pub error: i32,
    /// MPI keeps this field and the next private. They are left as 0 where [`Abi::has_opaque_status`].
    pub is_cancelled: bool,
    pub bytes: u64,
}

impl Abi {
    /// The handle in an argument's register or stack slot.
    #[inline(always)]
    pub fn handle(&self, word: usize) -> Handle {
        if self.handle_bytes == 4 { (word as u32).into() } else { word as u64 }
    }

    /// `None` for a null array.
    ///
    /// # Safety
    /// `array` must otherwise hold more than `index` handles.
    #[inline(always)]
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> Option<Handle> {
        // SAFETY: the caller's promise.
        (array != 0).then(|| unsafe {
            match self.handle_bytes {
                4 => (array as *const u32).add(index).read_unaligned().into(),
                _ => (array as *const u64).add(index).read_unaligned(),
            }
        })
    }

    /// How many 64-bit words hold so many statuses.
    #[inline(always)]
    pub const fn status_words(&self, statuses: usize) -> usize {
        (statuses * self.status_bytes).div_ceil(size_of::<u64>())
    }

    /// Whether only the library's own functions can read a status's size and cancellation.
    #[inline(always)]
    pub fn has_opaque_status(&self) -> bool {
        self.status_layout == StatusLayout::Standard
    }

    /// `None` where there is no array.
    #[inline(always)]
    pub fn status_address(&self, array: usize, index: usize) -> Option<usize> {
        (array != 0 && array != self.status_ignore).then(|| array + index * self.status_bytes)
    }

    /// # Safety
    /// `address` must be that of a status.
    #[inline(always)]
    pub unsafe fn read_status(&self, address: usize) -> Status {
        // SAFETY: the caller's promise; each index below is inside its family's status.
        let int = |index| unsafe { (address as *const i32).add(index).read_unaligned() };
        let joined = |low: i32, high: u32| u64::from(low as u32) | u64::from(high) << 32;
        let (source_index, is_cancelled, bytes) = match self.status_layout {
            StatusLayout::OpenMpi => (0, int(3) != 0, joined(int(4), int(5) as u32)),
            StatusLayout::Mpich => (2, int(1) & 1 != 0, joined(int(0), int(1) as u32 >> 1)),
            StatusLayout::Standard => (0, false, 0),
        };
        let [source, tag, error] = [0, 1, 2].map(|offset| int(source_index + offset));
        Status { source, tag, error, is_cancelled, bytes }
    }
}
