//! One slot of the live file, where an open chunk survives a kill.
//!
//! Anything may happen to a file while it is mapped, so nothing that is read from a slot is trusted. Its size and its
//! chunk's id are kept in private memory too, and compared.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use kymo_format::chunk::{self, Header, Kind, MetricId};
use kymo_format::live::{SLOT_HEADER_BYTES, SLOT_MAGIC};
use rustix::mm::{MapFlags, MremapFlags};

use crate::os::memory::{self, READ_WRITE};

use crate::os::{foreign_memory, signal};

/// `kymo_format::live::SlotHeader`, as the threads that share it see it.
#[repr(C)]
pub struct SharedHeader {
    slot_magic: AtomicU32,
    bytes: AtomicU32,
    magic: AtomicU32,
    checksum: AtomicU32,
    id: ChunkId,
}
const _: () = assert!(size_of::<SharedHeader>() == SLOT_HEADER_BYTES);

/// The fields at the end of a chunk's header, which say which chunk it is.
#[derive(zerocopy::FromZeros)]
#[repr(C)]
struct ChunkId {
    kind: AtomicU16,
    metric: AtomicU8,
    /// Always 0, for plain records.
    codec: AtomicU8,
    thread: AtomicU32,
    sequence: AtomicU32,
    length: AtomicU32,
    first_tick: AtomicU64,
    last_tick: AtomicU64,
}

impl ChunkId {
    fn set(&self, header: &Header) {
        self.kind.store(header.kind.0, Release);
        self.metric.store(header.metric.0, Release);
        self.codec.store(header.codec.0, Release);
        self.thread.store(header.thread, Release);
        self.sequence.store(header.sequence, Release);
        self.first_tick.store(header.first_tick, Release);
    }

    fn get(&self) -> Header {
        let (thread, sequence) = (self.thread.load(Acquire), self.sequence.load(Acquire));
        let length = self.length.load(Acquire);
        let metric = MetricId(self.metric.load(Acquire));
        Header {
            length,
            metric,
            ..Header::new(Kind(self.kind.load(Acquire)), thread, sequence, self.first_tick.load(Acquire))
        }
    }
}

impl SharedHeader {
    /// The bytes of committed records. It lies in the file, so check it against the slot's capacity before every use.
    #[inline(always)]
    pub fn length(&self) -> &AtomicU32 {
        &self.id.length
    }

    #[inline(always)]
    pub fn records(&self) -> *mut u8 {
        core::ptr::from_ref(self).wrapping_add(1).cast_mut().cast()
    }

    fn mark_as_slot(&self, bytes: usize) {
        self.bytes.store(bytes as u32, Release);
        self.slot_magic.store(u32::from_le_bytes(SLOT_MAGIC), Release);
    }

    /// Empties the slot first, so that no reader sees the old records under the new chunk's id.
    fn begin(&self, header: &Header) {
        self.length().store(0, Release);
        self.magic.store(u32::from_le_bytes(chunk::MAGIC), Release);
        self.id.set(header);
        fence(Release);
    }
}

pub(super) enum Replacement {
    Done,
    /// That thread may not have finished yet.
    ByAnotherThread,
    NoMemory,
}

#[derive(zerocopy::FromZeros)]
pub struct Slot {
    shared: AtomicPtr<SharedHeader>,
    bytes: AtomicU32,
    is_private: AtomicBool,
    /// What the shared header must say, but for the length.
    id: ChunkId,
    /// Thread, sequence and length at the last copy, folded into one word.
    pub(super) copied: AtomicU64,
}

impl Slot {
    /// # Safety
    /// `start` must be a mapping of `bytes`, more than a header, that is never unmapped.
    pub(super) unsafe fn attach(&self, start: NonNull<u8>, bytes: usize, is_private: bool) {
        self.bytes.store(bytes as u32, Relaxed);
        self.is_private.store(is_private, Relaxed);
        // Before the first store into the mapping: the SIGBUS handler recovers only in slots that are attached.
        self.shared.store(start.cast().as_ptr(), Release);
        self.shared().mark_as_slot(bytes);
    }

    pub(super) fn is_attached(&self) -> bool {
        !self.shared.load(Acquire).is_null()
    }

