//! Finishes launches as `kymo run` does, with changes that only a forger could make.

use std::fs::{self, File};
use std::path::Path;

use kymo_format::chunk::{HEADER_BYTES, Header, Kind, MAGIC};
use kymo_format::fact::ChildEnd;
use kymo_format::read::Launch;
use kymo_format::{codec, finish, layout};
use zerocopy::FromBytes;

use crate::case::{Case, IMAGES, Piece, Place};
use crate::from_files::chunks_in;
use crate::to_files::{PID, launch_of};

impl Case {
    pub(crate) fn make_rank_files(&self, run: &Path) {
        for directory in [0, IMAGES / 2].map(|image| launch_of(run, image)) {
            let pieces = |place| {
                Vec::from_iter(
                    self.pieces.iter().filter(|it| it.place == place && launch_of(run, it.owner) == directory),
                )
            };
            let [finished, of_index, of_contents] = [Place::Finished, Place::StreamIndex, Place::Contents].map(pieces);
            let is_wanted = finished.len() + of_index.len() + of_contents.len() > 0;
            let Some(mut launch) = Launch::open(&directory).ok().filter(|_| is_wanted) else { continue };
            // Of two members with one name the first is read, and the launch's own files come before the indexes.
            for files in launch.images.iter().filter(|_| !of_index.is_empty()) {
                let forged = changed_index(&files.build_index().unwrap_or_default(), &of_index);
                fs::write(files.key().with_extension(layout::INDEX_EXTENSION), forged).unwrap();
            }
            launch.end = Some(ChildEnd { pid: PID, ..ChildEnd::default() });
            if finish::to_rank_file(&launch, |_| Ok(())).unwrap() {
                change_contents(&layout::rank_file(&directory), &of_contents);
            }
        }
    }
}

fn change(records: &mut [u8], changes: &[&Piece]) {
    for piece in changes {
        let start = piece.numbers[0] as usize % records.len().max(1);
        for (old, new) in records[start..].iter_mut().zip(&piece.bytes) {
            *old = *new;
        }
    }
}

fn changed_index(index: &[u8], changes: &[&Piece]) -> Vec<u8> {
    let changed = |(header, stored): (Header, &[u8])| {
        let mut records = codec::records(&header, stored).unwrap().into_owned();
        // Facts are changed where they lie in the stream, which keeps them from naming this machine's binaries.
        if header.kind == Kind::INDEXED_CHUNKS {
            change(&mut records, changes);
        }
        codec::to_deflated_chunk(Header::new(header.kind, header.thread, header.sequence, 0), &records)
    };
    chunks_in(index).flat_map(changed).collect()
}

/// Both copies, and not the time of modification.
fn change_contents(path: &Path, changes: &[&Piece]) {
    let (mut bytes, modified) = (fs::read(path).unwrap(), path.metadata().unwrap().modified().unwrap());
    for start in 0..bytes.len() {
        if bytes[start..].starts_with(&MAGIC)
            && let Ok((header, rest)) = Header::read_from_prefix(&bytes[start..])
            && let Some(records) = rest.get(..header.length as usize).filter(|_| header.kind == Kind::CONTENTS)
        {
            let mut records = records.to_vec();
            change(&mut records, changes);
            bytes[start..][..HEADER_BYTES + records.len()].copy_from_slice(&header.to_chunk(&records, 0));
        }
    }
    fs::write(path, bytes).and_then(|()| File::options().write(true).open(path)?.set_modified(modified)).unwrap();
}
