//! Finding the whole chunks of a stream, past any damage.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use zerocopy::FromBytes;

use crate::chunk::{HEADER_BYTES, Header, MAGIC, MAX_LENGTH};

/// Holds the longest chunk, and is large enough that streams of tiny chunks take few reads.
const WINDOW_BYTES: usize = 2 * MAX_LENGTH as usize;
/// False headers can each claim the same long stretch. For each byte passed, so many more may be checked in vain.
const VAIN_CHECKS_A_BYTE: u64 = 16;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Scan {
    /// Bytes between whole chunks that are none.
    pub damaged_bytes: u64,
    /// Bytes at the end that begin a chunk and stop short, as an append in progress does.
    pub unfinished_bytes: u64,
    /// Whether a header claims more than a chunk may hold.
    pub has_long_chunk: bool,
}

/// Calls `visit` with each chunk whose checksum holds, and the offset of its records.
pub fn scan(file: &File, visit: impl FnMut(&Header, u64, &[u8])) -> io::Result<Scan> {
    scan_part(file, 0..u64::MAX, visit)
}

/// The same for the chunks that lie wholly in `part`.
pub fn scan_part(file: &File, part: Range<u64>, mut visit: impl FnMut(&Header, u64, &[u8])) -> io::Result<Scan> {
    let size = file.metadata()?.len().min(part.end);
    let start = part.start.min(size);
    let (mut window, mut window_start) = (Vec::new(), start);
    let (mut position, mut good_end, mut damaged_bytes, mut tail_is_unfinished) = (start, start, 0, false);
    let (mut checked_in_vain, mut has_long_chunk) = (0, false);
    while position < size {
        let window_end = window_start + window.len() as u64;
        if window_end < size && window_end - position < HEADER_BYTES as u64 + u64::from(MAX_LENGTH) {
            window.resize(WINDOW_BYTES.min((size - position) as usize), 0);
            file.read_exact_at(&mut window, position)?;
            window_start = position;
        }
        let rest = &window[(position - window_start) as usize..];
        let parsed = Header::read_from_prefix(rest).ok();
        has_long_chunk |= parsed.is_some_and(|(header, _)| header.magic == MAGIC && header.length > MAX_LENGTH);
        let parsed = parsed.filter(|(header, _)| header.is_plausible());
        let allowance = (position - start + u64::from(MAX_LENGTH)) * VAIN_CHECKS_A_BYTE;
        let may_check = |records: &[u8]| checked_in_vain + records.len() as u64 <= allowance;
        match parsed.map(|(header, after)| (header, after.get(..header.length as usize))) {
            Some((header, Some(records))) if may_check(records) && header.matches(records) => {
                visit(&header, position + HEADER_BYTES as u64, records);
                damaged_bytes += position - good_end;
                position += (HEADER_BYTES + records.len()) as u64;
                good_end = position;
            }
            found => {
                let checked = found.and_then(|(_, records)| records).filter(|records| may_check(records));
                checked_in_vain += checked.map_or(0, |records| records.len() as u64);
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
    Ok(match tail_is_unfinished {
        true => Scan { damaged_bytes, unfinished_bytes: tail, has_long_chunk },
        false => Scan { damaged_bytes: damaged_bytes + tail, unfinished_bytes: 0, has_long_chunk },
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use zerocopy::IntoBytes;

    use super::*;
    use crate::chunk::Kind;

    fn stream(lengths: &[usize]) -> Vec<u8> {
        let chunk = |(sequence, &length)| {
            let records = vec![7; length];
            [Header::new(Kind::SAMPLES, 0, sequence, 0).sealed(&records, 0).as_bytes(), &records].concat()
        };
        (0..).zip(lengths).flat_map(chunk).collect()
    }

    fn scanned(bytes: &[u8]) -> (Vec<u32>, u64, u64) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        let mut sequences = Vec::new();
        let found = scan(&file, |header, _, _| sequences.push(header.sequence)).unwrap();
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
