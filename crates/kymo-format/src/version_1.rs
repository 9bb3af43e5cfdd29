//! Reads what version 1 of the format wrote, by turning it into the current version's records.
//!
//! That version had the same files and chunk headers, but no rank files. It differed in these:
//!
//! | What | Version 1 |
//! |---|---|
//! | Chunks of facts and of samples | They are of the kinds 1 and 2, by which they are recognised. |
//! | Samples | Each stack is coded against the previous one, and all measure user CPU time. |
//! | An `Asleep` fact's stack | 64-bit frames, root first |
//! | An OpenMP region's stack | 64-bit frames in the name's `text`, leaf first |
//! | The callers of a heap or device site | `MODULE+ADDRESS` in hexadecimal in the name's `text`, leaf first |
//! | An MPI site's class | It is not stored, and follows from the function's name. |
//! | The settings | A CRC-32 and then the struct. CUPTI needed no option. |

use zerocopy::IntoBytes;

use crate::chunk::{Codec, Header, Kind};
use crate::fact::{Asleep, Fact, Name};
use crate::field::Field;
use crate::limits::{self, Refusal};
use crate::mpi::Class;
use crate::sample::{COST_TICKS, Records, Sample};
use crate::settings::{Flag, Settings};
use crate::stack::{Frame, Stack};
use crate::wire::{self, Malformed, Reader};

const FACTS: Kind = Kind(1);
const SAMPLES: Kind = Kind(2);
const NAME_TAG: u8 = 11;
const ASLEEP_TAG: u8 = 70;
/// The places in the table of guesses.
const GUESSES: usize = 512;
/// A number that never ends. It takes the place of malformed records, so that their decoder reports them.
const MALFORMED: u8 = 0x80;

pub(crate) fn settings(file: &[u8]) -> Option<Settings> {
    let (checksum, body) =
        file.split_first_chunk().filter(|(_, body)| body.len() == core::mem::offset_of!(Settings, events))?;
    let mut settings = Settings::default();
    settings.as_mut_bytes()[..body.len()].copy_from_slice(body);
    settings.set(Flag::CUDA, true);
    (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then_some(settings)
}

/// Any other header stays as it is. The checksum does not hold for the result.
pub(crate) fn header(stored: Header) -> Header {
    match stored.kind {
        FACTS => Header { kind: Kind::FACTS, codec: Codec::VERSION_1, ..stored },
        SAMPLES => Header { kind: Kind::SAMPLES, codec: Codec::VERSION_1, ..stored },
        _ => stored,
    }
}

/// `header` is the converted one.
pub(crate) fn records(header: &Header, stored: &[u8]) -> Vec<u8> {
    let (mut records, converted) = if header.kind == Kind::FACTS {
        let mut records = Vec::new();
        let converted = convert_facts(stored, &mut records);
        (records, converted)
    } else {
        let mut records = Records::new(header.first_tick);
        let converted = decode_samples(header.first_tick, stored, |sample| records.push(sample));
        (records.bytes, converted)
    };
    if converted.is_err() {
        records.push(MALFORMED);
    }
    records
}

fn convert_facts(stored: &[u8], records: &mut Vec<u8>) -> Result<(), Refusal> {
    let mut reader = Reader::new(stored);
    while let fact @ [_, ..] = reader.rest() {
        let (tag, mut body) = (reader.byte()?, Reader::new(reader.bytes()?));
        match tag {
            NAME_TAG => records.extend(convert_name(&mut body)?),
            ASLEEP_TAG => records.extend(convert_asleep(&mut body)?),
            _ => records.extend(&fact[..fact.len() - reader.rest().len()]),
        }
    }
    Ok(())
}

fn convert_name(body: &mut Reader) -> Result<Vec<u8>, Malformed> {
    let (id, kind, frame) = (Field::read(body)?, Field::read(body)?, Field::read(body)?);
    let (text, file, line) = (body.bytes()?, body.bytes()?, Field::read(body)?);
    let (mut name, mut stack) = (Name { id, kind, frame, text, file, line, ..Name::default() }, Vec::new());
    let words = str::from_utf8(text).unwrap_or_default();
    match kind {
        Name::MPI_SITE => name.class = Class::of_function(words).number(),
        Name::OPENMP_REGION | Name::OPENMP_NESTED_REGION => (stack, name.text) = (binary_frames(text), &[]),
        Name::HEAP_SITE | Name::DEVICE_CALL_SITE => (stack, name.text) = (hexadecimal_frames(words), &[]),
        _ => {}
    }
    stack.reverse();
    Ok(wire::to_vec(|writer| Fact::from(Name { stack: Stack::new(&stack), ..name }).write(writer)))
}

fn convert_asleep(body: &mut Reader) -> Result<Vec<u8>, Malformed> {
    let (tick, thread, cpu_ns) = (body.number()?, Field::read(body)?, body.number()?);
    let (reached_root, stack) = (Field::read(body)?, binary_frames(body.bytes()?));
    let fact = Fact::from(Asleep { tick, thread, cpu_ns, reached_root, stack: Stack::new(&stack) });
    Ok(wire::to_vec(|writer| fact.write(writer)))
}

fn binary_frames(bytes: &[u8]) -> Vec<Frame> {
    bytes.as_chunks::<8>().0.iter().map(|&bytes| zerocopy::transmute!(bytes)).collect()
}

fn hexadecimal_frames(text: &str) -> Vec<Frame> {
    let frame = |word: &str| {
        let (module, address) = word.split_once('+')?;
        Some(Frame::new(u16::from_str_radix(module, 16).ok()?, u64::from_str_radix(address, 16).ok()?))
    };
    text.split(' ').map_while(frame).collect()
}

/// A sample is `periods << 2`, plus 2 if the period follows and 1 if the stack is incomplete. Then come its time and
/// cost, how many frames it keeps of the previous stack, how many it adds, and those. Guesses are updated after it.
fn decode_samples(mut tick: u64, stored: &[u8], mut visit: impl FnMut(&Sample)) -> Result<(), Refusal> {
    let place = |caller: Frame| (crate::scatter(zerocopy::transmute!(caller)) >> 32) as usize % GUESSES;
    let (mut reader, mut period, mut guesses) = (Reader::new(stored), 0, [Frame::default(); GUESSES]);
    let mut stack: Vec<Frame> = Vec::new();
    while !reader.is_empty() {
        let head = reader.number()?;
        if head & 2 != 0 {
            period = reader.number()?;
        }
        tick = tick.wrapping_add(reader.number()?);
        let (previous_cost_ticks, kept) = (reader.number()?.saturating_mul(COST_TICKS), reader.number()? as usize);
        let mut caller = stack.get(..kept).ok_or(Malformed)?.last().copied().unwrap_or_default();
        let depth = limits::STACK_FRAMES.check(reader.number()?.saturating_add(kept as u64))?;
        stack.truncate(kept);
        while stack.len() < depth {
            let last = stack.last().copied().unwrap_or_default();
            let guess = Some(guesses[place(last)]).filter(|&guess| guess != Frame::default());
            stack.push(Frame::read_near(guess.unwrap_or(last), &mut reader)?);
        }
        for &frame in &stack[kept..] {
            guesses[place(std::mem::replace(&mut caller, frame))] = frame;
        }
        let (periods, reached_root) = (head >> 2, head & 1 == 0);
        visit(&Sample { tick, periods, period, reached_root, previous_cost_ticks, stack: &stack, ..Sample::default() });
    }
    Ok(())
}
