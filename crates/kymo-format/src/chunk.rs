//! A chunk: a [`Header`], then `length` bytes of records. Safe in a signal handler.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Not text, so that a reader finds the next chunk after damage without many false starts.
pub const MAGIC: [u8; 4] = [0xc7, b'K', b'y', 0x9e];
pub const HEADER_BYTES: usize = size_of::<Header>();
pub const MAX_LENGTH: u32 = crate::limits::CHUNK_BYTES.most as u32;

/// What a chunk's records are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
#[repr(transparent)]
pub struct Kind(pub u32);

impl Kind {
    /// See [`crate::fact`]. These belong to no lane, so `thread` and `sequence` are 0.
    pub const FACTS: Self = Self(1);
    /// See [`crate::sample`].
    pub const SAMPLES: Self = Self(2);
    /// See [`crate::calls`].
    pub const CALLS: Self = Self(3);
    /// See `armnn`.
    pub const ARMNN_SPANS: Self = Self(16);
    /// See [`crate::counts`].
    pub const COUNTS: Self = Self(4);
    /// See [`crate::openmp`].
    pub const OPENMP: Self = Self(6);
    /// See [`crate::mpi`].
    pub const MPI: Self = Self(5);
    /// See [`crate::counters`].
    pub const COUNTERS: Self = Self(7);
    /// See [`crate::device`].
    pub const DEVICE: Self = Self(10);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
#[repr(C)]
pub struct Header {
    pub magic: [u8; 4],
    /// CRC-32 of the rest of the header and the records. Not kept up in a slot.
    pub checksum: u32,
    pub kind: Kind,
    /// 0 is the image's first thread, and the others count up as they start.
    pub thread: u32,
    pub sequence: u32,
    /// Bytes of whole records. In a slot this is the commit offset.
    pub length: u32,
    /// What the first record's time is counted from.
    pub first_tick: u64,
    /// No record is later. Not kept up in a slot.
    pub last_tick: u64,
}

impl Header {
    pub fn new(kind: Kind, thread: u32, sequence: u32, first_tick: u64) -> Self {
        Self { magic: MAGIC, checksum: 0, kind, thread, sequence, length: 0, first_tick, last_tick: first_tick }
    }

    /// The header to store in front of `records`.
    pub fn sealed(mut self, records: &[u8], last_tick: u64) -> Self {
        self.length = records.len() as u32;
        self.last_tick = last_tick;
        self.checksum = self.checksum_with(records);
        self
    }

    pub fn is_plausible(&self) -> bool {
        self.magic == MAGIC && self.length <= MAX_LENGTH
    }

    pub fn matches(&self, records: &[u8]) -> bool {
        self.checksum == self.checksum_with(records)
    }

    fn checksum_with(&self, records: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(self.as_bytes().get(core::mem::offset_of!(Self, kind)..).unwrap_or_default());
        hasher.update(records);
        hasher.finalize()
    }
}
