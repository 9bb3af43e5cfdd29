//! Reads a lane's events one at a time, so that many lanes can be read side by side.

use kymo_format::mpi::{Call, Context, Event};
use kymo_format::read::{Chunk, Image};

pub struct Events<'a> {
    image: &'a Image,
    chunks: &'a [Chunk],
    records: Vec<u8>,
    position: usize,
    context: Box<Context>,
}

impl<'a> Events<'a> {
    pub fn new(image: &'a Image, chunks: &'a [Chunk]) -> Self {
        Self { image, chunks, records: Vec::new(), position: 0, context: Box::new(Context::new(0)) }
    }

    /// The call that the last event belongs to.
    #[inline]
    pub fn call(&self) -> &Call {
        self.context.call()
    }

    pub fn next(&mut self) -> Option<Event> {
        self.find_map(|_, event| Some(event))
    }

    /// Reads until `visit` gives something. Skips what is damaged: the totals report that.
    #[inline(always)]
    pub fn find_map<T>(&mut self, mut visit: impl FnMut(&Call, Event) -> Option<T>) -> Option<T> {
        loop {
            let mut rest = &self.records[self.position..];
            while let Ok(Some(found)) = self.context.decode_next(
                &mut rest,
                #[inline(always)]
                |call, event| visit(call, event),
            ) {
                if found.is_some() {
                    self.position = self.records.len() - rest.len();
                    return found;
                }
            }
            self.next_chunk()?;
        }
    }

    #[cold]
    fn next_chunk(&mut self) -> Option<()> {
        (self.records, self.position) = (Vec::new(), 0);
        let chunk = self.chunks.split_off_first()?;
        self.records = self.image.records(chunk).unwrap_or_default();
        self.context.start_chunk(chunk.header.first_tick);
        Some(())
    }
}
