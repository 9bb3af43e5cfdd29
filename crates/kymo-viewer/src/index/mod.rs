//! One file from which any part of the timeline can be drawn in a time that depends on the screen alone.
//!
//! ```text
//! pages of the trees, whole-run answers and means | contents, in JSON | where they start, u64 | their CRC-32, u32
//! ```
//!
//! It is a cache: one that is damaged, or of another recording or another kymo, is made again.

mod labels;
mod shares;
mod sink;
mod tree;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use kymo_analysis::Rank;
use kymo_analysis::mapped_file::{self, Mmap};
use serde::{Deserialize, Serialize};

pub use labels::{Class, Label, LabelText, Labels};
pub use shares::Shares;
pub use sink::{SharedFile, Sink};
pub use tree::{
    Entry, Piece, Summary, Time, TreeOffset, TreeWriter, Window, number_to_ordered_bits, ordered_bits_to_number,
};

use crate::question::Analysed;

/// The most levels of calls, and of stack frames, that the index keeps.
pub const MOST_DEPTH: usize = 48;
const TRAILER_BYTES: usize = 12;

pub struct Index {
    file: Mmap,
    pub contents: Contents,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Contents {
    pub fingerprint: u64,
    pub end: Time,
    pub command: Option<String>,
    pub gaps: Vec<String>,
    /// The perf events that were sampled.
    pub events: Vec<String>,
    /// The names of the tables that have rows.
    pub tables: Vec<String>,
    pub processes: Vec<Process>,
    /// By process.
    pub tracks: Vec<Track>,
    pub labels: Vec<LabelText>,
    /// Each one's name and unit.
    pub counters: Vec<(String, String)>,
    answers: BTreeMap<String, Range<usize>>,
    /// The bytes of the timeline's means.
    means: Range<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Process {
    /// `None` unless the experiment has several jobs.
    pub job: Option<u32>,
    pub rank: Option<Rank>,
    pub pid: u32,
    pub name: String,
    pub host: String,
    pub marks: TreeOffset,
    /// Each counter's index in [`Contents::counters`], and its tree. A value lasts until the next.
    pub counters: Vec<(usize, TreeOffset)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Track {
    pub process: usize,
    pub name: String,
    /// The one thing that it was doing at each time.
    pub activity: TreeOffset,
    /// Waits lie inside the MPI calls of `activity`. A value is the late track's index plus one, or 0 for none.
    pub waits: TreeOffset,
    pub critical_path: TreeOffset,
    /// From send to receipt. A label is the sending track, and a value the bytes.
    pub receives: TreeOffset,
    /// Measured spans, by depth. A value is the bytes.
    pub calls: Vec<TreeOffset>,
    /// Sampled stacks, by depth.
    pub stacks: Vec<TreeOffset>,
    /// Whether the calls or the stacks go deeper than [`MOST_DEPTH`].
    pub is_cut: bool,
    /// A thread other than the first with no spans and hardly a sample, such as MPI libraries start.
    pub is_idle: bool,
}

impl Contents {
    /// The checksum catches damage, but not a crafted file.
    fn is_sound(&self) -> bool {
        let mut counters = self.processes.iter().flat_map(|process| &process.counters);
        self.end > 0
            && self.tracks.is_sorted_by_key(|track| track.process)
            && self.tracks.iter().all(|track| track.process < self.processes.len())
            && self.tracks.iter().all(|track| track.calls.len().max(track.stacks.len()) <= MOST_DEPTH)
            && counters.all(|&(counter, _)| counter < self.counters.len())
    }

    pub fn add_answer(&mut self, sink: &mut Sink, topic: &Analysed, answer: &[u8]) {
        let start = sink.append(answer) as usize;
        self.answers.insert(answer_key(topic), start..start + answer.len());
    }
}

impl Index {
    /// Completes a file whose trees end at `length`. `draw_means` gets to read them.
    pub fn finish(file: &File, length: u64, contents: Contents, draw_means: fn(&Self) -> Vec<u8>) -> io::Result<()> {
        file.set_len(length)?;
        let mut index = Self { file: mapped_file::map(file)?, contents };
        let mut bytes = draw_means(&index);
        let start = length + bytes.len() as u64;
        index.contents.means = length as usize..start as usize;
        let contents = serde_json::to_vec(&index.contents)?;
        let checksum = crc32fast::hash(&contents);
        bytes.extend(contents.into_iter().chain(start.to_le_bytes()).chain(checksum.to_le_bytes()));
        file.write_all_at(&bytes, length)
    }

    pub fn read(file: &File) -> io::Result<Self> {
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
    pub fn walk(&self, tree: TreeOffset, window: Window, visit: &mut impl FnMut(Piece) -> bool) {
        tree::walk(&self.file, tree, window, visit);
    }

    /// About how many of a tree's entries overlap the range.
    pub fn count(&self, tree: TreeOffset, (from, to): (Time, Time)) -> u64 {
        let mut count = 0_u64;
        self.walk(tree, Window { from, to, resolution: (to - from) / 4 }, &mut |piece| {
            count = count.saturating_add(if let Piece::Many(node) = piece { node.count } else { 1 });
            true
        });
        count
    }

    pub fn means(&self) -> &[u8] {
        self.file.get(self.contents.means.clone()).unwrap_or_default()
    }

    pub fn label(&self, label: Label) -> Option<&LabelText> {
        self.contents.labels.get(label.index())
    }

    /// The answer for the whole run, if it is stored.
    pub fn answer(&self, topic: &Analysed) -> Option<&[u8]> {
        self.file.get(self.contents.answers.get(&answer_key(topic))?.clone())
    }
}

fn answer_key(topic: &Analysed) -> String {
    format!("{topic:?}")
}
