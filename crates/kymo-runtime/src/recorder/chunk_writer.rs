//! Writes a *thread stream*: the chunks of one kind from one thread.
//!
//! The open chunk lies in a slot of the live file, and each full one is appended to the stream file. Only the one
//! thread may use a writer, and never from a signal handler that interrupted another use.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, Release};

use kymo_format::chunk::{Header, Kind, MetricId};
use kymo_format::live::{Losses, SLOT_HEADER_BYTES};
use kymo_format::wire::Writer;

use super::slots::Slot;
use super::stream::LossCause;
use super::{Image, losses};

/// It gets its slot with its first chunk. The slot outlasts the thread, for the next one to reuse.
#[derive(zerocopy::FromZeros)]
pub struct ChunkWriter {
    slot: Cell<Option<&'static Slot>>,
    thread: Cell<u32>,
    metric: Cell<MetricId>,
    next_sequence: Cell<u32>,
    is_open: Cell<bool>,
}

impl ChunkWriter {
    pub fn start(&self, thread: u32) {
        self.start_samples(thread, MetricId::default());
    }

    /// A thread has one writer for each metric that is sampled.
    pub fn start_samples(&self, thread: u32, metric: MetricId) {
        self.metric.set(metric);
        self.thread.set(thread);
        self.next_sequence.set(0);
        self.is_open.set(false);
    }

    /// Stores the open chunk, if any, and opens the next. Fails only without memory for a slot.
    pub fn next_chunk(&self, image: &Image, kind: Kind, slot_bytes: usize, tick: u64) -> Option<()> {
        self.close(image);
        let is_large_enough = |slot: &&Slot| slot.capacity() + SLOT_HEADER_BYTES >= slot_bytes;
        let slot = self.slot.get().filter(is_large_enough).or_else(|| image.live.add_slot(image, slot_bytes))?;
        self.slot.set(Some(slot));
        let header = Header::new(kind, self.thread.get(), self.next_sequence.get(), tick);
        slot.begin(&Header { metric: self.metric.get(), ..header });
        self.next_sequence.set(self.next_sequence.get() + 1);
        self.is_open.set(true);
        Some(())
    }

    /// Lets `encode` write at the end of the open chunk, and commits and returns the bytes that it says it used.
    #[inline(always)]
    pub fn write(&self, encode: impl FnOnce(&mut [u8]) -> Option<usize>) -> Option<usize> {
        let slot = self.slot.get().filter(|_| self.is_open.get())?;
        let length = slot.shared().length().load(Relaxed) as usize;
        let free = slot.capacity().checked_sub(length)?;
        // SAFETY: the uncommitted rest of the slot, which no one else touches.
        let room = unsafe { core::slice::from_raw_parts_mut(slot.shared().records().add(length), free) };
        let used = encode(room)?;
        slot.shared().length().store((length + used) as u32, Release);
        Some(used)
    }

    /// The same, for a record that is encoded through a [`Writer`]. `None` if it does not fit, or no chunk is open.
    #[inline(always)]
    pub fn write_record(&self, encode: impl FnOnce(&mut Writer)) -> Option<usize> {
        self.write(|room| {
            let mut writer = Writer::new(room);
            encode(&mut writer);
            writer.finish()
        })
    }

    /// The open chunk's slot, for a hot path that writes and commits by itself.
    pub fn open_slot(&self) -> Option<&'static Slot> {
        self.slot.get().filter(|_| self.is_open.get())
    }

    /// Stores the open chunk, or counts what was in it as lost.
    pub fn close(&self, image: &Image) {
        self.close_with(image, |_| {});
    }

    /// The same, and then shows its records to `review`.
    pub fn close_with(&self, image: &Image, review: impl FnOnce(&[u8])) {
        let _ = self.finish(image, review, |_| false);
    }

    /// Stores the open chunk, if any. If the disk refuses it, it stays open.
    pub fn close_unless_refused(&self, image: &Image) -> Result<(), LossCause> {
        self.finish(image, |_| {}, |cause| cause.0 != Losses::OVER_MAX_SIZE)
    }

    fn finish(&self, image: &Image, review: impl FnOnce(&[u8]), keeps: fn(LossCause) -> bool) -> Result<(), LossCause> {
        let Some(slot) = self.slot.get().filter(|_| self.is_open.replace(false)) else { return Ok(()) };
        let Some((header, records)) = slot.committed() else {
            image.live.discard_slot(image, slot);
            return Ok(());
        };
        // SAFETY: the committed part of the slot, which only this thread changes.
        let records = unsafe { &*records };
        // The slot is emptied only afterwards, so that a kill meanwhile still finds the records in it.
        if !records.is_empty()
            && let Err(cause) = image.append_whole(&header, records)
        {
            if keeps(cause) {
                self.is_open.set(true);
                return Err(cause);
            }
            losses::count(image, &header, records, cause);
        }
        slot.shared().length().store(0, Release);
        review(records);
        Ok(())
    }

    /// For a forked child, where the slot is the parent's.
    pub fn forget_slot(&self) {
        self.slot.set(None);
        self.is_open.set(false);
    }
}
