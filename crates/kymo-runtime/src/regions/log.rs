//! Writes a thread's region events into its open chunk.

use core::sync::atomic::Ordering::{Relaxed, Release};

use kymo_clock::Component;
use kymo_format::calls::{self, Event};
use kymo_format::chunk::Kind;

use rustix::io::Errno;

use crate::recorder::Image;
use crate::recorder::chunk_writer::ChunkWriter;
use crate::recorder::live_file::Loss;
use crate::recorder::slots::SharedHeader;

/// Stays in the processor's second-level cache, and makes the append a small part of a call's cost.
const SLOT_BYTES: usize = 64 << 10;
/// A chunk of fewer records would be mostly its header and its first stack.
const MIN_CHUNK_BYTES: u64 = 512;

#[derive(zerocopy::FromZeros)]
#[repr(C)]
pub struct RegionLog {
    /// Set only where [`Self::write_packed`] may be used.
    packed_slot: Option<&'static SharedHeader>,
    /// The chunk is full from this length on. 0 if none is open.
    full_at: u32,
    /// Whether every event must leave the hot path.
    is_packing_off: bool,
    last_tick: u64,
    chunks: ChunkWriter,
}

impl RegionLog {
    pub fn start(&mut self, image: &Image, thread: u32) {
        self.chunks.start(thread);
        self.abandon_chunk();
        self.is_packing_off = false;
        self.last_tick = image.now();
    }

    /// Makes the next event start a new chunk.
    pub fn abandon_chunk(&mut self) {
        (self.packed_slot, self.full_at) = (None, 0);
    }

    pub fn forget_slot(&mut self) {
        self.abandon_chunk();
        self.chunks.forget_slot();
    }

    /// The hot path. Does nothing and returns `None` unless the event has a packed form and there is room.
    #[inline(always)]
    pub fn write_packed(&mut self, pack: impl FnOnce(u64) -> Option<(u32, usize)>) -> Option<()> {
        let slot = self.packed_slot?;
        let length = Some(slot.length().load(Relaxed)).filter(|&length| length < self.full_at)?;
        let tick = Component::hardware_cycles();
        let (word, bytes) = pack(tick.wrapping_sub(self.last_tick))?;
        // SAFETY: any record fits after `full_at`, and that part of the slot is not committed yet.
        unsafe { slot.records().add(length as usize).cast::<u32>().write_unaligned(word) };
        slot.length().store(length + bytes as u32, Release);
        self.last_tick = tick;
        Some(())
    }

    pub fn is_full(&self) -> bool {
        self.chunks.open_slot().is_none_or(|slot| slot.shared().length().load(Relaxed) >= self.full_at)
    }

    pub fn write(&mut self, image: &Image, event: &Event<impl Iterator<Item = u32> + Clone>) {
        // A counter that differs between cores must not make time run backwards.
        let tick = image.now().max(self.last_tick);
        self.write_after(image, tick - self.last_tick, event);
    }

    fn write_after(&mut self, image: &Image, delta: u64, event: &Event<impl Iterator<Item = u32> + Clone>) {
        match self.chunks.write_record(|writer| event.write(delta, writer)) {
            Some(_) => self.last_tick += delta,
            None => image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into()),
        }
    }

    /// Records which regions are open, at the time of the previous record. It always fits in a chunk that is not full.
    pub fn write_stack(&mut self, image: &Image, ids: impl Iterator<Item = u32> + Clone) {
        self.write_after(image, 0, &Event::Stack { depth: ids.clone().count(), listed: ids });
    }

    /// Stores the open chunk, and shows its records to `review`.
    pub fn close(&mut self, image: &Image, review: impl FnOnce(&[u8])) {
        self.abandon_chunk();
        self.chunks.close_with(image, review);
    }

    pub fn open(&mut self, image: &Image, ids: impl Iterator<Item = u32> + Clone) {
        const LONGEST_STACK_BYTES: usize = calls::MAX_RECORD_BYTES + 3 * calls::MAX_LISTED;
        let _ = self.chunks.next_chunk(image, Kind::CALLS, SLOT_BYTES, self.last_tick);
        if let Some(slot) = self.chunks.open_slot() {
            self.write_stack(image, ids);
            // Under a small size limit, small chunks let the budget act in time.
            let threads = u64::from(image.room.event_threads.load(Relaxed).max(1));
            let room = (image.room.unpaced_bytes_left() / 4).max(image.room.bytes_left() / 128) / threads;
            let wanted = u64::from(slot.shared().length().load(Relaxed)) + room.max(MIN_CHUNK_BYTES);
            self.full_at = wanted.min((slot.capacity() - LONGEST_STACK_BYTES) as u64) as u32;
            self.allow_packing(image, !self.is_packing_off);
        }
    }

    pub fn allow_packing(&mut self, image: &Image, is_allowed: bool) {
        self.is_packing_off = !is_allowed;
        let can_pack = is_allowed && self.full_at > 0 && image.clock.component().is_hardware();
        self.packed_slot = self.chunks.open_slot().filter(|_| can_pack).map(|slot| slot.shared());
    }
}
