//! Calls: one thread's entries into, and exits from, instrumented functions and regions.
//!
//! Ids are those of [`crate::fact::Name`]. `delta` is the ticks since the chunk's previous record, or since the
//! header's `first_tick`. The four packed forms are little-endian words, and make a short call three bytes.
//!
//! | Low bits | Bytes | Record | Fields, from the low bits up |
//! |---|---|---|---|
//! | `0` | 1 | exit | delta (7 bits) |
//! | `01` | 2 | enter | id (6), delta (8) |
//! | `011` | 4 | enter | id (13), delta (16) |
//! | `0111` | 3 | exit | delta (20) |
//!
//! The other forms are one byte and then numbers:
//!
//! | Byte | Record | Numbers |
//! |---|---|---|
//! | `0x0f` | enter | delta, id |
//! | `0x1f` | close | delta, how many open calls are newer than the one that ends |
//! | `0x2f` | stack | delta, how many calls are open, how many ids follow, the oldest calls' ids |
//! | `0x3f` | line | delta, id |
//! | `0x4f` | transfer | delta, [`Hook`], peer, bytes, request; peer and request as unsigned 32 bits |
//! | `0x5f` | resume | delta, id |
//!
//! Every chunk starts with a stack record, so that it decodes alone.

use crate::limits::{self, Refusal};
use crate::wire::{MAX_NUMBER_BYTES, Malformed, Reader, Writer};

/// Any record but a stack fits in this.
pub const MAX_RECORD_BYTES: usize = 1 + 5 * MAX_NUMBER_BYTES;
/// A stack record lists at most this many calls.
pub const MAX_LISTED: usize = 2048;
pub const MAX_DEPTH: usize = limits::OPEN_CALLS.most;

const ENTER: u8 = 0x0f;
const CLOSE: u8 = 0x1f;
const STACK: u8 = 0x2f;
const LINE: u8 = 0x3f;
const TRANSFER: u8 = 0x4f;
const RESUME: u8 = 0x5f;

/// The counts of a [`crate::fact::Name::SUMMED_CALLS`], in the order of its ids.
#[derive(Clone, Copy)]
pub enum Sum {
    Calls,
    Ticks,
    /// Of the calls that were not inside another of the same name.
    OutermostTicks,
}

pub const SUMS: usize = 3;

/// The message and copy hooks of the classic Flang runtime, by their names after `__fort_prof_`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Send,
    SendDone,
    Recv,
    RecvDone,
    Copy,
    CopyDone,
    Asend,
    AsendDone,
    Arecv,
    ArecvDone,
    Await,
    AwaitDone,
}

impl Hook {
    const ALL: [Self; 12] = {
        use Hook::*;
        [Send, SendDone, Recv, RecvDone, Copy, CopyDone, Asend, AsendDone, Arecv, ArecvDone, Await, AwaitDone]
    };
}

/// A hook's call, unmatched. Arguments that the hook lacks are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub hook: Hook,
    pub peer: i32,
    pub bytes: u64,
    pub request: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event<Ids> {
    Enter {
        id: u32,
    },
    /// A call goes on, because its fiber does. It does not count as a call again.
    Resume {
        id: u32,
    },
    /// A call ends, or its fiber is suspended. Usually no open call is `newer`, but regions may overlap.
    Close {
        newer: usize,
    },
    /// From here on these calls are open, and no others. They did not begin here, so they do not count as calls.
    /// Where `depth` is what it was, the unlisted ones are what they were.
    Stack {
        depth: usize,
        listed: Ids,
    },
    /// The newest open Flang function reaches a line, and stays there until its next line or its exit.
    Line {
        id: u32,
    },
    Transfer(Transfer),
}

/// The packed forms of one id's entries, worked out ahead of the hot path.
#[derive(Clone, Copy)]
pub struct EntryForms {
    /// Each is the word without its delta, and the least delta that does not fit.
    short: (u32, u32),
    long: (u32, u32),
}

impl EntryForms {
    pub fn of(id: u32) -> Self {
        Self {
            short: (id << 2 | 0b01, u32::from(id < 1 << 6) << 8),
            long: (id << 3 | 0b011, u32::from(id < 1 << 13) << 16),
        }
    }

