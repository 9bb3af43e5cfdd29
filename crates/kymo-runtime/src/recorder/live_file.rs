//! The live file: a shared mapping whose slots hold the open chunks, and the counts of what was lost.
//!
//! A process that may be brief makes the file only when it needs a slot, or has lived on for a while.
//!
//! A store into a mapping raises SIGBUS once its file has been cut, has gone stale on a server, or is over its quota. The
//! slot then becomes private memory, and the store is repeated there.

use core::ffi::CStr;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, fence};

use kymo_format::chunk::{Header, Kind};
use kymo_format::fact::{ClockPair, Notice};
use kymo_format::live::{Losses, SLOT_ALIGNMENT};
use rustix::fd::OwnedFd;
use rustix::fs::OFlags;
use rustix::io::{Errno, IoSlice};
use rustix::mm::MapFlags;

use super::Image;
use super::slots::{Replacement, Slot};
use super::stream::LossCause;
use crate::os::memory::{self, READ_WRITE};
use crate::os::pool::Pool;
use crate::os::{descriptors, file};

/// A file system that takes this long over one slot would stall every new thread.
const SLOW_RESERVATION_US: u64 = 250_000;

#[derive(Clone, Copy)]
pub enum Loss {
    Samples,
    Events,
    Facts,
}

/// [`Losses`], as the threads that share it see it.
#[derive(Default)]
#[repr(C)]
struct LossCounters {
    samples: AtomicU64,
    events: AtomicU64,
    facts: AtomicU64,
    cause: AtomicU64,
}
const _: () = assert!(size_of::<LossCounters>() == size_of::<Losses>());

pub struct LiveFile {
    path: &'static CStr,
    bytes: AtomicU64,
    is_begun: AtomicBool,
    /// From then on a missing file has been removed, and must stay so.
    was_opened: AtomicBool,
    is_abandoned: AtomicBool,
    slots: Pool<Slot>,
    mapped_counters: AtomicPtr<LossCounters>,
    counters: LossCounters,
}

impl LiveFile {
    pub fn new(path: &'static CStr) -> Self {
        Self {
            path,
            bytes: AtomicU64::new(first_slot_bytes() as u64),
            is_begun: AtomicBool::new(false),
            was_opened: AtomicBool::new(false),
            is_abandoned: AtomicBool::new(false),
            slots: Pool::new(),
            mapped_counters: AtomicPtr::default(),
            counters: LossCounters::default(),
        }
    }

    /// Makes the file, unless that has been begun, with the first slot for a copy of the loss counters.
    pub fn create(&self, image: &Image) {
        if self.is_begun.swap(true, Relaxed) {
            return;
        }
        if let Some(first) = self.add_slot_at(image, 0, first_slot_bytes()) {
            self.mapped_counters.store(first.shared().records().cast(), Release);
            self.copy_counters();
        }
        // A second pair converts the ticks of a process that is killed early. It also tells readers to expect this file.
        let now = image.clock.read();
        image.write(ClockPair { tick: now.cycles, monotonic_ns: now.monotonic_ns, realtime_ns: now.realtime_ns });
    }

    /// Until then the image has recorded nothing but facts.
    pub fn is_begun(&self) -> bool {
        self.is_begun.load(Relaxed)
    }

    pub fn is_made(&self) -> bool {
        !self.mapped_counters.load(Acquire).is_null()
    }

