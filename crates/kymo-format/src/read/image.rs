//! One image's stream and live file, joined into facts and thread streams.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::ids::ThreadNumber;
use serde::{Deserialize, Serialize};

use super::index::{self, Entry, Index};
use super::scan::{self, WHOLE};
use super::section::Section;
use super::{ImageFiles, slots};
use crate::chunk::{self, Codec, Header, Kind, MetricId};
use crate::fact::{self, Fact};
use crate::limits::{self, Refusal};
use crate::live::Losses;
use crate::{codec, layout};

/// A chunk whose records are read on demand, so that no trace is ever whole in memory.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Chunk {
    pub header: Header,
    place: Place,
}

/// Where a chunk's stored bytes are.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Place {
    /// At this offset of the stream, where they were checked on opening.
    Stream(u64),
    /// At this offset of the stream, as the index says. They are checked when they are read.
    Indexed(u64),
    /// At this offset of the Arm NN server's file.
    Armnn(u64),
    /// In the image's `slots`.
    Slot(usize),
}

/// The chunks of one kind from one thread, in order. Samples have one for each metric.
#[derive(Clone, Copy)]
pub struct ThreadStream<'a> {
    pub thread: ThreadNumber,
    pub metric: MetricId,
    pub chunks: &'a [Chunk],
}

impl ThreadStream<'_> {
    /// How many its numbering skips.
    pub fn missing_chunks(&self) -> u64 {
        self.chunks.last().map_or(0, |last| u64::from(last.header.sequence) + 1 - self.chunks.len() as u64)
    }
}

/// Where an image's chunks are: the part of an [`Image`] that grows with its records.
#[derive(Serialize, Deserialize)]
pub struct ChunkTable {
    chunks: Vec<Chunk>,
    slots: Vec<Vec<u8>>,
}

impl ChunkTable {
    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.chunks[..]) + self.slots.iter().map(Vec::len).sum::<usize>()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Image {
    pub files: ImageFiles,
    #[serde(skip)]
    stream: Option<Section>,
    /// Sorted by thread stream and sequence, with no repeats.
    chunks: Vec<Chunk>,
    /// Copies of the chunks that were open.
    slots: Vec<Vec<u8>>,
    /// Whether those two have been taken away.
    lacks_table: bool,
    pub losses: Losses,
    /// Whether a live file was there, as it is until the image exits.
    pub had_live_file: bool,
    /// Whether the Arm NN server has a file for it.
    pub has_armnn_file: bool,
    /// Whether the stream stops inside a chunk. That is no loss if the writer was killed or is still at it.
    pub ends_inside_chunk: bool,
    /// One sentence for each file that is damaged or missing.
    pub damage: Vec<String>,
    has_failed_read: AtomicBool,
}

impl Image {
    /// Calls `visit` with the facts in the order written. Damage is noted, never an error.
    ///
    /// It checks every chunk, unless that was done when the stream was indexed and the file has not been modified since.
    pub fn open(files: &ImageFiles, mut visit: impl FnMut(Fact)) -> Self {
        let open = files.open();
        let mut image = Self {
            files: files.clone(),
            stream: None,
            chunks: Vec::new(),
            slots: Vec::new(),
            lacks_table: false,
            losses: Losses::default(),
            had_live_file: false,
            has_armnn_file: open.armnn.is_ok(),
            ends_inside_chunk: false,
            damage: Vec::new(),
            has_failed_read: AtomicBool::new(false),
        };
        // Slots first: a chunk that leaves its slot after this is in the stream when that is read.
        let live = open.live.and_then(|live| image.read_slots(&live));
        let stream = open.stream.and_then(|stream| image.read_stream(stream, open.index, &mut visit));
        let armnn = open.armnn.and_then(|armnn| image.read_armnn(&armnn, &mut visit));
        for (extension, read) in
            [(layout::LIVE_EXTENSION, live), (layout::STREAM_EXTENSION, stream), (layout::ARMNN_EXTENSION, armnn)]
        {
            if let Err(error) = read
                && (error.kind() != ErrorKind::NotFound || extension == layout::STREAM_EXTENSION)
            {
                image.damage.push(format!("{} cannot be read: {error}.", files.file(extension).display()));
            }
        }
        let identity = |chunk: &Chunk| (chunk.header.thread_stream(), chunk.header.sequence);
        let preference = |Chunk { header, place }: &Chunk| match *place {
            _ if header.codec == Codec::THINNED => (u32::MAX, 0),
            Place::Stream(offset) | Place::Indexed(offset) | Place::Armnn(offset) => (header.length, offset),
            // Counts change in place, so the slot is the newest copy. Other copies are equal, and the stream's is checked.
            Place::Slot(_) => (header.length, if header.kind == Kind::COUNTS { u64::MAX } else { 0 }),
        };
        image.chunks.sort_by_key(|chunk| (identity(chunk), std::cmp::Reverse(preference(chunk))));
        image.chunks.dedup_by_key(|chunk| identity(chunk));
        image
    }

