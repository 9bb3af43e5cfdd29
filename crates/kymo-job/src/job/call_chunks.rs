//! Where one image's calls are. They are checked once, with the rest of the stream, and decoded only on demand.

use kymo_format::calls;
use kymo_format::chunk::Kind;
use kymo_format::read::{Chunk, Image};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct CallChunks {
    /// One for each thread that made calls.
    pub lanes: Vec<LaneChunks>,
    /// Chunks that a lane's numbering skips.
    pub missing: u64,
    /// Of the spans that Arm NN timed.
    pub armnn: Vec<Chunk>,
}

#[derive(Serialize, Deserialize)]
pub struct LaneChunks {
    pub thread: u32,
    pub last_tick: u64,
    /// In order, and never empty.
    pub chunks: Vec<Chunk>,
}

impl CallChunks {
    pub fn index(image: &Image) -> Self {
        let mut all = Self { armnn: image.lanes(Kind::ARMNN_SPANS).flatten().cloned().collect(), ..Self::default() };
        for lane in image.lanes(Kind::CALLS) {
            let Some(last) = lane.last() else { continue };
            all.missing += u64::from(last.header.sequence) + 1 - lane.len() as u64;
            // A chunk that is still in its slot does not tell its last tick.
            let mut last_tick = last.header.first_tick;
            let records = image.records(last).unwrap_or_default();
            // Malformed records are reported by the replay.
            let _ = calls::decode(last_tick, &records, |tick, _| last_tick = tick);
            all.lanes.push(LaneChunks { thread: last.header.thread, last_tick, chunks: lane.to_vec() });
        }
        all
    }
}
