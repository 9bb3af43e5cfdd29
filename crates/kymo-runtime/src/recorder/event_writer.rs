//! Writes one thread's events of one kind, each with the ticks since the one before. Most sources need no more than
//! this.

use kymo_format::chunk::Kind;
use kymo_format::wire::Writer;
use rustix::io::Errno;
use zerocopy::FromZeros;

use super::Image;
use super::budget::RecordBudget;
use super::chunk_writer::ChunkWriter;
use super::live_file::Loss;

const SLOT_BYTES: usize = 16 << 10;

#[derive(FromZeros)]
pub struct EventWriter {
    chunks: ChunkWriter,
    last_tick: u64,
    /// Every event is charged to it. The source asks it first, and counts the events that it cannot afford.
    pub budget: RecordBudget,
}

impl EventWriter {
    pub fn start(&mut self, image: &Image, thread: u32) {
        self.chunks.start(thread);
        (self.last_tick, self.budget) = (0, RecordBudget::new(image));
    }

    pub fn end(&mut self, image: &Image) {
        self.chunks.close(image);
    }

    /// Writes one event, or counts it as lost. `encode` gets the ticks since the previous event, or since the chunk's
    /// start. It runs a second time if the chunk turns out to be full.
    #[inline(always)]
    pub fn write(&mut self, image: &Image, kind: Kind, tick: u64, encode: impl Fn(u64, &mut Writer)) {
        // The clock may differ between cores, and time must not run backwards.
        let tick = tick.max(self.last_tick);
        let delta = tick - core::mem::replace(&mut self.last_tick, tick);
        self.budget.charge(tick);
        if self.chunks.write_record(|writer| encode(delta, writer)).is_none() {
            self.write_in_next_chunk(image, kind, tick, encode);
        }
    }

    #[cold]
    fn write_in_next_chunk(&mut self, image: &Image, kind: Kind, tick: u64, encode: impl Fn(u64, &mut Writer)) {
        let opened = self.chunks.next_chunk(image, kind, SLOT_BYTES, tick);
        if opened.and_then(|()| self.chunks.write_record(|writer| encode(0, writer))).is_none() {
            image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into());
        }
        self.budget.is_over_max_size = image.is_over_max_size();
    }
}
