//! What an image told the Arm NN server. The server appends it to `HOST.PID.TICK.armnn`, beside the image's stream,
//! and a reader takes it as part of that stream.
//!
//! The file holds facts, [`crate::counters`] and spans, in the image's ticks. Its ids start at [`FIRST_ID`], and so do
//! its lanes' numbers, one for each connection. The server knows nothing of pauses, so a reader leaves those out.
//!
//! A span is four numbers: a [`crate::fact::Name`]'s id, the kernel's thread id, the end's ticks since the previous
//! span's end (or since `first_tick`, and modulo 2⁶⁴), and the length in ticks.

use zerocopy::IntoBytes;

use crate::chunk::{Header, Kind};
use crate::counters::{self, Value};
use crate::wire::{MAX_NUMBER_BYTES, Malformed, Reader, Writer};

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

pub fn spans_to_chunk(lane: u32, sequence: u32, spans: &[Span]) -> Vec<u8> {
    let ends = || spans.iter().map(|span| span.end);
    let mut tick = ends().next().unwrap_or(0);
    let header = Header::new(Kind::ARMNN_SPANS, lane, sequence, tick);
    to_chunk(header, ends().max().unwrap_or(0), 4 * spans.len(), |writer| {
        for span in spans {
            let since_last = span.end.wrapping_sub(std::mem::replace(&mut tick, span.end));
            let numbers = [span.id.into(), span.tid.into(), since_last, span.end.saturating_sub(span.begin)];
            numbers.into_iter().for_each(|number| writer.number(number));
        }
    })
}

pub fn reading_to_chunk(lane: u32, sequence: u32, tick: u64, values: &[(u32, Value)]) -> Vec<u8> {
    let header = Header::new(Kind::COUNTERS, lane, sequence, tick);
    to_chunk(header, tick, 2 + 2 * values.len(), |writer| counters::write(writer, 0, values))
}

fn to_chunk(header: Header, last_tick: u64, numbers: usize, write: impl FnOnce(&mut Writer)) -> Vec<u8> {
    let mut records = vec![0; numbers * MAX_NUMBER_BYTES];
    let mut writer = Writer::new(&mut records);
    write(&mut writer);
    let length = writer.wanted();
    [header.sealed(&records[..length], last_tick).as_bytes(), &records[..length]].concat()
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
