//! Which of an image's threads made calls. The calls themselves are decoded only on demand.

use kymo_format::calls;
use kymo_format::chunk::Kind;
use kymo_format::read::{Image, ThreadNumber, ThreadStream};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct ThreadCalls {
    pub thread: ThreadNumber,
    pub last_tick: u64,
}

impl ThreadCalls {
    pub fn all_of(image: &Image) -> Vec<Self> {
        let of_stream = |ThreadStream { thread, chunks, .. }| {
            // A chunk that is still in its slot does not tell its last tick.
            let last = chunks.last()?;
            let mut last_tick = last.header.first_tick;
            // Malformed records are reported by the replay.
            _ = calls::decode(last_tick, &image.records(last).unwrap_or_default(), |tick, _| last_tick = tick);
            Some(Self { thread, last_tick })
        };
        image.thread_streams(Kind::CALLS).filter_map(of_stream).collect()
    }
}
