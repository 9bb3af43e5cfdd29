//! Reads one thread's MPI events a few at a time, so that many threads can be read side by side.

use kymo_format::chunk::Kind;
use kymo_format::mpi::{Call, Context, Event, MAX_RECORD_BYTES, UsedPlaces};
use kymo_format::read::{Chunk, Image, PartialRead, ThreadNumber};

use crate::job::Process;

/// The threads of a process that called MPI, in order.
pub fn threads(process: &Process) -> impl Iterator<Item = ThreadNumber> {
    process.recorded.image.thread_streams(Kind::MPI).map(|stream| stream.thread)
}

pub struct EventReader<'a> {
    image: &'a Image,
    /// The chunk that is being read, if more of it is in the file, and how much of it has been read.
    unfinished: Option<(&'a Chunk, PartialRead)>,
    later_chunks: &'a [Chunk],
    /// It reads so many pieces of a chunk at a time.
    piece_bytes: usize,
    pieces: usize,
    records: Vec<u8>,
    position: usize,
    context: Context<UsedPlaces>,
    /// Chunks so far that could not be read to their ends.
    pub unreadable_chunks: u64,
}

impl<'a> EventReader<'a> {
    pub fn new(process: &'a Process, thread: ThreadNumber) -> Self {
        let image = &process.recorded.image;
        Self {
            image,
            unfinished: None,
            later_chunks: image.thread_stream(Kind::MPI, thread).chunks,
            piece_bytes: usize::MAX,
            pieces: 1,
            records: Vec::new(),
            position: 0,
            context: Context::default(),
            unreadable_chunks: 0,
        }
    }

    /// From now on it holds only so many pieces of a chunk, and opens the file more often. Of a chunk whose checksum
    /// fails, it gives all but the last piece, however many it holds.
    pub fn hold_at_most(&mut self, pieces: usize, piece_bytes: usize) {
        (self.pieces, self.piece_bytes) = (pieces, piece_bytes);
    }

    /// The call that the last event belongs to.
    pub fn call(&self) -> &Call {
        self.context.call()
    }

    /// Reads for as long as `visit` returns true, skipping what is damaged. Returns false at the end of the records.
    #[inline(always)]
    pub fn read_while(&mut self, mut visit: impl FnMut(&Call, Event) -> bool) -> bool {
        loop {
            // The last bytes may be only the start of a record.
            let margin = if self.unfinished.is_some() { MAX_RECORD_BYTES } else { 0 };
            let (mut rest, mut goes_on) = (&self.records[self.position..], true);
            while goes_on && rest.len() > margin {
                let decoded = self.context.decode_next(
                    &mut rest,
                    #[inline(always)]
                    |call, event| visit(call, event),
                );
                match decoded {
                    Ok(Some(wants_more)) => goes_on = wants_more,
                    end => {
                        (rest, self.unfinished) = (&[], None);
                        self.unreadable_chunks += u64::from(end.is_err());
                    }
                }
            }
            self.position = self.records.len() - rest.len();
            if !goes_on {
                return true;
            }
            if !self.fetch() {
                return false;
            }
        }
    }

    /// Returns whether there was more.
    #[inline(never)]
    fn fetch(&mut self) -> bool {
        self.records.drain(..std::mem::take(&mut self.position));
        let next = self.unfinished.take().or_else(|| {
            let chunk = self.later_chunks.split_off_first()?;
            self.context.start_chunk(chunk.header.first_tick);
            Some((chunk, PartialRead::default()))
        });
        let Some((chunk, mut so_far)) = next else {
            self.records = Vec::new();
            return false;
        };
        let bytes = (self.pieces * self.piece_bytes).min(chunk.header.length as usize);
        self.records.reserve_exact(bytes + MAX_RECORD_BYTES - self.records.len());
        let before = so_far;
        match self.image.read_more(chunk, &mut so_far, bytes, &mut self.records) {
            Ok(has_more) => self.unfinished = has_more.then_some((chunk, so_far)),
            Err(_) if self.pieces > 1 => (self.pieces, self.unfinished) = (1, Some((chunk, before))),
            Err(_) => {
                self.records.clear();
                self.unreadable_chunks += 1;
            }
        }
        true
    }
}
