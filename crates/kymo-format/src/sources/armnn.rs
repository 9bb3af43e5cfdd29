//! What an image told the Arm NN server. The server appends it to `HOST.PID.TICK.armnn`, beside the image's stream,
//! and a reader takes it as part of that stream.
//!
//! The file holds facts, [`crate::counters`] and spans, in the image's ticks. Its ids start at [`FIRST_ID`], and so do
//! the `thread` numbers of its chunks, one for each connection. The server knows nothing of pauses, so a reader leaves
//! those out.
//!
//! A span is four numbers: a [`crate::fact::Name`]'s id, the kernel's thread id, the end's ticks since the previous
//! span's end (or since `first_tick`, and modulo 2⁶⁴), and the length in ticks.

use super::counters::{self, Value};
use crate::chunk::{Header, Kind};
use crate::wire::{self, Malformed, Reader};

/// Above all of the runtime's.
pub const FIRST_ID: u32 = 1 << 24;

/// One inference, or one layer's part in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub id: u32,
    pub tid: u32,
    pub begin: u64,
    pub end: u64,
}

pub fn spans_to_chunk(connection: u32, sequence: u32, spans: &[Span]) -> Vec<u8> {
    let ends = || spans.iter().map(|span| span.end);
    let first_tick = ends().next().unwrap_or(0);
    let records = wire::to_vec(|writer| {
        let mut tick = first_tick;
        for span in spans {
            let since_last = span.end.wrapping_sub(std::mem::replace(&mut tick, span.end));
            let numbers = [span.id.into(), span.tid.into(), since_last, span.end.saturating_sub(span.begin)];
            numbers.into_iter().for_each(|number| writer.number(number));
        }
    });
    Header::new(Kind::ARMNN_SPANS, connection, sequence, first_tick).to_chunk(&records, ends().max().unwrap_or(0))
}

pub fn reading_to_chunk(connection: u32, sequence: u32, tick: u64, values: &[(u32, Value)]) -> Vec<u8> {
    let records = wire::to_vec(|writer| counters::write(writer, 0, values));
    Header::new(Kind::COUNTERS, connection, sequence, tick).to_chunk(&records, tick)
}

/// Calls `visit` with each span of a chunk, up to the first malformed one.
pub fn decode(first_tick: u64, records: &[u8], mut visit: impl FnMut(Span)) -> Result<(), Malformed> {
    let (mut reader, mut end) = (Reader::new(records), first_tick);
    while !reader.is_empty() {
        let mut word = || u32::try_from(reader.number()?).map_err(|_| Malformed);
        let (id, tid) = (word()?, word()?);
        end = end.wrapping_add(reader.number()?);
        visit(Span { id, tid, begin: end.checked_sub(reader.number()?).ok_or(Malformed)?, end });
    }
    Ok(())
}
