//! Finding the whole chunks of a stream, past any damage.

use std::io;
use std::ops::Range;

use zerocopy::FromBytes;

use super::section::Section;
use crate::chunk::{HEADER_BYTES, Header, Kind, MAGIC, MAX_LENGTH};
use crate::fact::{self, Fact};
use crate::{codec, version_1};

/// Streams of tiny chunks take few reads, and the bytes are still in the processor's cache when they are checked.
const LEAST_WINDOW_BYTES: usize = 512 << 10;
/// False headers can each claim the same megabyte, whose checksum would be computed again and again. So failed checks may
/// cover only this many bytes for each byte that the scan has passed.
const FAILED_CHECK_BYTES_A_BYTE: u64 = 16;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Scan {
    /// Bytes that were skipped between whole chunks.
    pub damaged_bytes: u64,
    /// Bytes at the end that begin a chunk and stop short, as an append in progress does.
    pub unfinished_bytes: u64,
    /// Whether a header claims more than a chunk may hold.
    pub has_long_chunk: bool,
    /// The records of the chunk of kind `CONTENTS` at which the scan stopped, if it did.
    pub contents: Option<Vec<u8>>,
}

pub const WHOLE: Range<u64> = 0..u64::MAX;

/// Calls `visit` with each readable fact in `part`. Returns where the last whole chunk there ends.
pub fn facts(file: &Section, part: Range<u64>, mut visit: impl FnMut(Fact)) -> io::Result<u64> {
    let mut end = part.start;
    chunks(file, part, |header, offset, stored| {
        end = offset + stored.len() as u64;
        if header.kind == Kind::FACTS
            && let Ok(records) = codec::records(header, stored)
        {
            _ = fact::decode(&records, &mut visit);
        }
    })?;
    Ok(end)
}

/// Calls `visit` with each chunk that lies wholly in `part` and whose checksum holds: its header, and the offset of its
/// stored bytes and those.
pub fn chunks(file: &Section, part: Range<u64>, mut visit: impl FnMut(&Header, u64, &[u8])) -> io::Result<Scan> {
    let size = file.size()?.min(part.end);
    let start = part.start.min(size);
    let (mut window, mut window_start) = (Vec::new(), start);
    let (mut position, mut good_end, mut damaged_bytes, mut tail_is_unfinished) = (start, start, 0, false);
    let (mut failed_check_bytes, mut has_long_chunk) = (0, false);
    while position < size {
        let rest = &window[(position - window_start) as usize..];
        let parsed = Header::read_from_prefix(rest).ok();
        has_long_chunk |= parsed.is_some_and(|(header, _)| header.magic == MAGIC && header.length > MAX_LENGTH);
        let parsed = parsed.filter(|(header, _)| header.is_plausible());
        let needed = HEADER_BYTES + parsed.map_or(0, |(header, _)| header.length as usize);
        if rest.len() < needed && position + (rest.len() as u64) < size {
            // Twice the need, so that a run of false headers does not read the same bytes for each.
            window.resize(LEAST_WINDOW_BYTES.max(2 * needed).min((size - position) as usize), 0);
            file.read_exact_at(&mut window, position)?;
            window_start = position;
            continue;
        }
        let allowance = (position - start + u64::from(MAX_LENGTH)) * FAILED_CHECK_BYTES_A_BYTE;
        let may_check = |records: &[u8]| failed_check_bytes + records.len() as u64 <= allowance;
        match parsed.map(|(header, after)| (header, after.get(..header.length as usize))) {
            Some((header, Some(records))) if may_check(records) && header.matches(records) => {
                damaged_bytes += position - good_end;
                if header.kind == Kind::CONTENTS {
                    return Ok(Scan {
                        damaged_bytes,
                        unfinished_bytes: 0,
                        has_long_chunk,
                        contents: Some(records.into()),
                    });
                }
                visit(&version_1::header(header), position + HEADER_BYTES as u64, records);
                position += (HEADER_BYTES + records.len()) as u64;
                good_end = position;
            }
            found => {
                let checked = found.and_then(|(_, records)| records).filter(|records| may_check(records));
                failed_check_bytes += checked.map_or(0, |records| records.len() as u64);
                if position == good_end {
                    let cut_header = rest.len() < HEADER_BYTES && rest.iter().zip(MAGIC).all(|(&a, b)| a == b);
                    tail_is_unfinished = cut_header || matches!(found, Some((_, None)));
                }
                let next = memchr::memmem::find(&rest[1..], &MAGIC).unwrap_or(rest.len().saturating_sub(MAGIC.len()));
                position += 1 + next as u64;
            }
        }
    }
    let tail = size - good_end;
    let unfinished_bytes = if tail_is_unfinished { tail } else { 0 };
    Ok(Scan {
        damaged_bytes: damaged_bytes + tail - unfinished_bytes,
        unfinished_bytes,
        has_long_chunk,
        contents: None,
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use zerocopy::IntoBytes;

    use super::*;

    fn stream(lengths: &[usize]) -> Vec<u8> {
        let chunk = |(sequence, &length)| Header::new(Kind::SAMPLES, 0, sequence, 0).to_chunk(&vec![7; length], 0);
        (0..).zip(lengths).flat_map(chunk).collect()
    }

    fn scanned(bytes: &[u8]) -> (Vec<u32>, u64, u64) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        let mut sequences = Vec::new();
        let found = chunks(&file.into(), WHOLE, |header, _, _| sequences.push(header.sequence)).unwrap();
        (sequences, found.damaged_bytes, found.unfinished_bytes)
    }

    #[test]
    fn any_changed_byte_loses_only_its_own_chunk() {
        for index in 50..100 {
            let mut bytes = stream(&[10, 10, 10]);
            bytes[index] ^= 0x10;
            assert_eq!(scanned(&bytes), (vec![0, 2], 50, 0), "byte {index}");
        }
    }

    #[test]
    fn a_cut_anywhere_leaves_the_chunks_before_it() {
        for length in 50..100 {
            assert_eq!(scanned(&stream(&[10, 10])[..length]), (vec![0], 0, length as u64 - 50));
        }
    }

    /// Checking each of them would take a terabyte of checksums.
    #[test]
    fn a_million_false_headers_are_crossed() {
        let false_header = Header { length: MAX_LENGTH, ..Header::new(Kind::SAMPLES, 0, 0, 0) };
        let bytes = [false_header.as_bytes().repeat(1 << 20), stream(&[MAX_LENGTH as usize, 1])].concat();
        assert_eq!(scanned(&bytes).0.last(), Some(&1));
    }

    #[test]
    fn chunks_and_damage_longer_than_the_window_are_crossed() {
        let longest = MAX_LENGTH as usize;
        let bytes = [stream(&[longest, 5, longest, longest]), vec![0; 5 * longest], stream(&[1])].concat();
        assert_eq!(scanned(&bytes), (vec![0, 1, 2, 3, 0], 5 * longest as u64, 0));
    }
}
