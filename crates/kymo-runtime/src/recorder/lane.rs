//! One thread's chunks of one kind. Only that thread uses it, and never from a handler that interrupted another use.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, Release};

use kymo_format::chunk::{Header, Kind};

use super::slots::Slot;
use super::{Image, losses};

/// All zeros is a lane with no slot yet. The slot outlasts the thread, for the next one.
pub struct Lane {
    slot: Cell<Option<&'static Slot>>,
    thread: Cell<u32>,
    next_sequence: Cell<u32>,
    is_open: Cell<bool>,
}

impl Lane {
    pub fn start(&self, thread: u32) {
        self.thread.set(thread);
        self.next_sequence.set(0);
        self.is_open.set(false);
    }

    /// Stores the open chunk, if any, and opens the next. Fails only without memory for a slot.
    pub fn next_chunk(&self, image: &Image, kind: Kind, slot_bytes: usize, tick: u64) -> Option<()> {
        self.close(image);
        let slot = self.slot.get().or_else(|| image.live.add_slot(image, slot_bytes))?;
        self.slot.set(Some(slot));
        slot.begin(&Header::new(kind, self.thread.get(), self.next_sequence.get(), tick));
        self.next_sequence.set(self.next_sequence.get() + 1);
        self.is_open.set(true);
        Some(())
    }

    /// Lets `encode` write at the end of the open chunk, and commits the bytes that it says it used.
    #[inline(always)]
    pub fn write(&self, encode: impl FnOnce(&mut [u8]) -> Option<usize>) -> Option<()> {
        let slot = self.slot.get().filter(|_| self.is_open.get())?;
        let length = slot.shared().length().load(Relaxed) as usize;
        let free = slot.capacity().checked_sub(length)?;
        // SAFETY: the uncommitted rest of the slot, which no one else touches.
        let room = unsafe { core::slice::from_raw_parts_mut(slot.shared().records().add(length), free) };
        let used = encode(room)?;
        slot.shared().length().store((length + used) as u32, Release);
        Some(())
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
        let Some(slot) = self.slot.get().filter(|_| self.is_open.replace(false)) else { return };
        let Some((header, records)) = slot.committed() else { return image.live.give_up(image, slot) };
        // SAFETY: the committed part of the slot, which only this thread changes.
        let records = unsafe { &*records };
        // Counting takes a while, and until it is done a kill must find the records in the slot.
        if !records.is_empty()
            && let Err(cause) = image.append(&header, records)
        {
            losses::count(image, &header, records, cause);
        }
        slot.shared().length().store(0, Release);
        review(records);
    }

    /// For a forked child, where the slot is the parent's.
    pub fn forget_slot(&self) {
        self.slot.set(None);
        self.is_open.set(false);
    }
}
