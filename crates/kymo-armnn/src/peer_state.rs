//! What the server keeps about one process, across its connections: ids, totals, losses and capture settings.

use std::collections::HashMap;
use std::path::PathBuf;

use kymo_format::armnn;
use kymo_format::capture::Capture;
use kymo_format::live::Losses;

use crate::protocol::directory::MAX_COUNTERS;

/// What the process wants captured, as far as its stream has been read. It outlasts a connection, so that no stream is
/// read twice.
#[derive(Clone, Default)]
pub struct CaptureSettings {
    pub stream: PathBuf,
    pub read_up_to: u64,
    /// `None` while the launch's settings stand.
    pub capture: Option<Capture>,
}

/// A process has one connection for each Arm NN runtime. They write to one file, and so must share ids and totals.
#[derive(Default)]
pub struct PeerState {
    connections: u32,
    ids: u32,
    counter_ids: HashMap<Vec<u8>, u32>,
    totals: HashMap<u32, i64>,
    pub bytes: u64,
    pub losses: Losses,
    pub settings: CaptureSettings,
}

impl PeerState {
    /// Each connection's chunks are stored as if from a thread of their own.
    pub fn new_thread_number(&mut self) -> u32 {
        self.connections = self.connections.wrapping_add(1);
        armnn::FIRST_ID.wrapping_add(self.connections)
    }

    pub fn new_id(&mut self) -> u32 {
        self.ids = self.ids.saturating_add(1);
        armnn::FIRST_ID.saturating_add(self.ids)
    }

    pub fn counter_id(&mut self, name: &[u8]) -> Option<u32> {
        if !self.counter_ids.contains_key(name) && self.counter_ids.len() < MAX_COUNTERS {
            let id = self.new_id();
            self.counter_ids.insert(name.into(), id);
        }
        self.counter_ids.get(name).copied()
    }

    /// Returns the running total.
    pub fn add(&mut self, counter: u32, delta: u32) -> i64 {
        let total = self.totals.entry(counter).or_default();
        *total = total.saturating_add(delta.into());
        *total
    }

    pub fn count_loss(&mut self, events: u64, cause: u64) {
        self.losses.events += events;
        self.losses.facts += u64::from(events == 0);
        self.losses.cause = cause;
    }
}
