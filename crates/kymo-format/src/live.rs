//! The live file: slots that the process maps shared, so that the kernel keeps them when the process is killed.
//!
//! Each slot is a whole number of pages: a [`SlotHeader`], then records. The first slot holds the image's
//! [`Losses`] in place of a chunk. Slots pass from ended threads to new ones, so the file grows only with the threads
//! that are alive at once. A range that is all zeros was reserved and not yet used.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::chunk;

pub const SLOT_MAGIC: [u8; 4] = *b"Slot";
/// Slots start at multiples of this, or of the page size where that is larger.
pub const SLOT_ALIGNMENT: usize = 4096;
pub const SLOT_HEADER_BYTES: usize = size_of::<SlotHeader>();

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct SlotHeader {
    pub magic: [u8; 4],
    /// Of the whole slot, this header included.
    pub bytes: u32,
    /// All zeros until a thread uses the slot.
    pub chunk: chunk::Header,
}

/// What could not be stored. Its place is reserved at the start, so it can still be updated on a full disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
#[repr(C)]
pub struct Losses {
    pub samples: u64,
    pub events: u64,
    pub facts: u64,
    /// Why the last append failed: an error number, or [`Losses::OVER_MAX_SIZE`]. Either may have
    /// [`Losses::MAY_BE_MORE`] added.
    pub cause: u64,
}

impl Losses {
    pub const OVER_MAX_SIZE: u64 = 1 << 16;
    /// Events may be lost and in no count: their name could not be stored, or their slot is in private memory.
    pub const MAY_BE_MORE: u64 = 1 << 17;

    pub fn max(self, other: Self) -> Self {
        Self {
            samples: self.samples.max(other.samples),
            events: self.events.max(other.events),
            facts: self.facts.max(other.facts),
            cause: self.cause.max(other.cause),
        }
    }
}
