//! From pieces to files whose checksums and lengths all hold, so that a change reaches the decoders.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use kymo_format::chunk::{Codec, HEADER_BYTES, Header, Kind, MetricId};
use kymo_format::codec;
use kymo_format::fact::{self, Fact, Module};
use kymo_format::layout::{self, BinaryKey};
use kymo_format::live::{SLOT_ALIGNMENT, SLOT_HEADER_BYTES, SLOT_MAGIC, SlotHeader};
use kymo_format::wire::Reader;
use zerocopy::{FromBytes, IntoBytes};

use crate::case::{Case, IMAGES, Piece, Place, coded};

/// The kind of version 1's chunks of facts.
pub const OLD_FACTS: Kind = Kind(1);
/// In the name of every image, so that any launch can be finished.
pub const PID: u32 = 1;
/// The viewer's index ends in where its contents start, and their checksum.
const INDEX_TRAILER_BYTES: usize = 12;

impl Piece {
    /// Of a fact or a chunk.
    fn header_and_records(&self) -> (Header, Vec<u8>) {
        let [kind, thread, sequence, first_tick, last_tick] = self.numbers;
        let (header, mut records) = match self.place {
            Place::Chunk | Place::Slot | Place::ArmnnChunk => {
                let [low, high, metric, codec, ..] = kind.to_le_bytes();
                let header =
                    Header::new(Kind(u16::from_le_bytes([low, high])), thread as u32, sequence as u32, first_tick);
                (Header { metric: MetricId(metric), codec: Codec(codec), ..header }, self.bytes.clone())
            }
            _ => {
                let records = [&[kind as u8], &coded(self.bytes.len() as u64)[..], &self.bytes].concat();
                (Header::new(if thread == 1 { OLD_FACTS } else { Kind::FACTS }, 0, 0, 0), records)
            }
        };
        if holds_facts(&header) {
            records = without_paths_outside(records);
        }
        (header.sealed(&records, last_tick), records)
    }

    /// Makes a fact or a chunk a deflated chunk, so that later changes are to the deflated bytes.
    pub(crate) fn deflate(&mut self) {
        if matches!(self.place, Place::Fact | Place::Chunk) {
            let (header, records) = self.header_and_records();
            let chunk = codec::to_deflated_chunk(header, &records);
            let (header, stored) = Header::read_from_prefix(&chunk).unwrap();
            *self = Self::of_chunk(Place::Chunk, self.owner, &header, stored);
        }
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

fn holds_facts(header: &Header) -> bool {
    [Kind::FACTS, OLD_FACTS].contains(&header.kind)
}

/// The reader opens the binaries that facts name. Here it finds none, so a case reads alike on every machine.
fn without_paths_outside(records: Vec<u8>) -> Vec<u8> {
    let (mut reader, mut rewritten) = (Reader::new(&records), Vec::new());
    while let rest @ [_, ..] = reader.rest() {
        if reader.byte().and_then(|_| reader.bytes()).is_err() {
            return [&rewritten, rest].concat();
        }
        let stored = &rest[..rest.len() - reader.rest().len()];
        let mut replacement = stored.to_vec();
        _ = fact::decode(stored, |fact| {
            if let Fact::Module(module) = fact {
                let name = module.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
                let module = Module { path: &[b"/nonexistent/", name].concat(), ..module };
                replacement = fact::to_chunk(&[module.into()]).split_off(HEADER_BYTES);
            }
        });
        rewritten.extend(replacement);
    }
    rewritten
}

/// The directory of an image's launch.
pub fn launch_of(run: &Path, image: u8) -> PathBuf {
    run.join(format!("{}{}", layout::LAUNCH_PREFIX, image % IMAGES / (IMAGES / 2)))
}

impl Case {
    pub(crate) fn visit_facts(&self, mut visit: impl FnMut(Fact)) {
        let of_images = self.pieces.iter().filter(|piece| (piece.place as u8) <= Place::ArmnnChunk as u8);
        for (_, records) in of_images.map(Piece::header_and_records).filter(|it| holds_facts(&it.0)) {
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
            let launch = launch_of(&run, image);
            let of_image = |extension| launch.join(format!("host.{PID}.{image}.{extension}"));
            let (path, bytes) = match piece.place {
                Place::Fact | Place::Chunk => (of_image(layout::STREAM_EXTENSION), piece.to_chunk()),
                Place::InStream => (of_image(layout::STREAM_EXTENSION), piece.bytes.clone()),
                Place::Slot => (of_image(layout::LIVE_EXTENSION), piece.to_slot()),
                Place::InLiveFile => (of_image(layout::LIVE_EXTENSION), piece.bytes.clone()),
                Place::ArmnnFact | Place::ArmnnChunk => (of_image(layout::ARMNN_EXTENSION), piece.to_chunk()),
                Place::EndFact => (launch.join(layout::END), piece.to_chunk()),
                Place::NoticeFact => (launch.join(layout::NOTICES), piece.to_chunk()),
                Place::Settings if piece.numbers[1] == 1 => (launch.join(layout::SETTINGS), piece.after_checksum()),
                Place::Settings => {
                    (launch.join(layout::SETTINGS), Header::new(Kind::SETTINGS, 0, 0, 0).to_chunk(&piece.bytes, 0))
                }
                Place::Filters => (launch.join(layout::FILTERS), piece.bytes.clone()),
                Place::Control => (run.join(layout::CONTROL), piece.after_checksum()),
                Place::Symbols => (run.join(layout::SYMBOLS).join(format!("{key}.json")), piece.bytes.clone()),
                Place::Binary => (run.join(layout::BINARIES).join(key), piece.bytes.clone()),
                Place::Excluded => (run.join(layout::EXCLUDED).join(key), piece.bytes.clone()),
                Place::Manifest | Place::ViewerIndex | Place::Finished | Place::StreamIndex | Place::Contents => {
                    continue;
                }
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
        self.make_rank_files(&run);
        run
    }

    /// A piece with bytes puts them in the pages. One without replaces a number in the contents.
    pub(crate) fn change_index(&self, path: &Path) {
        let mut pages = fs::read(path).unwrap();
        let trailer = pages.split_off(pages.len() - INDEX_TRAILER_BYTES);
        let mut contents = pages.split_off(u64::from_le_bytes(*trailer.first_chunk().unwrap()) as usize);
        for Piece { numbers: [which, number, ..], bytes, .. } in
            self.pieces.iter().filter(|it| it.place == Place::ViewerIndex)
        {
            if bytes.is_empty() {
                crate::mutation::replace_decimal(&mut contents, *which as usize, *number);
            } else {
                // The first pages are the timeline's rows, and much of the rest is padding or stored answers.
                let used = Vec::from_iter((0..pages.len()).filter(|&at| pages[at] != 0).take(1 << 12));
                let start = used.get(*which as usize % used.len().max(1)).copied().unwrap_or(0);
                pages[start..].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
            }
        }
        let checksum = crc32fast::hash(&contents).to_le_bytes();
        fs::write(path, [&pages, &contents, &trailer[..8], &checksum].concat()).unwrap();
    }
}
