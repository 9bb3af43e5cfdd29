//! The live file, and the slots in it where open chunks survive a kill.

use core::ffi::CStr;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, fence};

use kymo_format::chunk::{self, Header, Kind};
use kymo_format::fact::Notice;
use kymo_format::live::{Losses, SLOT_ALIGNMENT, SLOT_HEADER_BYTES, SLOT_MAGIC};
use rustix::fs::{FallocateFlags, OFlags};
use rustix::io::Errno;
use rustix::mm::MapFlags;

use super::Image;
use super::stream::Cause;
use crate::os::file;
use crate::os::memory::{self, READ_WRITE};
use crate::os::pool::{Pool, Zeroed};

/// A file system that takes this long over one slot would stall every new thread.
const SLOW_RESERVATION_US: u64 = 250_000;

/// `kymo_format::live::SlotHeader`, as the threads that share it see it.
#[repr(C)]
pub struct SharedHeader {
    slot_magic: AtomicU32,
    bytes: AtomicU32,
    magic: AtomicU32,
    checksum: AtomicU32,
    kind: AtomicU32,
    thread: AtomicU32,
    sequence: AtomicU32,
    pub length: AtomicU32,
    first_tick: AtomicU64,
    last_tick: AtomicU64,
}
const _: () = assert!(size_of::<SharedHeader>() == SLOT_HEADER_BYTES);

impl SharedHeader {
    pub fn records(&self) -> *mut u8 {
        core::ptr::from_ref(self).wrapping_add(1).cast_mut().cast()
    }

    pub fn capacity(&self) -> usize {
        (self.bytes.load(Relaxed) as usize).saturating_sub(SLOT_HEADER_BYTES)
    }

    /// Empties the slot before renaming it, so that no reader sees old records under a new name.
    pub fn begin(&self, header: &Header) {
        self.length.store(0, Release);
        self.magic.store(u32::from_le_bytes(chunk::MAGIC), Release);
        self.kind.store(header.kind.0, Release);
        self.thread.store(header.thread, Release);
        self.sequence.store(header.sequence, Release);
        self.first_tick.store(header.first_tick, Release);
        fence(Release);
    }

    pub fn header(&self) -> Header {
        let (thread, sequence) = (self.thread.load(Acquire), self.sequence.load(Acquire));
        let length = self.length.load(Acquire);
        Header { length, ..Header::new(Kind(self.kind.load(Acquire)), thread, sequence, self.first_tick.load(Acquire)) }
    }
}

struct Slot {
    header: AtomicPtr<SharedHeader>,
    is_private: AtomicBool,
    /// Thread, sequence and length at the last copy, folded into one word.
    copied: AtomicU64,
}
// SAFETY: atomics only.
unsafe impl Zeroed for Slot {}

#[derive(Clone, Copy)]
pub enum Loss {
    Samples,
    Events,
    Facts,
}

/// [`Losses`], as the threads that share it see it.
#[derive(Default)]
#[repr(C)]
struct Counters {
    samples: AtomicU64,
    events: AtomicU64,
    facts: AtomicU64,
    cause: AtomicU64,
}
const _: () = assert!(size_of::<Counters>() == size_of::<Losses>());

pub struct LiveFile {
    path: &'static CStr,
    bytes: AtomicU64,
    is_abandoned: AtomicBool,
    slots: Pool<Slot>,
    mapped_counters: AtomicPtr<Counters>,
    private_counters: Counters,
}

impl LiveFile {
    pub fn new(path: &'static CStr) -> Self {
        Self {
            path,
            bytes: AtomicU64::new(0),
            is_abandoned: AtomicBool::new(false),
            slots: Pool::new(),
            mapped_counters: AtomicPtr::default(),
            private_counters: Counters::default(),
        }
    }

    /// Makes the file, with the first slot for the loss counters.
    pub fn create(&self, image: &Image) {
        if let Some(first) = self.add_slot(image, SLOT_ALIGNMENT) {
            self.mapped_counters.store(first.records().cast(), Release);
        }
    }

