//! From pieces to files whose checksums and lengths all hold, so that a change reaches the decoders.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use kymo_format::chunk::{Header, Kind};
use kymo_format::fact::{self, Fact, Module};
use kymo_format::layout::{self, BinaryKey};
use kymo_format::live::{SLOT_ALIGNMENT, SLOT_HEADER_BYTES, SLOT_MAGIC, SlotHeader};
use zerocopy::IntoBytes;

use crate::case::{Case, IMAGES, Piece, Place, coded};

/// The index ends in where its contents start, and their checksum.
const INDEX_TRAILER_BYTES: usize = 12;

impl Piece {
    /// Of a fact or a chunk.
    fn header_and_records(&self) -> (Header, Vec<u8>) {
        let [kind, thread, sequence, first_tick, last_tick] = self.numbers;
        let (header, mut records) = match self.place {
            Place::Chunk | Place::Slot | Place::ArmnnChunk => {
                (Header::new(Kind(kind as u32), thread as u32, sequence as u32, first_tick), self.bytes.clone())
            }
            _ => {
                let records = [&[kind as u8], &coded(self.bytes.len() as u64)[..], &self.bytes].concat();
                (Header::new(Kind::FACTS, 0, 0, 0), records)
            }
        };
        if header.kind == Kind::FACTS {
            records = without_paths_outside(records);
        }
        (header.sealed(&records, last_tick), records)
    }

    fn to_chunk(&self) -> Vec<u8> {
        let (header, records) = self.header_and_records();
        [header.as_bytes(), &records].concat()
    }

    fn to_slot(&self) -> Vec<u8> {
        let (chunk, records) = self.header_and_records();
        let bytes = (SLOT_HEADER_BYTES + records.len()).next_multiple_of(SLOT_ALIGNMENT);
        let mut slot = [SlotHeader { magic: SLOT_MAGIC, bytes: bytes as u32, chunk }.as_bytes(), &records].concat();
        slot.resize(bytes, 0);
        slot
    }

    fn after_checksum(&self) -> Vec<u8> {
        [&crc32fast::hash(&self.bytes).to_le_bytes(), &self.bytes[..]].concat()
    }
}

/// The reader opens the binaries that facts name. Here it finds none, so a case reads alike on every machine.
fn without_paths_outside(records: Vec<u8>) -> Vec<u8> {
    let (mut rewritten, mut has_module) = (Vec::new(), false);
    _ = fact::decode(&records, |fact| {
        let chunk = if let Fact::Module(module) = fact {
            let path = [b"/nonexistent/", module.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()].concat();
            has_module = true;
            fact::to_chunk(&[Module { path: &path, ..module }.into()])
        } else {
            fact::to_chunk(&[fact])
        };
        rewritten.extend(&chunk[size_of::<Header>()..]);
    });
    if has_module { rewritten } else { records }
}

impl Case {
    pub(crate) fn visit_facts(&self, mut visit: impl FnMut(Fact)) {
        let of_images = self.pieces.iter().filter(|piece| (piece.place as u8) <= Place::ArmnnChunk as u8);
        for (_, records) in of_images.map(Piece::header_and_records).filter(|it| it.0.kind == Kind::FACTS) {
            _ = fact::decode(&records, &mut visit);
        }
    }

    /// In the order in which they are first named.
    pub(crate) fn binary_keys(&self) -> Vec<String> {
        let mut keys = Vec::new();
        self.visit_facts(|fact| {
            if let Fact::Module(module) = fact {
                keys.extend(Some(BinaryKey::from(&module).to_string()).filter(|key| !keys.contains(key)));
            }
        });
        keys
    }

