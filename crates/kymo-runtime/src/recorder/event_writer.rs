//! Writes one thread's events of one kind, each with the ticks since the one before. Most sources need no more than
//! this.

use kymo_format::chunk::Kind;
use kymo_format::wire::Writer;
use rustix::io::Errno;
use zerocopy::FromZeros;

use super::Image;
use super::budget::{self, ThreadBudget};
use super::chunk_writer::ChunkWriter;
use super::live_file::Loss;
use super::meter::Meter;

const SLOT_BYTES: usize = 16 << 10;

#[derive(FromZeros)]
pub struct EventWriter {
    chunks: ChunkWriter,
    last_tick: u64,
    /// Every event is charged to it. `None` without memory.
    pub budget: Option<&'static ThreadBudget>,
    pub meter: Meter,
    uncharged_bytes: u64,
}

impl EventWriter {
    pub fn start(&mut self, image: &Image, thread: u32) {
        self.chunks.start(thread);
        (self.last_tick, self.uncharged_bytes, self.budget) = (0, 0, budget::of_thread(image, thread));
        self.meter = self.budget.map_or(Meter::new_zeroed(), Meter::new);
    }

    pub fn end(&mut self, image: &Image) {
        self.charge(image);
        self.chunks.close(image);
    }

    /// The source asks this first, and counts the events that the thread cannot afford.
    #[inline(always)]
    pub fn allows(&self, image: &Image, tick: u64) -> bool {
        self.budget.is_some_and(|budget| budget.allows(image, tick))
    }

    /// Writes one event, or counts it as lost. `encode` gets the ticks since the previous event, or since the chunk's
    /// start. It runs a second time if the chunk turns out to be full.
    #[inline(always)]
    pub fn write(&mut self, image: &Image, kind: Kind, tick: u64, encode: impl Fn(u64, &mut Writer)) {
        let started = self.meter.is_due().then(|| image.now());
        // The clock may differ between cores, and time must not run backwards.
        let tick = tick.max(self.last_tick);
        let delta = tick - core::mem::replace(&mut self.last_tick, tick);
        match self.chunks.write_record(|writer| encode(delta, writer)) {
            Some(bytes) => self.uncharged_bytes += bytes as u64,
            None => self.write_in_next_chunk(image, kind, tick, encode),
        }
        if let Some(started) = started {
            // It includes one reading of the clock, as the event does.
            self.meter.measured(image.now().saturating_sub(started));
        }
        if self.meter.add_event() {
            self.charge(image);
        }
    }

    #[inline(never)]
    fn charge(&mut self, image: &Image) {
        if let Some(budget) = self.budget {
            self.meter.charge(image, budget, core::mem::take(&mut self.uncharged_bytes));
        }
    }

    #[cold]
    fn write_in_next_chunk(&mut self, image: &Image, kind: Kind, tick: u64, encode: impl Fn(u64, &mut Writer)) {
        let open = || self.chunks.next_chunk(image, kind, SLOT_BYTES, tick);
        let opened = self.budget.and_then(|budget| budget.storing(image, open));
        match opened.and_then(|()| self.chunks.write_record(|writer| encode(0, writer))) {
            Some(bytes) => self.uncharged_bytes += bytes as u64,
            None => image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into()),
        }
    }
}