    /// An empty slot of `bytes`, or of whole pages where that is more: in the file if possible, else in private memory.
    pub fn add_slot(&self, image: &Image, bytes: usize) -> Option<&'static SharedHeader> {
        kymo_format::limits::CHUNK_BYTES.check(bytes as u64).ok()?;
        let (slot, bytes) = (self.slots.take()?, bytes.next_multiple_of(crate::arch::page_bytes()));
        let shared = self.map_shared(image, bytes);
        slot.is_private.store(shared.is_none(), Relaxed);
        let header = shared.or_else(|| memory::map(bytes))?.cast::<SharedHeader>();
        // SAFETY: the mapping is zeroed, larger than the header, and never unmapped.
        let shared = unsafe { header.as_ref() };
        shared.bytes.store(bytes as u32, Release);
        shared.slot_magic.store(u32::from_le_bytes(SLOT_MAGIC), Release);
        slot.header.store(header.as_ptr(), Release);
        Some(shared)
    }

    fn map_shared(&self, image: &Image, bytes: usize) -> Option<NonNull<u8>> {
        if self.is_abandoned.load(Relaxed) {
            return None;
        }
        let started = image.clock.microseconds();
        let mapped = self.reserve_and_map(bytes);
        let is_slow = image.clock.microseconds().saturating_sub(started) > SLOW_RESERVATION_US;
        if mapped.is_err() || is_slow {
            self.is_abandoned.store(true, Relaxed);
            self.doubt_losses();
            image.notice(if mapped.is_ok() { Notice::MAPPING_SLOW } else { Notice::MAPPING_REFUSED }, mapped.err());
        }
        mapped.ok()
    }

    /// Reserves the blocks first: a store into a mapped hole on a full disk is SIGBUS.
    fn reserve_and_map(&self, bytes: usize) -> Result<NonNull<u8>, Errno> {
        let offset = self.bytes.fetch_add(bytes as u64, Relaxed);
        file::check_size_limit(offset + bytes as u64)?;
        let file = file::open(self.path, if offset == 0 { OFlags::RDWR | OFlags::CREATE } else { OFlags::RDWR })?;
        rustix::io::retry_on_intr(|| rustix::fs::fallocate(&file, FallocateFlags::empty(), offset, bytes as u64))?;
        // SAFETY: the kernel chooses a free address.
        let start =
            unsafe { rustix::mm::mmap(core::ptr::null_mut(), bytes, READ_WRITE, MapFlags::SHARED, file, offset) }?;
        NonNull::new(start.cast()).ok_or(Errno::NOMEM)
    }

    fn headers(&self) -> impl Iterator<Item = (&'static Slot, &'static SharedHeader)> {
        // SAFETY: the pointer is null or a mapping that stays.
        self.slots.in_use().filter_map(|slot| Some((slot, unsafe { slot.header.load(Acquire).as_ref() }?)))
    }

    /// Appends what the slots in private memory have gained, since a kill would take it.
    pub fn copy_private_slots(&self, image: &Image) {
        for (slot, shared) in self.headers().filter(|(slot, _)| slot.is_private.load(Relaxed)) {
            let _ = copy_to_stream(image, slot, shared);
        }
    }

    /// Appends every open chunk, and says whether all were stored. Those that were not are still in the file.
    pub fn copy_all_slots(&self, image: &Image, count_lost: impl Fn(&Header, &[u8], Cause)) -> bool {
        let mut is_needed = false;
        for (slot, shared) in self.headers() {
            if let Err(cause) = copy_to_stream(image, slot, shared) {
                is_needed = true;
                if slot.is_private.load(Relaxed) {
                    let header = shared.header();
                    // SAFETY: the committed part of the slot, which is only counted.
                    count_lost(
                        &header,
                        unsafe { core::slice::from_raw_parts(shared.records(), header.length as usize) },
                        cause,
                    );
                }
            }
        }
        !is_needed
    }

    /// The file stays if there were losses, since the stream may have had no room to tell of them.
    pub fn remove(&self) {
        if !self.has_losses() {
            let _ = rustix::fs::unlink(self.path);
        }
    }

    /// For a forked child: puts private pages over the parent's slots, so that nothing can write to those.
    pub fn disown(&self) {
        for (_, shared) in self.headers() {
            let (start, bytes) = (core::ptr::from_ref(shared).cast_mut(), shared.bytes.load(Relaxed) as usize);
            // SAFETY: the range is this slot, which stays mapped and valid as zeros.
            let _ = unsafe {
                rustix::mm::mmap_anonymous(start.cast(), bytes, READ_WRITE, MapFlags::PRIVATE | MapFlags::FIXED)
            };
        }
    }

    fn counters(&self) -> &Counters {
        // SAFETY: the pointer is null or inside a mapping that stays.
        unsafe { self.mapped_counters.load(Acquire).as_ref() }.unwrap_or(&self.private_counters)
    }

    pub fn count_loss(&self, loss: Loss, count: u64, cause: Cause) {
        let counters = self.counters();
        let counter = match loss {
            Loss::Samples => &counters.samples,
            Loss::Events => &counters.events,
            Loss::Facts => &counters.facts,
        };
        counter.fetch_add(count, Relaxed);
        // A failing disk matters more than the size limit, which may drop something at any time.
        let _ = counters.cause.fetch_update(Relaxed, Relaxed, |last| {
            let has_cause = last & !Losses::MAY_BE_MORE != 0;
            (cause.0 != Losses::OVER_MAX_SIZE || !has_cause).then_some(cause.0 | last & Losses::MAY_BE_MORE)
        });
    }

    /// Says that events may be lost without being counted.
    pub fn doubt_losses(&self) {
        self.counters().cause.fetch_or(Losses::MAY_BE_MORE, Relaxed);
    }

    pub fn has_losses(&self) -> bool {
        Losses { cause: 0, ..self.losses() } != Losses::default()
    }

    pub fn losses(&self) -> Losses {
        let Counters { samples, events, facts, cause } = self.counters();
        let [samples, events, facts, cause] = [samples, events, facts, cause].map(|counter| counter.load(Relaxed));
        Losses { samples, events, facts, cause }
    }
}

/// Appends a copy of a chunk whose thread may be adding to it, or reusing the slot.
fn copy_to_stream(image: &Image, slot: &Slot, shared: &SharedHeader) -> Result<(), Cause> {
    let header = shared.header();
    let state = u64::from(header.thread) << 44 ^ u64::from(header.sequence) << 20 ^ u64::from(header.length);
    let length = (header.length as usize).min(shared.capacity());
    if length == 0 || (slot.copied.load(Relaxed) == state && header.kind != Kind::COUNTS) {
        return Ok(());
    }
    let scratch = memory::map(length).ok_or(Errno::NOMEM)?;
    // SAFETY: both ranges are `length` long. A copy that raced with the slot's reuse is discarded below.
    let records = unsafe {
        core::ptr::copy_nonoverlapping(shared.records(), scratch.as_ptr(), length);
        core::slice::from_raw_parts(scratch.as_ptr(), length)
    };
    fence(Acquire);
    let after = shared.header();
    let result = match (after.thread, after.sequence) == (header.thread, header.sequence) {
        true => image.append(&header, records),
        false => Ok(()),
    };
    // SAFETY: mapped above, and no longer used.
    unsafe { memory::unmap(scratch, length) };
    result.inspect(|()| slot.copied.store(state, Relaxed))
}