    /// Returns the run's directory.
    pub fn write(&self, experiment: &Path) -> PathBuf {
        // The one that the manifest names, as long as a change leaves that readable.
        let manifest = self.pieces.iter().find(|piece| piece.place == Place::Manifest);
        fs::create_dir_all(experiment).unwrap();
        fs::write(experiment.join(layout::MANIFEST), manifest.map_or(&[][..], |piece| &piece.bytes)).unwrap();
        let named = kymo_format::manifest::Manifest::read(experiment).map(|it| it.run_directory(experiment));
        let run = named.unwrap_or_else(|_| experiment.join(layout::RUN_PREFIX));

        let (keys, mut files) = (self.binary_keys(), BTreeMap::<PathBuf, Vec<u8>>::new());
        for piece in &self.pieces {
            let (image, key) = (piece.owner % IMAGES, keys.get(usize::from(piece.owner)).map_or("none", |key| key));
            let launch = run.join(format!("{}{}", layout::LAUNCH_PREFIX, image / (IMAGES / 2)));
            let of_image = |extension| launch.join(format!("host.{image}.0.{extension}"));
            let (path, bytes) = match piece.place {
                Place::Fact | Place::Chunk => (of_image(layout::STREAM_EXTENSION), piece.to_chunk()),
                Place::InStream => (of_image(layout::STREAM_EXTENSION), piece.bytes.clone()),
                Place::Slot => (of_image(layout::LIVE_EXTENSION), piece.to_slot()),
                Place::InLiveFile => (of_image(layout::LIVE_EXTENSION), piece.bytes.clone()),
                Place::ArmnnFact | Place::ArmnnChunk => (of_image(layout::ARMNN_EXTENSION), piece.to_chunk()),
                Place::EndFact => (launch.join(layout::END), piece.to_chunk()),
                Place::NoticeFact => (launch.join(layout::NOTICES), piece.to_chunk()),
                Place::Settings => (launch.join(layout::SETTINGS), piece.after_checksum()),
                Place::Filters => (launch.join(layout::FILTERS), piece.bytes.clone()),
                Place::Control => (run.join(layout::CONTROL), piece.after_checksum()),
                Place::Symbols => (run.join(layout::SYMBOLS).join(format!("{key}.json")), piece.bytes.clone()),
                Place::Binary => (run.join(layout::BINARIES).join(key), piece.bytes.clone()),
                Place::Excluded => (run.join(layout::EXCLUDED).join(key), piece.bytes.clone()),
                Place::Manifest | Place::Index => continue,
            };
            let file = files.entry(path).or_default();
            // The first slot holds the losses.
            if piece.place == Place::Slot && file.is_empty() {
                file.extend(piece.to_slot().into_iter().take(SLOT_HEADER_BYTES));
                file[SLOT_MAGIC.len()..][..4].copy_from_slice(&(SLOT_ALIGNMENT as u32).to_le_bytes());
                file.resize(SLOT_ALIGNMENT, 0);
            }
            file.extend(bytes);
        }
        for (path, bytes) in files {
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes)).unwrap();
        }
        run
    }

    /// A piece with bytes puts them in the pages. One without replaces a number in the contents.
    pub(crate) fn change_index(&self, path: &Path) {
        let mut pages = fs::read(path).unwrap();
        let trailer = pages.split_off(pages.len() - INDEX_TRAILER_BYTES);
        let mut contents = pages.split_off(u64::from_le_bytes(*trailer.first_chunk().unwrap()) as usize);
        for Piece { numbers: [which, number, ..], bytes, .. } in
            self.pieces.iter().filter(|it| it.place == Place::Index)
        {
            if bytes.is_empty() {
                crate::mutation::replace_decimal(&mut contents, *which as usize, *number);
            } else {
                // The first pages are lanes, and much of the rest is padding or stored answers.
                let used = Vec::from_iter((0..pages.len()).filter(|&at| pages[at] != 0).take(1 << 12));
                let start = used.get(*which as usize % used.len().max(1)).copied().unwrap_or(0);
                pages[start..].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
            }
        }
        let checksum = crc32fast::hash(&contents).to_le_bytes();
        fs::write(path, [&pages, &contents, &trailer[..8], &checksum].concat()).unwrap();
    }
}
