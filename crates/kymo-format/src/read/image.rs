//! One image's stream and live file, joined into facts and lanes.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ImageFiles, slots, stream};
use crate::chunk::{Header, Kind};
use crate::fact::{self, Fact};
use crate::limits::{self, Refusal};
use crate::live::Losses;
use crate::{file, layout};

/// A chunk whose records are read on demand, so that no trace is ever whole in memory.
#[derive(Clone, Serialize, Deserialize)]
pub struct Chunk {
    pub header: Header,
    place: Place,
}

#[derive(Clone, Serialize, Deserialize)]
enum Place {
    Stream {
        offset: u64,
    },
    /// In the Arm NN server's file.
    Beside {
        #[serde(with = "super::path_bytes")]
        path: Arc<Path>,
        offset: u64,
    },
    Slot(Vec<u8>),
}

impl Chunk {
    /// For a chunk that outlives its [`Image`]. A stream is only appended to, so what was checked is still there.
    pub fn read<'a>(&'a self, stream: &File, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        match &self.place {
            Place::Slot(records) => Ok(records),
            Place::Stream { offset } => {
                buffer.resize(self.header.length as usize, 0);
                stream.read_exact_at(buffer, *offset).map(|()| &buffer[..])
            }
            Place::Beside { path, offset } => {
                buffer.resize(self.header.length as usize, 0);
                file::open(path)?.read_exact_at(buffer, *offset).map(|()| &buffer[..])
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Image {
    #[serde(skip)]
    stream: Option<File>,
    #[serde(with = "super::path_bytes")]
    stream_path: PathBuf,
    /// Sorted by kind, thread and sequence, with no repeats.
    chunks: Vec<Chunk>,
    pub losses: Losses,
    /// Whether a live file was there, as it is until the image exits.
    pub had_live_file: bool,
    /// Whether the stream stops inside a chunk. That is no loss if the writer was killed or is still at it.
    pub ends_inside_chunk: bool,
    /// One sentence for each file that is damaged or missing.
    pub damage: Vec<String>,
}

impl Image {
    /// Checks every chunk, and calls `visit` with the facts in the order written. Damage is noted, never an error.
    pub fn open(files: &ImageFiles, mut visit: impl FnMut(Fact)) -> Self {
        let mut image = Self {
            stream: None,
            stream_path: files.stream.clone(),
            chunks: Vec::new(),
            losses: Losses::default(),
            had_live_file: false,
            ends_inside_chunk: false,
            damage: Vec::new(),
        };
        // Slots first: a chunk that leaves its slot after this is in the stream when that is read.
        match image.read_slots(files) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                image.damage.push(format!("{} cannot be read: {error}.", files.live.display()));
            }
            _ => {}
        }
        if let Err(error) = image.read_stream(files, &mut visit) {
            image.damage.push(format!("{} cannot be read: {error}.", files.stream.display()));
        }
        let beside: Arc<Path> = files.stream.with_extension(layout::ARMNN_EXTENSION).into();
        match image.read_beside(&beside, &mut visit) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                image.damage.push(format!("{} cannot be read: {error}.", beside.display()));
            }
            _ => {}
        }
        let lane_place = |chunk: &Chunk| (chunk.header.kind, chunk.header.thread, chunk.header.sequence);
        let worth = |chunk: &Chunk| match chunk.place {
            Place::Stream { offset } | Place::Beside { offset, .. } => (chunk.header.length, offset),
            // Counts change in place, so the slot is the newest copy. Other copies are equal, and the stream's is checked.
            Place::Slot(_) => (chunk.header.length, if chunk.header.kind == Kind::COUNTS { u64::MAX } else { 0 }),
        };
        image.chunks.sort_by_key(|chunk| (lane_place(chunk), std::cmp::Reverse(worth(chunk))));
        image.chunks.dedup_by_key(|chunk| lane_place(chunk));
        image
    }

    fn read_slots(&mut self, files: &ImageFiles) -> io::Result<()> {
        let file = file::open(&files.live)?;
        let slots = slots::read(&file)?;
        self.had_live_file = file.metadata()?.len() > 0;
        self.losses = slots.losses;
        if slots.is_damaged {
            self.damage.push(format!("{} is damaged: the last records may be lost.", files.live.display()));
        }
        let open =
            |(header, records)| Chunk { header: Header { last_tick: u64::MAX, ..header }, place: Place::Slot(records) };
        self.chunks.extend(slots.chunks.into_iter().map(open));
        Ok(())
    }

    fn read_stream(&mut self, files: &ImageFiles, visit: &mut impl FnMut(Fact)) -> io::Result<()> {
        let file = file::open(&files.stream)?;
        let scanned = self.scan(&file, &files.stream, |offset| Place::Stream { offset }, visit);
        self.stream = Some(file);
        scanned.map(|ends_inside_chunk| self.ends_inside_chunk = ends_inside_chunk)
    }

    fn read_beside(&mut self, path: &Arc<Path>, visit: &mut impl FnMut(Fact)) -> io::Result<()> {
        let is_cut =
            self.scan(&file::open(path)?, path, |offset| Place::Beside { path: path.clone(), offset }, visit)?;
        if is_cut && !self.had_live_file {
            self.damage.push(format!("{} is cut short: its last records are lost.", path.display()));
        }
        Ok(())
    }

    /// Returns whether the file stops inside a chunk.
    fn scan(
        &mut self,
        file: &File,
        path: &Path,
        place: impl Fn(u64) -> Place,
        visit: &mut impl FnMut(Fact),
    ) -> io::Result<bool> {
        let (mut malformed_bytes, mut passed) = (0, BTreeSet::new());
        let scan = stream::scan(file, |header, offset, records| {
            if header.kind != Kind::FACTS {
                return self.chunks.push(Chunk { header: *header, place: place(offset) });
            }
            let decoded = fact::decode(records, |fact| match fact {
                Fact::Lost(lost) => self.losses = self.losses.max(lost.losses),
                _ => visit(fact),
            });
            match decoded {
                Ok(()) => {}
                Err(Refusal::Malformed) => malformed_bytes += records.len() as u64,
                Err(Refusal::Past(limit)) => _ = passed.insert(limit),
            }
        })?;
        passed.extend(scan.has_long_chunk.then_some(&limits::CHUNK_BYTES));
        self.damage.extend(passed.into_iter().map(|limit| limit.refusal(path)));
        let bytes = scan.damaged_bytes + malformed_bytes;
        if bytes > 0 {
            self.damage.push(format!("{} is damaged: {bytes} bytes were skipped.", path.display()));
        }
        Ok(scan.unfinished_bytes > 0)
    }

    /// The lanes of one kind, by thread, each in order.
    pub fn lanes(&self, kind: Kind) -> impl Iterator<Item = &[Chunk]> {
        let same_lane = |a: &Chunk, b: &Chunk| (a.header.kind, a.header.thread) == (b.header.kind, b.header.thread);
        self.chunks.chunk_by(same_lane).filter(move |lane| lane[0].header.kind == kind)
    }

    /// One thread's, in order. Empty if it has none.
    pub fn lane(&self, kind: Kind, thread: u32) -> &[Chunk] {
        let place = |chunk: &Chunk| (chunk.header.kind, chunk.header.thread);
        let rest = &self.chunks[self.chunks.partition_point(|chunk| place(chunk) < (kind, thread))..];
        &rest[..rest.partition_point(|chunk| place(chunk) == (kind, thread))]
    }

    pub fn records<'a>(&self, chunk: &'a Chunk) -> io::Result<Cow<'a, [u8]>> {
        match &chunk.place {
            Place::Slot(records) => Ok(Cow::Borrowed(records)),
            Place::Beside { path, offset } => {
                let mut records = vec![0; chunk.header.length as usize];
                file::open(path)?.read_exact_at(&mut records, *offset).map(|()| Cow::Owned(records))
            }
            Place::Stream { offset } => {
                let mut records = vec![0; chunk.header.length as usize];
                match &self.stream {
                    Some(file) => file.read_exact_at(&mut records, *offset)?,
                    None => file::open(&self.stream_path)?.read_exact_at(&mut records, *offset)?,
                }
                Ok(Cow::Owned(records))
            }
        }
    }

    /// From now on the file is open only during each read, so that any number of images can be read side by side.
    pub fn close(&mut self) {
        self.stream = None;
        self.chunks.shrink_to_fit();
    }
}
