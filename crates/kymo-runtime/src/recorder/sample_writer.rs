//! Writes one stream of samples. Safe in a signal handler.

use core::sync::atomic::Ordering::Relaxed;

use kymo_format::chunk::{Kind, MetricId};
use kymo_format::sample::{self, Sample};
use rustix::io::Errno;

use super::Image;
use super::chunk_writer::ChunkWriter;
use super::live_file::Loss;
use super::stream::LossCause;

/// Some two thousand samples. A larger slot would define each stack less often, and cost every thread more memory.
const SLOT_BYTES: usize = 16 << 10;
/// Once chunks are thinned, each should span much of the run: its few samples then share their stacks.
const PACED_SLOT_BYTES: usize = 64 << 10;
const _: () = assert!(SLOT_BYTES >= kymo_format::live::SLOT_HEADER_BYTES + sample::MAX_BYTES);

#[derive(zerocopy::FromZeros)]
pub struct SampleWriter {
    chunks: ChunkWriter,
    /// Whether it is among the streams that share the room for samples. Blocked time has room of its own.
    shares_room: bool,
    /// The cause with which the disk refused the full chunk, or 0; and when to offer it again.
    refusal: u64,
    retry_tick: u64,
    encoder: sample::Context,
}

impl SampleWriter {
    pub fn start(&mut self, thread: u32, metric: MetricId) {
        self.chunks.start_samples(thread, metric);
        (self.shares_room, self.refusal, self.retry_tick) = (metric != MetricId::BLOCKED, 0, 0);
    }

    /// Stores the sample, or counts it as lost.
    pub fn add(&mut self, image: &Image, sample: &Sample) {
        if let Err(cause) = self.store(image, sample) {
            image.live.count_loss(Loss::Samples, 1, cause);
        }
    }

    fn store(&mut self, image: &Image, sample: &Sample) -> Result<(), LossCause> {
        let Self { chunks, encoder, .. } = self;
        if self.refusal == 0 && chunks.write(|room| encoder.encode(sample, room)).is_some() {
            return Ok(());
        } else if sample.tick < self.retry_tick {
            return Err(LossCause(self.refusal));
        }
        let is_first = chunks.open_slot().is_none();
        // A full chunk may hold minutes of the run. While the disk refuses it, it stays in its slot and new samples are lost.
        if let Err(cause) = chunks.close_unless_refused(image) {
            (self.refusal, self.retry_tick) = (cause.0, sample.tick + image.clock.frequency_so_far());
            return Err(cause);
        }
        self.refusal = 0;
        if is_first && self.shares_room {
            image.room.sampled_threads.fetch_add(1, Relaxed);
        }
        let is_paced = !is_first && image.room.unpaced_bytes_left() < SLOT_BYTES as u64;
        let slot_bytes = if is_paced { PACED_SLOT_BYTES } else { SLOT_BYTES };
        chunks.next_chunk(image, Kind::SAMPLES, slot_bytes, sample.tick).ok_or(Errno::NOMEM)?;
        encoder.start_chunk(sample.tick);
        chunks.write(|room| encoder.encode(sample, room)).map(drop).ok_or(Errno::NOMEM.into())
    }

    pub fn close(&mut self, image: &Image) {
        let was_counted = self.shares_room && self.chunks.open_slot().is_some();
        self.chunks.close(image);
        if was_counted {
            image.room.sampled_threads.fetch_sub(1, Relaxed);
        }
    }
}
