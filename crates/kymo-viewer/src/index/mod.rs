//! One file from which any part of the timeline can be drawn in a time that depends on the screen alone.
//!
//! ```text
//! pages of the lanes' trees, and whole-run answers | contents, in JSON | where they start, u64 | their CRC-32, u32
//! ```
//!
//! It is a cache: one that is damaged, or of another recording or another kymo, is made again.

mod activity;
mod build;
mod cache;
mod labels;
mod mapped_file;
mod shares;
mod sink;
mod tree;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::Mmap;
use serde::{Deserialize, Serialize};

pub use activity::MOST_DEPTH;
pub use cache::Cache;
pub use labels::{Class, Label, LabelText};
pub use shares::Shares;
pub use tree::{Entry, Lane, Piece, Time, Window, ordered_bits_to_number};

use crate::question::Analysed;

const TRAILER_BYTES: usize = 12;

pub struct Index {
    file: Mmap,
    pub contents: Contents,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Contents {
    fingerprint: u64,
    pub end: Time,
    pub command: Option<String>,
    pub gaps: Vec<String>,
    /// Those that have rows.
    pub tables: Vec<String>,
    pub processes: Vec<Process>,
    /// By process.
    pub tracks: Vec<Track>,
    labels: Vec<LabelText>,
    /// Each one's name and unit.
    pub counters: Vec<(String, String)>,
    answers: BTreeMap<String, Range<usize>>,
}

#[derive(Serialize, Deserialize)]
pub struct Process {
    pub rank: Option<u32>,
    pub pid: u32,
    pub name: String,
    pub host: String,
    pub marks: Lane,
    /// Each with its place in [`Contents::counters`]. A value lasts until the next.
    pub counters: Vec<(usize, Lane)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Track {
    pub process: usize,
    pub name: String,
    /// The one thing that it was doing at each time.
    pub activity: Lane,
    /// They lie inside the MPI calls of `activity`. A value is the late track plus one, or 0.
    pub waits: Lane,
    pub critical_path: Lane,
    /// From send to receipt. A label is the receiving track, and a value the bytes.
    pub sends: Lane,
    /// Measured spans, by depth. A value is the bytes.
    pub calls: Vec<Lane>,
    /// Sampled stacks, by depth.
    pub stacks: Vec<Lane>,
    /// Whether either goes deeper than is kept.
    pub is_cut: bool,
    /// A later thread with no spans and hardly a sample, such as MPI libraries start.
    pub is_idle: bool,
}

impl Contents {
    /// A checksum shows damage, and not what was made up.
    fn is_sound(&self) -> bool {
        let mut counters = self.processes.iter().flat_map(|process| &process.counters);
        self.end > 0
            && self.tracks.is_sorted_by_key(|track| track.process)
            && self.tracks.iter().all(|track| track.process < self.processes.len())
            && self.tracks.iter().all(|track| track.calls.len().max(track.stacks.len()) <= MOST_DEPTH)
            && counters.all(|&(counter, _)| counter < self.counters.len())
    }
}

impl Index {
    fn read(file: &File) -> io::Result<Self> {
        let file = mapped_file::map(file)?;
        let checked = || {
            let (body, trailer) = file.split_last_chunk::<TRAILER_BYTES>()?;
            let (start, checksum) = trailer.split_first_chunk()?;
            body.get(u64::from_le_bytes(*start) as usize..).filter(|it| crc32fast::hash(it).to_le_bytes() == checksum)
        };
        let contents: Contents = serde_json::from_slice(checked().ok_or(io::ErrorKind::InvalidData)?)?;
        if contents.is_sound() { Ok(Self { file, contents }) } else { Err(io::ErrorKind::InvalidData.into()) }
    }

    /// Visits what overlaps the window, in pieces as coarse as it allows, until `visit` returns false.
    pub fn walk(&self, lane: Lane, window: Window, visit: &mut impl FnMut(Piece) -> bool) {
        tree::walk(&self.file, lane, window, visit);
    }

    pub fn label(&self, label: Label) -> Option<&LabelText> {
        self.contents.labels.get(label.index())
    }

    /// The whole run's, if it is stored.
    pub fn answer(&self, topic: &Analysed) -> Option<&[u8]> {
        self.file.get(self.contents.answers.get(&answer_key(topic))?.clone())
    }
}

fn answer_key(topic: &Analysed) -> String {
    format!("{topic:?}")
}