    /// An entry as a word and its length, if it has a packed form.
    #[inline(always)]
    pub fn pack(&self, delta: u64) -> Option<(u32, usize)> {
        if delta < self.short.1.into() {
            Some(((delta as u32) << 8 | self.short.0, 2))
        } else {
            (delta < self.long.1.into()).then_some(((delta as u32) << 16 | self.long.0, 4))
        }
    }
}

/// The same for the exit of the newest call.
#[inline(always)]
pub fn pack_exit(delta: u64) -> Option<(u32, usize)> {
    if delta < 1 << 7 {
        Some(((delta as u32) << 1, 1))
    } else {
        (delta < 1 << 20).then_some(((delta as u32) << 4 | 0b0111, 3))
    }
}

impl<Ids: Iterator<Item = u32> + Clone> Event<Ids> {
    /// Writes the shortest form. Safe in a signal handler.
    pub fn write(&self, delta: u64, writer: &mut Writer) {
        let packed = match *self {
            Self::Enter { id } => EntryForms::of(id).pack(delta),
            Self::Close { newer: 0 } => pack_exit(delta),
            _ => None,
        };
        if let Some((word, length)) = packed {
            return word.to_le_bytes().into_iter().take(length).for_each(|byte| writer.byte(byte));
        }
        let mut record = |byte, numbers: &[u64]| {
            writer.byte(byte);
            writer.number(delta);
            numbers.iter().for_each(|&number| writer.number(number));
        };
        match self {
            Self::Enter { id } => record(ENTER, &[u64::from(*id)]),
            Self::Resume { id } => record(RESUME, &[u64::from(*id)]),
            Self::Close { newer } => record(CLOSE, &[*newer as u64]),
            Self::Line { id } => record(LINE, &[u64::from(*id)]),
            Self::Transfer(Transfer { hook, peer, bytes, request }) => {
                record(TRANSFER, &[*hook as u64, u64::from(*peer as u32), *bytes, u64::from(*request as u32)]);
            }
            Self::Stack { depth, listed } => {
                let listed = listed.clone().take(MAX_LISTED);
                record(STACK, &[*depth as u64, listed.clone().count() as u64]);
                listed.for_each(|id| writer.number(id.into()));
            }
        }
    }
}

/// The ids of a decoded stack record, oldest first.
#[derive(Clone)]
pub struct Listed<'a> {
    reader: Reader<'a>,
    left: usize,
}

impl ExactSizeIterator for Listed<'_> {}

impl Iterator for Listed<'_> {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        self.left = self.left.checked_sub(1)?;
        self.reader.number().ok().map(|id| id as u32)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

/// Calls `visit` with the tick and event of each record of a chunk, up to the first malformed one.
#[inline(always)]
pub fn decode<'a>(
    first_tick: u64,
    records: &'a [u8],
    mut visit: impl FnMut(u64, Event<Listed<'a>>),
) -> Result<(), Refusal> {
    let (mut tick, mut rest) = (first_tick, records);
    let mut at = |delta: u64| {
        tick = tick.wrapping_add(delta);
        tick
    };
    loop {
        rest = match *rest {
            [] => return Ok(()),
            [a, ref rest @ ..] if a & 1 == 0 => {
                visit(at(u64::from(a >> 1)), Event::Close { newer: 0 });
                rest
            }
            [a, b, ref rest @ ..] if a & 0b11 == 0b01 => {
                visit(at(u64::from(b)), Event::Enter { id: u32::from(a >> 2) });
                rest
            }
            [a, b, c, d, ref rest @ ..] if a & 0b111 == 0b011 => {
                visit(
                    at(u16::from_le_bytes([c, d]).into()),
                    Event::Enter { id: u32::from(u16::from_le_bytes([a, b]) >> 3) },
                );
                rest
            }
            [a, b, c, ref rest @ ..] if a & 0b1111 == 0b0111 => {
                visit(at(u64::from(u32::from_le_bytes([a, b, c, 0]) >> 4)), Event::Close { newer: 0 });
                rest
            }
            _ => {
                let mut reader = Reader::new(rest);
                let (delta, event) = decode_long(&mut reader)?;
                visit(at(delta), event);
                reader.rest()
            }
        };
    }
}