    /// An empty slot of `bytes`, or of whole pages where that is more: in the file if possible, else in private memory.
    pub fn add_slot(&self, image: &Image, bytes: usize) -> Option<&'static Slot> {
        kymo_format::limits::CHUNK_BYTES.check(bytes as u64).ok()?;
        self.create(image);
        let bytes = bytes.next_multiple_of(crate::arch::page_bytes());
        self.add_slot_at(image, self.bytes.fetch_add(bytes as u64, Relaxed), bytes)
    }

    fn add_slot_at(&self, image: &Image, offset: u64, bytes: usize) -> Option<&'static Slot> {
        let slot = self.slots.take()?;
        let shared = self.map_shared(image, offset, bytes);
        // SAFETY: either mapping is of that size, and is never unmapped.
        unsafe { slot.attach(shared.or_else(|| memory::map(bytes))?, bytes, shared.is_none()) };
        Some(slot)
    }

    fn map_shared(&self, image: &Image, offset: u64, bytes: usize) -> Option<NonNull<u8>> {
        if self.is_abandoned.load(Relaxed) {
            return None;
        }
        let (mapped, is_slow) = descriptors::with_private_table(|_| {
            let started = image.clock.microseconds();
            (
                self.reserve_and_map(image, offset, bytes),
                image.clock.microseconds().saturating_sub(started) > SLOW_RESERVATION_US,
            )
        });
        if mapped.is_err() || is_slow {
            self.abandon(
                image,
                if mapped.is_ok() { Notice::MAPPING_SLOW } else { Notice::MAPPING_REFUSED },
                mapped.err(),
            );
        }
        mapped.ok()
    }

    fn abandon(&self, image: &Image, notice: u32, errno: Option<Errno>) {
        self.is_abandoned.store(true, Relaxed);
        self.mark_losses_incomplete();
        image.notice(notice, errno);
    }

    fn reserve_and_map(&self, image: &Image, offset: u64, bytes: usize) -> Result<NonNull<u8>, Errno> {
        file::check_size_limit(offset + bytes as u64)?;
        let creation = if self.was_opened.load(Relaxed) { OFlags::empty() } else { OFlags::CREATE };
        let file = file::open(self.path, OFlags::RDWR | creation)?;
        self.was_opened.store(true, Relaxed);
        write_zeros(image, &file, offset..offset + bytes as u64)?;
        // SAFETY: the kernel chooses a free address.
        let start =
            unsafe { rustix::mm::mmap(core::ptr::null_mut(), bytes, READ_WRITE, MapFlags::SHARED, &file, offset) }?;
        let start = NonNull::new(start.cast()).ok_or(Errno::NOMEM)?;
        if let Err(errno) = file::close(file) {
            // SAFETY: just mapped, and not used.
            unsafe { memory::unmap(start, bytes) };
            return Err(errno);
        }
        Ok(start)
    }

    fn attached(&self) -> impl Iterator<Item = &'static Slot> {
        self.slots.in_use().filter(|slot| slot.is_attached())
    }

    /// For SIGBUS. True if the address is in a slot, where the access can now be repeated.
    pub fn recover_from_fault(&self, image: &Image, address: usize) -> bool {
        match self.attached().find(|slot| slot.holds(address)).map(|slot| slot.make_private(true)) {
            Some(Replacement::Done) => self.abandon(image, Notice::MAPPING_LOST, None),
            // Only wait. Recording the loss could fault in this same slot again, one handler deeper each time.
            Some(Replacement::ByAnotherThread) => crate::os::sleep_briefly(),
            Some(Replacement::NoMemory) | None => return false,
        }
        true
    }

    /// For a slot that something else has overwritten. It goes on empty, in private memory.
    pub fn discard_slot(&self, image: &Image, slot: &Slot) {
        slot.make_private(false);
        self.abandon(image, Notice::MAPPING_LOST, None);
    }

    /// Appends the new records of the slots in private memory, since a kill would lose those.
    pub fn copy_private_slots(&self, image: &Image) {
        for slot in self.attached().filter(|slot| slot.is_private()) {
            let _ = copy_to_stream(image, slot);
        }
    }

    /// Appends every open chunk, and says whether all were stored. Those that were not are still in the file.
    pub fn copy_all_slots(&self, image: &Image, count_lost: impl Fn(&Header, &[u8], LossCause)) -> bool {
        let mut is_needed = false;
        for slot in self.attached() {
            if slot.is_overwritten() {
                self.discard_slot(image, slot);
            }
            if let Err(cause) = copy_to_stream(image, slot) {
                is_needed = true;
                if let Some((header, records)) = slot.committed().filter(|_| slot.is_private()) {
                    // SAFETY: the committed part of the slot, which is only counted.
                    count_lost(&header, unsafe { &*records }, cause);
                }
            }
        }
        !is_needed
    }

    /// The file stays if there were losses, since the stream may have had no room to tell of them.
    pub fn remove(&self, image: &Image) {
        if self.has_losses() {
            self.create(image);
        } else if self.is_begun.swap(true, Relaxed) {
            let _ = rustix::fs::unlink(self.path);
        } else {
            self.is_abandoned.store(true, Relaxed);
        }
    }

    /// In a forked child: covers the parent's slots with private pages.
    pub fn disown(&self) {
        self.attached().for_each(Slot::disown);
    }

    /// Copies the loss counters into the file, for readers. The runtime never reads them back, since the file may be
    /// damaged.
    fn copy_counters(&self) {
        // SAFETY: the pointer is null or inside a mapping that stays.
        let Some(copy) = (unsafe { self.mapped_counters.load(Acquire).as_ref() }) else { return };
        // Repeats if another thread has counted meanwhile, since this copy may have overwritten that thread's newer
        // one.
        let mut copied = None;
        while let Some(losses) = Some(self.losses()).filter(|&losses| copied != Some(losses)) {
            copy.samples.store(losses.samples, Relaxed);
            copy.events.store(losses.events, Relaxed);
            copy.facts.store(losses.facts, Relaxed);
            copy.cause.store(losses.cause, Relaxed);
            fence(core::sync::atomic::Ordering::SeqCst);
            copied = Some(losses);
        }
    }

    pub fn count_loss(&self, loss: Loss, count: u64, cause: LossCause) {
        let counters = &self.counters;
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
        self.copy_counters();
    }

    /// Records that more may have been lost than the counters say.
    pub fn mark_losses_incomplete(&self) {
        self.counters.cause.fetch_or(Losses::MAY_BE_MORE, Relaxed);
        self.copy_counters();
    }

    pub fn has_losses(&self) -> bool {
        Losses { cause: 0, ..self.losses() } != Losses::default()
    }

    pub fn losses(&self) -> Losses {
        let LossCounters { samples, events, facts, cause } = &self.counters;
        let [samples, events, facts, cause] = [samples, events, facts, cause].map(|counter| counter.load(Relaxed));
        Losses { samples, events, facts, cause }
    }
}

