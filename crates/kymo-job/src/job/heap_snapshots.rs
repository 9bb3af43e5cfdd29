//! What one image's heap sites held at the moments that may have been peaks.

use kymo_format::heap::{self, Change};
use serde::{Deserialize, Serialize};

/// They stay encoded, which takes a quarter of the room.
#[derive(Default, Serialize, Deserialize)]
pub struct HeapSnapshots(Vec<(u32, Box<[u8]>)>);

impl HeapSnapshots {
    pub fn add(&mut self, part: heap::HeapSnapshots) {
        self.0.push((part.sequence, part.changes.into()));
    }

    /// The changes of each run of facts from which none is missing. At the start of each, every site holds nothing.
    pub fn unbroken_runs(&self) -> impl Iterator<Item = impl Iterator<Item = Change>> {
        let runs = self.0.chunk_by(|(earlier, _), (later, _)| earlier.checked_add(1) == Some(*later));
        runs.map(|run| run.iter().flat_map(|(_, changes)| Change::all_in(changes)))
    }
}
