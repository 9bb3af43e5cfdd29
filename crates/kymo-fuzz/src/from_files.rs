//! From a sound experiment to its pieces.

use std::fs;
use std::path::Path;

use kymo_format::chunk::{Codec, HEADER_BYTES, Header, Kind};
use kymo_format::manifest::Manifest;
use kymo_format::read::{Experiment, Follower, ImageFiles};
use kymo_format::wire::Reader;
use kymo_format::{fact, layout, limits};
use zerocopy::{FromBytes, IntoBytes};

use crate::case::{Case, IMAGES, Piece, Place};
use crate::to_files::OLD_FACTS;

/// Of bytes that are whole chunks and nothing else: each header, with the stored bytes.
pub fn chunks_in(mut bytes: &[u8]) -> impl Iterator<Item = (Header, &[u8])> {
    std::iter::from_fn(move || {
        let (header, rest) = Header::read_from_prefix(bytes).ok()?;
        let stored;
        (stored, bytes) = rest.split_at(header.length as usize);
        Some((header, stored))
    })
}

impl Piece {
    pub(crate) fn of_chunk(place: Place, image: u8, header: &Header, stored: &[u8]) -> Self {
        let kind = u64::from(header.kind.0) | u64::from(header.metric.0) << 16 | u64::from(header.codec.0) << 24;
        let numbers = [kind, header.thread.into(), header.sequence.into(), header.first_tick, header.last_tick];
        Self { numbers, ..Self::new(place, image, stored) }
    }
}

impl Case {
    /// Of two launches at most, from the one at `first_launch`.
    pub(crate) fn of_experiment(path: &Path, first_launch: usize) -> Self {
        let (experiment, mut case) = (Experiment::open(path).unwrap(), Self::default());
        for (first, launch) in (0..IMAGES).step_by(usize::from(IMAGES / 2)).zip(&experiment.launches[first_launch..]) {
            for (image, files) in (first..).zip(&launch.images) {
                case.add_image(image, files);
            }
            let end = fact::to_chunk(&Vec::from_iter(launch.end.map(fact::Fact::from)));
            case.add_facts(Place::EndFact, first, &end[HEADER_BYTES..]);
            let settings = Piece::new(Place::Settings, first, launch.settings.unwrap().as_bytes());
            case.pieces
                .push(Piece { numbers: [0, Manifest::read(path).unwrap().kymo_format.into(), 0, 0, 0], ..settings });
            let filters = launch.read_file(layout::FILTERS, &limits::LIST_BYTES);
            case.pieces.extend(filters.map(|bytes| Piece::new(Place::Filters, first, &bytes)));
            case.pieces.extend(launch.has_rank_file.then(|| Piece::new(Place::Finished, first, &[])));
        }
        case.add_file(Place::Manifest, 0, &path.join(layout::MANIFEST));
        let directory = |name| experiment.run_directory.join(name);
        for (binary, key) in (0..).zip(case.binary_keys()) {
            case.add_file(Place::Symbols, binary, &directory(layout::SYMBOLS).join(format!("{key}.json")));
            case.add_file(Place::Excluded, binary, &directory(layout::EXCLUDED).join(key));
        }
        case
    }

    fn add_file(&mut self, place: Place, owner: u8, path: &Path) {
        self.pieces.extend(fs::read(path).map(|bytes| Piece::new(place, owner, &bytes)));
    }

    /// A stream in a directory is taken as it is stored, which keeps version 1's records as they were.
    fn add_image(&mut self, image: u8, files: &ImageFiles) {
        let mut add = |header: &Header, records: &[u8]| match (header.kind, header.last_tick) {
            (Kind::FACTS, _) => self.add_facts(Place::Fact, image, records),
            (OLD_FACTS, _) => {
                let first = self.pieces.len();
                self.add_facts(Place::Fact, image, records);
                self.pieces[first..].iter_mut().for_each(|piece| piece.numbers[1] = 1);
            }
            (_, u64::MAX) => self.add_chunk(Place::Slot, image, &Header { codec: Codec::PLAIN, ..*header }, records),
            _ => self.add_chunk(Place::Chunk, image, header, records),
        };
        for (header, stored) in chunks_in(&fs::read(files.key()).unwrap_or_default()) {
            add(&header, stored);
        }
        let rest = |header: &Header, records: &[u8]| {
            if files.is_finished() || header.last_tick == u64::MAX {
                add(header, records);
            }
        };
        Follower::new(files.clone()).read_on(rest).unwrap();
    }

    pub(crate) fn add_facts(&mut self, place: Place, image: u8, records: &[u8]) {
        let mut reader = Reader::new(records);
        while let (Ok(tag), Ok(body)) = (reader.byte(), reader.bytes()) {
            self.pieces.push(Piece { numbers: [tag.into(), 0, 0, 0, 0], ..Piece::new(place, image, body) });
        }
    }

    pub(crate) fn add_chunk(&mut self, place: Place, image: u8, header: &Header, mut records: &[u8]) {
        // A page of counts is nearly all zeros, in which a change would mean nothing.
        while let (Kind::COUNTS, Some((rest, [0, 0, 0, 0, 0, 0, 0, 0]))) = (header.kind, records.split_last_chunk()) {
            records = rest;
        }
        self.pieces.push(Piece::of_chunk(place, image, header, records));
    }
}