fn first_slot_bytes() -> usize {
    SLOT_ALIGNMENT.max(crate::arch::page_bytes())
}

/// Claims the blocks, so that a full disk shows here. `fallocate` would not do: NFS before 4.2 and Lustre on ZFS lack it,
/// and Lustre charges its blocks to the quota again at the first store.
fn write_zeros(image: &Image, file: &OwnedFd, mut range: core::ops::Range<u64>) -> Result<(), Errno> {
    static ZEROS: [u8; SLOT_ALIGNMENT] = [0; SLOT_ALIGNMENT];
    let pages = [IoSlice::new(&ZEROS); 16];
    while !range.is_empty() {
        let wanted = pages.get(..(range.end - range.start) as usize / SLOT_ALIGNMENT).unwrap_or(&pages);
        let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(file, wanted, range.start))?;
        image.stream.count_written_bytes(written as u64);
        if written != wanted.len() * SLOT_ALIGNMENT {
            return Err(Errno::NOSPC);
        }
        range.start += written as u64;
    }
    Ok(())
}

/// Appends a copy of a chunk whose thread may be adding to it, or reusing the slot.
fn copy_to_stream(image: &Image, slot: &Slot) -> Result<(), LossCause> {
    let Some((header, original)) = slot.committed() else { return Ok(()) };
    let state = u64::from(header.thread) << 44 ^ u64::from(header.sequence) << 20 ^ u64::from(header.length);
    let length = original.len();
    if length == 0 || (slot.copied.load(Relaxed) == state && header.kind != Kind::COUNTS) {
        return Ok(());
    }
    if !image.has_ended() && (!image.admits(super::room::Use::Copies) || image.room.bytes_left() < 4 * length as u64) {
        return Ok(());
    }
    let scratch = memory::map(length).ok_or(Errno::NOMEM)?;
    // SAFETY: both ranges are `length` long. A copy that raced with the slot's reuse is discarded below.
    let records = unsafe {
        core::ptr::copy_nonoverlapping(original.cast(), scratch.as_ptr(), length);
        core::slice::from_raw_parts(scratch.as_ptr(), length)
    };
    fence(Acquire);
    let is_same = |(after, _): (Header, _)| (after.thread, after.sequence) == (header.thread, header.sequence);
    let result = if slot.committed().is_some_and(is_same) { image.append_copy(&header, records) } else { Ok(()) };
    // SAFETY: mapped above, and no longer used.
    unsafe { memory::unmap(scratch, length) };
    if result.is_ok() {
        slot.copied.store(state, Relaxed);
    }
    result
}
