//! An experiment as pieces, and how it is to be read. Any string of bytes is a case.

use kymo_format::wire::{self, Malformed, Reader};

/// A launch has half of them.
pub const IMAGES: u8 = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Case {
    pub(crate) reading: u8,
    pub(crate) pieces: Vec<Piece>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub place: Place,
    /// Which image, or which of the binaries that the facts name.
    pub owner: u8,
    /// Of a chunk: the header's word of kind, metric and codec, its thread, sequence, and first and last ticks. Of a fact:
    /// its tag. A fact or settings with a 1 next are stored as version 1 would. Of a change: where to make it.
    pub numbers: [u64; 5],
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Fact,
    Chunk,
    Slot,
    ArmnnFact,
    ArmnnChunk,
    EndFact,
    NoticeFact,
    /// These two go into their files as they are.
    InStream,
    InLiveFile,
    Manifest,
    Settings,
    Filters,
    Control,
    Symbols,
    Binary,
    Excluded,
    /// A change to the viewer's index, once that has been made.
    ViewerIndex,
    /// These three make the launch a rank file, and the last two change that.
    Finished,
    StreamIndex,
    Contents,
}

impl Place {
    pub const ALL: [Self; 20] = {
        use Place::*;
        [
            Fact,
            Chunk,
            Slot,
            ArmnnFact,
            ArmnnChunk,
            EndFact,
            NoticeFact,
            InStream,
            InLiveFile,
            Manifest,
            Settings,
            Filters,
            Control,
            Symbols,
            Binary,
            Excluded,
            ViewerIndex,
            Finished,
            StreamIndex,
            Contents,
        ]
    };
}

impl Piece {
    pub fn new(place: Place, owner: u8, bytes: &[u8]) -> Self {
        Self { place, owner, numbers: [0; 5], bytes: bytes.to_vec() }
    }

    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        let (place, owner) = (Place::ALL[usize::from(reader.byte()?) % Place::ALL.len()], reader.byte()?);
        let numbers = [reader.number()?, reader.number()?, reader.number()?, reader.number()?, reader.number()?];
        Ok(Self { place, owner, numbers, bytes: reader.bytes()?.to_vec() })
    }
}

impl Case {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut reader = Reader::new(bytes);
        let reading = reader.byte().unwrap_or(0);
        Self { reading, pieces: std::iter::from_fn(|| Piece::read(&mut reader).ok()).collect() }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![self.reading];
        for piece in &self.pieces {
            bytes.extend([piece.place as u8, piece.owner]);
            bytes.extend(piece.numbers.into_iter().chain([piece.bytes.len() as u64]).flat_map(coded));
            bytes.extend(&piece.bytes);
        }
        bytes
    }
}

/// As records have their numbers.
pub fn coded(number: u64) -> Vec<u8> {
    wire::to_vec(|writer| writer.number(number))
}