    fn read_slots(&mut self, file: &Section) -> io::Result<()> {
        let slots = slots::read(file)?;
        (self.had_live_file, self.losses) = (!slots.is_empty_file, slots.losses);
        if slots.is_damaged {
            self.damage.push(format!("{} is damaged: the last records may be lost.", self.files.live().display()));
        }
        for (header, stored) in slots.chunks {
            self.chunks.push(Chunk { header, place: Place::Slot(self.slots.len()) });
            self.slots.push(stored);
        }
        Ok(())
    }

    fn read_stream(&mut self, file: Section, index: Option<Section>, visit: &mut impl FnMut(Fact)) -> io::Result<()> {
        self.stream = Some(file.clone());
        let Some(Index { facts, entries }) = index.and_then(|index| index::read(&index, file.size().ok()?)) else {
            self.ends_inside_chunk = self.scan(&file, &self.files.stream(), Place::Stream, visit)?;
            return Ok(());
        };
        for records in facts {
            // The index was refused unless they all decode.
            _ = self.read_facts(&records, visit);
        }
        let chunk = |Entry { header, offset }| Chunk { header, place: Place::Indexed(offset) };
        self.chunks.extend(entries.into_iter().map(chunk));
        Ok(())
    }

    fn read_armnn(&mut self, file: &Section, visit: &mut impl FnMut(Fact)) -> io::Result<()> {
        let path = self.files.file(layout::ARMNN_EXTENSION);
        if self.scan(file, &path, Place::Armnn, visit)? && !self.had_live_file {
            self.damage.push(format!("{} is cut short: its last records are lost.", path.display()));
        }
        Ok(())
    }

    fn read_facts(&mut self, records: &[u8], visit: &mut impl FnMut(Fact)) -> Result<(), Refusal> {
        fact::decode(records, |fact| match fact {
            Fact::Lost(lost) => self.losses = self.losses.max(lost.losses),
            _ => visit(fact),
        })
    }

    /// Returns whether the file stops inside a chunk.
    fn scan(
        &mut self,
        file: &Section,
        path: &Path,
        place: fn(u64) -> Place,
        visit: &mut impl FnMut(Fact),
    ) -> io::Result<bool> {
        let (mut malformed_bytes, mut passed) = (0, BTreeSet::new());
        let scan = scan::chunks(file, WHOLE, |&header, offset, stored| {
            let read = if header.kind == Kind::FACTS {
                codec::records(&header, stored).and_then(|records| self.read_facts(&records, visit))
            } else {
                codec::check(&header, stored).map(|()| self.chunks.push(Chunk { header, place: place(offset) }))
            };
            match read {
                Ok(()) => {}
                Err(Refusal::Malformed) => malformed_bytes += stored.len() as u64,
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

    /// Until it gets the table back, asking the image for chunks is a bug, and panics.
    pub fn take_table(&mut self) -> ChunkTable {
        self.lacks_table = true;
        ChunkTable { chunks: std::mem::take(&mut self.chunks), slots: std::mem::take(&mut self.slots) }
    }

    pub fn put_table(&mut self, mut table: ChunkTable) {
        table.chunks.shrink_to_fit();
        (self.chunks, self.slots, self.lacks_table) = (table.chunks, table.slots, false);
    }

    fn all_chunks(&self) -> &[Chunk] {
        assert!(!self.lacks_table, "only a process's owner reads its records");
        &self.chunks
    }

    /// By metric and thread. None is empty.
    pub fn thread_streams(&self, kind: Kind) -> impl Iterator<Item = ThreadStream<'_>> {
        let streams = self.all_chunks().chunk_by(|one, next| one.header.thread_stream() == next.header.thread_stream());
        streams.filter(move |chunks| chunks[0].header.kind == kind).map(|chunks| {
            let Header { thread, metric, .. } = chunks[0].header;
            ThreadStream { thread: ThreadNumber(thread), metric, chunks }
        })
    }

    /// Empty if the thread has no such chunks. Of samples, those of CPU time.
    pub fn thread_stream(&self, kind: Kind, thread: ThreadNumber) -> ThreadStream<'_> {
        self.thread_stream_of(kind, MetricId::CPU, thread)
    }

    pub fn thread_stream_of(&self, kind: Kind, metric: MetricId, thread: ThreadNumber) -> ThreadStream<'_> {
        let (wanted, all) = ((kind, metric, thread.0), self.all_chunks());
        let rest = &all[all.partition_point(|chunk| chunk.header.thread_stream() < wanted)..];
        ThreadStream { thread, metric, chunks: &rest[..rest.partition_point(|it| it.header.thread_stream() == wanted)] }
    }

    /// Those of all its thread streams of one kind.
    pub fn chunks(&self, kind: Kind) -> impl Iterator<Item = &Chunk> {
        self.thread_streams(kind).flat_map(|stream| stream.chunks)
    }

    /// How many the numbering of its thread streams of one kind skips.
    pub fn missing_chunks(&self, kind: Kind) -> u64 {
        self.thread_streams(kind).map(|stream| stream.missing_chunks()).sum()
    }

    /// For one chunk. [`Self::reader`] is cheaper for many.
    pub fn records(&self, chunk: &Chunk) -> io::Result<Vec<u8>> {
        let mut reader = self.reader();
        reader.records(chunk)?;
        Ok(reader.buffer)
    }

    /// For a reader of very many thread streams, which cannot hold a whole chunk of each. Appends about `most` more bytes
    /// of the chunk's records to `records`, and returns whether any are left. They may end inside a record.
    ///
    /// The checksum is known only at the chunk's end, so a failure of the storage shows after the bytes that it spoilt.
    pub fn read_more(
        &self,
        chunk: &Chunk,
        so_far: &mut PartialRead,
        most: usize,
        records: &mut Vec<u8>,
    ) -> io::Result<bool> {
        let Chunk { header, place } = *chunk;
        let (Place::Stream(offset) | Place::Indexed(offset), Codec::PLAIN) = (place, header.codec) else {
            return self.records(chunk).map(|all| records.extend(all)).map(|()| false);
        };
        let (start, length) = (records.len(), most.min((header.length - so_far.bytes) as usize));
        records.resize(start + length, 0);
        let read = self.files.open_stream().and_then(|stream| {
            stream.read_exact_at(&mut records[start..], offset + u64::from(so_far.bytes))?;
            let checksum = if so_far.bytes == 0 { header.own_checksum() } else { so_far.checksum };
            so_far.checksum = chunk::continued_checksum(checksum, &records[start..]);
            so_far.bytes += length as u32;
            let has_more = so_far.bytes < header.length;
            if has_more || so_far.checksum == header.checksum {
                Ok(has_more)
            } else {
                Err(ErrorKind::InvalidData.into())
            }
        });
        if read.is_err() {
            records.truncate(start);
            self.note_failed_read();
        }
        read
    }

    pub fn reader(&self) -> ChunkReader<'_> {
        ChunkReader { image: self, stream: self.stream.clone(), armnn: None, buffer: Vec::new() }
    }

