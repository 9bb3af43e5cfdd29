//! From a sound experiment to its pieces.

use std::fs;
use std::path::Path;

use kymo_format::chunk::{Header, Kind};
use kymo_format::layout;
use kymo_format::read::{Experiment, Follower, ImageFiles};
use kymo_format::wire::Reader;
use zerocopy::IntoBytes;

use crate::case::{Case, IMAGES, Piece, Place};

impl Case {
    /// Of two launches at most.
    pub(crate) fn of_experiment(path: &Path) -> Self {
        let (experiment, mut case) = (Experiment::open(path).unwrap(), Self::default());
        for (first, launch) in (0..IMAGES).step_by(usize::from(IMAGES / 2)).zip(&experiment.launches) {
            (first..).zip(&launch.images).for_each(|(image, files)| case.add_stream(Place::Fact, image, files));
            launch.end.iter().for_each(|files| case.add_stream(Place::EndFact, first, files));
            case.pieces.push(Piece::new(Place::Settings, first, launch.settings.unwrap().as_bytes()));
            case.add_file(Place::Filters, first, &launch.directory.join(layout::FILTERS));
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

    fn add_stream(&mut self, facts: Place, image: u8, files: &ImageFiles) {
        let add = |header: &Header, records: &[u8]| match (header.kind, header.last_tick) {
            (Kind::FACTS, _) => self.add_facts(facts, image, records),
            (_, u64::MAX) => self.add_chunk(Place::Slot, image, header, records),
            _ => self.add_chunk(Place::Chunk, image, header, records),
        };
        Follower::new(files.clone()).read_on(add).unwrap();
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
        let [kind, thread, sequence] = [header.kind.0, header.thread, header.sequence].map(u64::from);
        let numbers = [kind, thread, sequence, header.first_tick, header.last_tick];
        self.pieces.push(Piece { numbers, ..Piece::new(place, image, records) });
    }
}
