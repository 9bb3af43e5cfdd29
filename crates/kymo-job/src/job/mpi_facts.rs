//! What one image's facts say of MPI.

use std::collections::BTreeMap;

use kymo_format::chunk::Kind;
use kymo_format::fact::{Exit, Fact, MpiStart, ThreadUsage};
use kymo_format::mpi::{self, Definitions};
use kymo_format::read::{Image, ThreadNumber};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct MpiFacts {
    pub start: Option<MpiStart>,
    pub finalize_tick: Option<u64>,
    /// The threads' usage at those two moments.
    pub usage_at_start: BTreeMap<ThreadNumber, ThreadUsage>,
    pub usage_at_finalize: BTreeMap<ThreadNumber, ThreadUsage>,
    pub definitions: Definitions,
    /// Whether the image started MPI, or has a record of a call.
    pub is_used: bool,
    /// Chunks that a thread stream's numbering skips.
    pub missing_chunks: u64,
    /// The latest tick of MPI's records. Calls count only where the image has no exit to go by.
    pub last_tick: u64,
}

impl MpiFacts {
    /// `threads` has the latest usage of each so far.
    pub fn add(&mut self, fact: &Fact, threads: &BTreeMap<ThreadNumber, ThreadUsage>) {
        match fact {
            Fact::MpiStart(start) => (self.start, self.usage_at_start) = (Some(*start), threads.clone()),
            Fact::MpiFinalize(finalize) => {
                (self.finalize_tick, self.usage_at_finalize) = (Some(finalize.tick), threads.clone())
            }
            _ => self.definitions.add(fact),
        }
    }

    /// After the last fact.
    pub fn complete(&mut self, image: &Image, exit: Option<Exit>) {
        self.last_tick = self.finalize_tick.or(self.start.map(|start| start.tick)).unwrap_or(0);
        self.missing_chunks = image.missing_chunks(Kind::MPI);
        self.is_used = self.start.is_some() || image.chunks(Kind::MPI).next().is_some();
        for last in image.thread_streams(Kind::MPI).filter_map(|stream| stream.chunks.last()).filter(|_| exit.is_none())
        {
            // A chunk that was still being filled does not know its own end.
            let records = image.records(last).unwrap_or_default();
            _ = mpi::decode(last.header.first_tick, &records, |call, _| {
                self.last_tick = self.last_tick.max(call.exited);
            });
        }
    }
}