    /// From now on no file stays open between reads, so that any number of images can be read side by side.
    pub fn close(&mut self) {
        self.stream = None;
        self.chunks.shrink_to_fit();
    }

    /// For a failure that a copy of this image has met.
    pub fn note_failed_read(&self) {
        self.has_failed_read.store(true, Relaxed);
    }

    /// A sentence, if a chunk could not be read although opening had found nothing wrong with it. Then the storage has
    /// failed, or the experiment was changed meanwhile.
    pub fn damage_since_opening(&self) -> Option<String> {
        let sentence = || format!("{} is damaged: some of its chunks cannot be read.", self.files.stream().display());
        self.has_failed_read.load(Relaxed).then(sentence)
    }
}

/// How far [`Image::read_more`] has come in one chunk. The default is its start.
#[derive(Clone, Copy, Default)]
pub struct PartialRead {
    bytes: u32,
    checksum: u32,
}

/// Reads many of an image's chunks through one descriptor and one buffer.
pub struct ChunkReader<'a> {
    image: &'a Image,
    stream: Option<Section>,
    armnn: Option<Section>,
    buffer: Vec<u8>,
}

impl ChunkReader<'_> {
    /// The image remembers a failure; see [`Image::damage_since_opening`].
    pub fn records(&mut self, chunk: &Chunk) -> io::Result<&[u8]> {
        let read = self.fill_buffer(chunk);
        if read.is_err() {
            self.image.note_failed_read();
        }
        read.map(|()| &self.buffer[..])
    }

    fn fill_buffer(&mut self, &Chunk { header, place }: &Chunk) -> io::Result<()> {
        let (files, buffer) = (&self.image.files, &mut self.buffer);
        let mut read = |file: &mut Option<Section>, open: &dyn Fn() -> io::Result<Section>, offset| {
            buffer.resize(header.length as usize, 0);
            let opened = file.take().map_or_else(open, Ok)?;
            file.insert(opened).read_exact_at(buffer, offset)
        };
        match place {
            Place::Stream(offset) | Place::Indexed(offset) => read(&mut self.stream, &|| files.open_stream(), offset)?,
            Place::Armnn(offset) => read(&mut self.armnn, &|| files.open().armnn, offset)?,
            Place::Slot(number) => buffer.clone_from(&self.image.slots[number]),
        }
        if matches!(place, Place::Indexed(_)) && !header.matches(buffer) {
            return Err(ErrorKind::InvalidData.into());
        }
        if let Cow::Owned(records) = codec::records(&header, buffer).map_err(|_| ErrorKind::InvalidData)? {
            *buffer = records;
        }
        Ok(())
    }
}