/// The tick and ids of a chunk's first record, if it lists every open call. Only such a chunk needs no earlier one.
pub fn whole_stack(first_tick: u64, records: &[u8]) -> Option<(u64, Listed<'_>)> {
    match decode_long(&mut Reader::new(records)) {
        Ok((delta, Event::Stack { depth, listed })) if listed.left == depth => {
            Some((first_tick.wrapping_add(delta), listed))
        }
        _ => None,
    }
}

/// How many calls, resumptions, lines and transfers a chunk holds.
pub fn count(records: &[u8]) -> u64 {
    let mut count = 0;
    let _ =
        decode(0, records, |_, event| count += u64::from(!matches!(event, Event::Close { .. } | Event::Stack { .. })));
    count
}

fn decode_long<'a>(reader: &mut Reader<'a>) -> Result<(u64, Event<Listed<'a>>), Refusal> {
    let (byte, delta) = (reader.byte()?, reader.number()?);
    let mut at_most = |limit: usize| {
        reader.number().and_then(|number| (number <= limit as u64).then_some(number as usize).ok_or(Malformed))
    };
    let word = u32::MAX as usize;
    let event = match byte {
        ENTER => Event::Enter { id: at_most(word)? as u32 },
        RESUME => Event::Resume { id: at_most(word)? as u32 },
        CLOSE => Event::Close { newer: limits::OPEN_CALLS.check(at_most(usize::MAX)? as u64)? },
        LINE => Event::Line { id: at_most(word)? as u32 },
        TRANSFER => Event::Transfer(Transfer {
            hook: *Hook::ALL.get(at_most(word)?).ok_or(Malformed)?,
            peer: at_most(word)? as i32,
            bytes: at_most(usize::MAX)? as u64,
            request: at_most(word)? as i32,
        }),
        STACK => {
            let depth = limits::OPEN_CALLS.check(at_most(usize::MAX)? as u64)?;
            let left = at_most(depth.min(MAX_LISTED))?;
            let listed = Listed { reader: reader.clone(), left };
            (0..left).try_for_each(|_| reader.number().map(drop))?;
            Event::Stack { depth, listed }
        }
        _ => return Err(Refusal::Malformed),
    };
    Ok((delta, event))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_events_round_trip() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut buffer = vec![0; 1 << 20];
        let (mut writer, mut tick, mut written) = (Writer::new(&mut buffer), 9u64, Vec::new());
        for _ in 0..20_000 {
            let (delta, id) = (random.u64(..) >> random.u32(30..64), random.u32(..) >> random.u32(..32));
            let event = match random.u8(..7) {
                5 => Event::Resume { id },
                0 | 1 => Event::Enter { id },
                2 => Event::Close { newer: random.usize(..2) },
                3 => Event::Line { id },
                4 => Event::Stack { depth: 3, listed: vec![id, 1].into_iter() },
                _ => {
                    Event::Transfer(Transfer { hook: Hook::ALL[id as usize % 12], peer: -1, bytes: delta, request: 4 })
                }
            };
            event.write(delta, &mut writer);
            tick += delta;
            written.push(describe(tick, event));
        }
        let length = writer.finish().unwrap();
        let mut read = Vec::new();
        decode(9, &buffer[..length], |tick, event| read.push(describe(tick, event))).unwrap();
        assert_eq!(read, written);
    }

    fn describe(tick: u64, event: Event<impl Iterator<Item = u32>>) -> String {
        match event {
            Event::Enter { id } => format!("{tick} enter {id}"),
            Event::Resume { id } => format!("{tick} resume {id}"),
            Event::Close { newer } => format!("{tick} close {newer}"),
            Event::Line { id } => format!("{tick} line {id}"),
            Event::Stack { depth, listed } => format!("{tick} stack {depth} {:?}", listed.collect::<Vec<_>>()),
            Event::Transfer(transfer) => format!("{tick} {transfer:?}"),
        }
    }

    #[test]
    fn a_short_call_takes_three_bytes() {
        assert_eq!(EntryForms::of(63).pack(255).unwrap().1 + pack_exit(127).unwrap().1, 3);
    }

    #[test]
    fn cut_and_unknown_records_are_malformed() {
        for records in [&[0b01][..], &[0b011, 0, 0], &[0b0111, 0], &[ENTER, 0], &[0xff, 0, 0], &[STACK, 0, 1, 2, 1, 1]]
        {
            assert_eq!(decode(0, records, |_, _| panic!("{records:?} holds no event")), Err(Refusal::Malformed));
        }
    }
}
