//! Writes one thread's MPI events into its open chunk.

use core::sync::atomic::Ordering::{Relaxed, Release};

use kymo_format::chunk::Kind;
use kymo_format::mpi::{Call, Context, Event, MAX_RECORD_BYTES};
use kymo_format::wire::Writer;
use rustix::io::Errno;

use crate::recorder::Image;
use crate::recorder::budget::ThreadBudget;
use crate::recorder::chunk_writer::ChunkWriter;
use crate::recorder::live_file::Loss;
use crate::recorder::slots::{SharedHeader, Slot};

const SLOT_BYTES: usize = 64 << 10;
/// The most that one commit writes.
const COMMIT_BYTES: usize = 2 * MAX_RECORD_BYTES;

#[derive(zerocopy::FromZeros)]
#[repr(C)]
pub struct Records {
    /// The open chunk, and the length from which it counts as full.
    slot: Option<&'static SharedHeader>,
    full_at: u32,
    /// What was written since the last charge is this, plus the open chunk's length.
    uncharged_bytes: i64,
    chunks: ChunkWriter,
    context: Context,
}

/// An open chunk with [`COMMIT_BYTES`] to spare after this length.
pub struct ChunkWithRoom(&'static SharedHeader, u32);

impl Records {
    pub fn start(&mut self, thread: u32) {
        self.chunks.start(thread);
        (self.slot, self.full_at, self.uncharged_bytes) = (None, 0, 0);
    }

    pub fn end(&mut self, image: &Image) {
        self.slot = None;
        self.chunks.close(image);
    }

    fn length(&self) -> i64 {
        self.slot.map_or(0, |slot| slot.length().load(Relaxed).min(SLOT_BYTES as u32).into())
    }

    pub fn take_uncharged_bytes(&mut self) -> u64 {
        let length = self.length();
        (core::mem::replace(&mut self.uncharged_bytes, -length) + length).max(0) as u64
    }

    #[inline(always)]
    pub fn chunk_with_room(&self) -> Option<ChunkWithRoom> {
        let slot = self.slot?;
        let length = slot.length().load(Relaxed);
        (length < self.full_at).then_some(ChunkWithRoom(slot, length))
    }

    #[cold]
    #[inline(never)]
    pub fn next_chunk(
        &mut self,
        image: &Image,
        budget: &ThreadBudget,
        tick: u64,
        is_for_entry: bool,
    ) -> Option<ChunkWithRoom> {
        self.uncharged_bytes += self.length();
        if budget.storing(image, || self.chunks.next_chunk(image, Kind::MPI, SLOT_BYTES, tick)).is_none() {
            image.live.count_loss(Loss::Events, is_for_entry.into(), Errno::NOMEM.into());
        }
        let slot = self.chunks.open_slot();
        self.slot = slot.map(Slot::shared);
        self.full_at = slot.map_or(0, |slot| slot.capacity().saturating_sub(COMMIT_BYTES)) as u32;
        self.context.start_chunk(tick);
        self.chunk_with_room()
    }

    /// It is inlined, so that the events stay in registers and their kinds are known when compiling.
    #[inline(always)]
    pub fn commit<const EVENTS: usize>(
        &mut self,
        ChunkWithRoom(slot, length): ChunkWithRoom,
        call: &Call,
        events: [Event; EVENTS],
    ) {
        // SAFETY: there is that much room, and it is not committed yet.
        let mut writer = Writer::new(unsafe { &mut *slot.records().add(length as usize).cast::<[u8; COMMIT_BYTES]>() });
        // Not a loop, which would hide the kinds.
        const { assert!(EVENTS <= 2) };
        if let Some(first) = events.first() {
            self.context.encode(call, first, &mut writer);
        }
        if let Some(second) = events.get(1) {
            self.context.encode(call, second, &mut writer);
        }
        slot.length().store(length + writer.wanted() as u32, Release);
    }
}