    /// `LiveFile::add_slot` attaches every slot before it returns it.
    #[inline(always)]
    pub fn shared(&self) -> &'static SharedHeader {
        // SAFETY: the promise to `attach`.
        unsafe { &*self.shared.load(Relaxed) }
    }

    fn bytes(&self) -> usize {
        self.bytes.load(Relaxed) as usize
    }

    /// The room for records, in bytes.
    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.bytes() - SLOT_HEADER_BYTES
    }

    pub(super) fn is_private(&self) -> bool {
        self.is_private.load(Relaxed)
    }

    pub(super) fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.shared.load(Relaxed) as usize) < self.bytes()
    }

    pub fn begin(&self, header: &Header) {
        self.id.set(header);
        self.shared().begin(header);
    }

    /// The open chunk's header and records. `None` if the slot has been damaged, or if its thread is just starting the
    /// next chunk in it.
    pub fn committed(&self) -> Option<(Header, *const [u8])> {
        let (found, expected) = (self.shared().id.get(), self.id.get());
        let id = |header: &Header| (header.thread_stream(), header.sequence, header.first_tick);
        let is_whole = id(&found) == id(&expected) && found.length as usize <= self.capacity();
        let records = core::ptr::slice_from_raw_parts(self.shared().records(), found.length as usize);
        (is_whole && !self.is_overwritten()).then_some((found, records))
    }

    /// Whether the slot's own header is gone from the file. False until a chunk has begun in it, since only then is the
    /// header certain to have been written.
    pub(super) fn is_overwritten(&self) -> bool {
        let SharedHeader { slot_magic, bytes, .. } = self.shared();
        self.id.kind.load(Acquire) != 0
            && (slot_magic.load(Acquire).to_le_bytes(), bytes.load(Acquire) as usize) != (SLOT_MAGIC, self.bytes())
    }

    /// Puts private memory in the place of a mapping that has failed. With `may_keep`, what can still be read is kept.
    pub(super) fn make_private(&self, may_keep: bool) -> Replacement {
        // A handler that faulted in this slot would wait for the thread that it had interrupted.
        signal::with_all_blocked(|| {
            if self.is_private.swap(true, Relaxed) {
                Replacement::ByAnotherThread
            } else if self.replace_mapping(may_keep) {
                Replacement::Done
            } else {
                self.is_private.store(false, Relaxed);
                Replacement::NoMemory
            }
        })
    }

    fn replace_mapping(&self, may_keep: bool) -> bool {
        let (start, bytes) = (self.shared.load(Relaxed), self.bytes());
        let Some(copy) = memory::map(bytes) else { return false };
        // SAFETY: the copy is new and as large as the slot, which stays mapped and valid throughout.
        unsafe {
            let content = core::slice::from_raw_parts_mut(copy.as_ptr(), bytes);
            if !may_keep || foreign_memory::read_into(start as u64, content).is_none() {
                content.fill(0);
                self.reset(copy.cast().as_ref());
            }
            rustix::mm::mremap_fixed(copy.as_ptr().cast(), bytes, bytes, MremapFlags::MAYMOVE, start.cast()).is_ok()
        }
    }

    /// Prepares empty memory to take the slot's place. A page of counts goes on from zero. Other records mean nothing
    /// without those before them, so their chunk is left without an id and marked full, which makes its writer start
    /// the next.
    fn reset(&self, empty: &SharedHeader) {
        empty.mark_as_slot(self.bytes());
        let (id, mut length) = (self.id.get(), self.capacity());
        if id.kind == Kind::COUNTS {
            empty.begin(&id);
            length = kymo_format::counts::PAGE_IDS * size_of::<u64>();
        }
        empty.length().store(if id.kind.0 == 0 { 0 } else { length as u32 }, Release);
    }

    /// For a forked child: puts private pages over the parent's slot, so that nothing can write to that.
    pub(super) fn disown(&self) {
        let (start, flags) = (self.shared.load(Relaxed).cast(), MapFlags::PRIVATE | MapFlags::FIXED);
        // SAFETY: the range is this slot, which stays mapped and valid as zeros.
        let _ = unsafe { rustix::mm::mmap_anonymous(start, self.bytes(), READ_WRITE, flags) };
    }
}
