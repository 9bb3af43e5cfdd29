//! A chunk: a [`Header`], then `length` bytes of records. Safe in a signal handler.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Not text, so that a reader finds the next chunk after damage without many false starts.
pub const MAGIC: [u8; 4] = [0xc7, b'K', b'y', 0x9e];
pub const HEADER_BYTES: usize = size_of::<Header>();
pub const MAX_LENGTH: u32 = crate::limits::CHUNK_BYTES.most as u32;

/// What a chunk's records are. The registry has the constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
#[repr(transparent)]
pub struct Kind(pub u16);

/// Which of an image's [`Metric`](crate::fact::Metric)s a chunk of samples measures. 0 in chunks of other kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
#[repr(transparent)]
pub struct MetricId(pub u8);

impl MetricId {
    /// Its samples say whether they were in the kernel.
    pub const CPU: Self = Self(0);
    /// One stream, of thread 0, has this for all threads.
    pub const BLOCKED: Self = Self(1);
    /// The first id that needs a declaration.
    pub const FIRST_DECLARED: Self = Self(2);
}

/// How a chunk's records are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
#[repr(transparent)]
pub struct Codec(pub u8);

impl Codec {
    /// As they are. The recorded process compresses nothing, since that would cost it time.
    pub const PLAIN: Self = Self(0);
    /// Their length as a number, and then their raw DEFLATE stream (RFC 1951).
    pub const DEFLATE: Self = Self(1);
    /// Like [`Self::PLAIN`], for samples that were chosen from more, and weigh more in their place. Such a chunk is
    /// whole, so it replaces the copies that were stored while it was open, however long they are.
    pub const THINNED: Self = Self(2);
    /// As version 1 coded them. No file has this: a reader gives it to that version's chunks.
    pub const VERSION_1: Self = Self(u8::MAX);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
#[repr(C)]
pub struct Header {
    pub magic: [u8; 4],
    /// CRC-32 of the rest of the header and the stored bytes. It means nothing in a slot.
    pub checksum: u32,
    pub kind: Kind,
    pub metric: MetricId,
    pub codec: Codec,
    /// 0 is the image's first thread, and the others count up as they start.
    pub thread: u32,
    /// The chunk's place in its thread stream, from 0.
    pub sequence: u32,
    /// Bytes stored after the header. In a slot, raising this commits a record.
    pub length: u32,
    /// What the first record's time is counted from.
    pub first_tick: u64,
    /// No record is later. It means nothing in a slot.
    pub last_tick: u64,
}

impl Header {
    pub fn new(kind: Kind, thread: u32, sequence: u32, first_tick: u64) -> Self {
        let (metric, codec) = (MetricId::default(), Codec::PLAIN);
        Self {
            magic: MAGIC,
            checksum: 0,
            kind,
            metric,
            codec,
            thread,
            sequence,
            length: 0,
            first_tick,
            last_tick: first_tick,
        }
    }

    /// The header to store in front of `records`.
    pub fn sealed(mut self, records: &[u8], last_tick: u64) -> Self {
        self.length = records.len() as u32;
        self.last_tick = last_tick;
        self.checksum = self.checksum_with(records);
        self
    }

    /// The sealed header, and then `records`.
    #[cfg(feature = "std")]
    pub fn to_chunk(self, records: &[u8], last_tick: u64) -> Vec<u8> {
        [self.sealed(records, last_tick).as_bytes(), records].concat()
    }

    /// What the chunks of one thread stream have in common.
    pub fn thread_stream(&self) -> (Kind, MetricId, u32) {
        (self.kind, self.metric, self.thread)
    }

    pub fn is_plausible(&self) -> bool {
        self.magic == MAGIC && self.length <= MAX_LENGTH
    }

    pub fn matches(&self, records: &[u8]) -> bool {
        self.checksum == self.checksum_with(records)
    }

    fn checksum_with(&self, records: &[u8]) -> u32 {
        continued_checksum(self.own_checksum(), records)
    }

    /// The checksum as far as the end of the header.
    pub(crate) fn own_checksum(&self) -> u32 {
        crc32fast::hash(self.as_bytes().get(core::mem::offset_of!(Self, kind)..).unwrap_or_default())
    }
}

pub(crate) fn continued_checksum(so_far: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(so_far);
    hasher.update(bytes);
    hasher.finalize()
}
