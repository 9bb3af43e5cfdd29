//! Builds and reads the index of a finished stream, whose layout is in [`crate::finish`].

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::scan::{self, Scan, WHOLE};
use super::section::Section;
use crate::chunk::{Codec, HEADER_BYTES, Header, Kind, MAX_LENGTH};
use crate::{codec, fact};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Entry {
    pub header: Header,
    /// Of the chunk's stored bytes, in the stream.
    pub offset: u64,
}

#[derive(Default)]
pub struct Index {
    /// The records of each chunk of facts.
    pub facts: Vec<Vec<u8>>,
    pub entries: Vec<Entry>,
}

/// Checks every chunk. `None` if anything is wrong with one: with no index, each reader finds that for itself.
pub fn build(stream: &Section) -> Option<Vec<u8>> {
    let (mut facts, mut entries, mut is_sound) = (Vec::<Vec<u8>>::new(), Vec::new(), true);
    let scan = scan::chunks(stream, WHOLE, |&header, offset, records| {
        is_sound &= header.codec == Codec::PLAIN;
        if header.kind != Kind::FACTS {
            return entries.push(Entry { header, offset });
        }
        is_sound &= fact::decode(records, |_| {}).is_ok();
        match facts.last_mut().filter(|last| last.len() + records.len() <= MAX_LENGTH as usize) {
            Some(last) => last.extend(records),
            None => facts.push(records.into()),
        }
    });
    if !is_sound || scan.ok()? != Scan::default() {
        return None;
    }
    let entries =
        entries.chunks(MAX_LENGTH as usize / size_of::<Entry>()).map(|it| (Kind::INDEXED_CHUNKS, it.as_bytes()));
    let parts = Vec::from_iter(facts.iter().map(|records| (Kind::INDEXED_FACTS, &records[..])).chain(entries));
    let to_chunk = |(sequence, &(kind, records))| {
        codec::to_deflated_chunk(Header::new(kind, parts.len() as u32, sequence, 0), records)
    };
    Some((0..).zip(&parts).flat_map(to_chunk).collect())
}

/// `None` unless it is whole, and could be that of a stream of this size.
pub fn read(file: &Section, stream_size: u64) -> Option<Index> {
    let (mut index, mut read, mut expected, mut end) = (Index::default(), 0, None, 0);
    let mut add = |header: &Header, stored: &[u8]| {
        let records = codec::records(header, stored).ok().filter(|_| header.sequence == read)?;
        (read, expected) = (read + 1, Some(header.thread));
        if header.kind == Kind::INDEXED_FACTS {
            fact::decode(&records, |_| {}).ok()?;
            index.facts.push(records.into_owned());
            return Some(());
        }
        for bytes in records.chunks(size_of::<Entry>()) {
            // No overlap, or a small file could claim to hold any number of long chunks.
            let follows = |entry: &Entry| entry.header.is_plausible() && entry.offset >= end + HEADER_BYTES as u64;
            let entry = Entry::read_from_bytes(bytes).ok().filter(follows)?;
            end = entry.offset.checked_add(entry.header.length.into()).filter(|&end| end <= stream_size)?;
            index.entries.push(entry);
        }
        Some(())
    };
    let mut is_sound = true;
    scan::chunks(file, WHOLE, |header, _, stored| is_sound = is_sound && add(header, stored).is_some()).ok()?;
    (is_sound && expected == Some(read)).then_some(index)
}
