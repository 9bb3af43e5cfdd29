//! Small changes that keep most of a case sound, so that the reader gets far before it meets one.

use fastrand::Rng;
use kymo_format::wire::Reader;

use crate::case::{Case, IMAGES, Piece, Place, coded};

/// No fact has a higher tag.
const LAST_TAG: u64 = 80;

impl Case {
    pub fn mutate(&mut self, seed: u64) {
        let random = &mut Rng::with_seed(seed);
        if random.u8(..4) == 0 || self.pieces.is_empty() {
            self.reading = random.u8(..);
        }
        // Reading costs far more than changing, and some faults take several changes.
        (0..1 << random.u32(..7)).for_each(|_| self.change_once(random));
    }

    fn change_once(&mut self, random: &mut Rng) {
        let new = self.new_piece(random);
        // Facts are many and chunks are few.
        let is_fact = random.bool();
        let choices = (0..self.pieces.len()).filter(|&at| (self.pieces[at].place == Place::Fact) == is_fact);
        let Some(at) = random.choice(Vec::from_iter(choices)) else { return self.pieces.push(new) };
        let (anywhere, mut piece) = (random.usize(..self.pieces.len()), self.pieces.remove(at));
        match random.u8(..24) {
            0 => return,
            1 => return self.pieces.insert(anywhere, piece),
            2 => self.pieces.insert(anywhere, Piece { owner: random.u8(..IMAGES), ..piece.clone() }),
            3 => piece.place = Place::ALL[random.usize(..Place::ALL.len())],
            4..8 => self.pieces.insert(anywhere, new),
            8..11 => {
                let number = &mut piece.numbers[random.usize(..5)];
                *number = other_number(*number, random);
            }
            11 => piece.deflate(),
            _ => change_bytes(&mut piece, random),
        }
        self.pieces.insert(at, piece);
    }

    /// A change to an index or a rank file, or a fact of any kind whose numbers are small ids and the run's ticks.
    fn new_piece(&self, random: &mut Rng) -> Piece {
        let ticks = self.pieces.iter().flat_map(|piece| &piece.numbers[3..]).filter(|&&tick| tick > 0);
        let tick = random.choice(Vec::from_iter(ticks)).map_or(0, |tick| *tick);
        let number = |_| match random.u8(..4) {
            0 => other_number(tick, random),
            1 => tick,
            _ => random.u64(..4),
        };
        let bytes = Vec::from_iter((0..8).map(number).flat_map(coded));
        // The zeros fill the fields that are left.
        let bytes = [&bytes[..random.usize(..=bytes.len())], &[0; 16]].concat();
        let mut piece = Piece::new(Place::Fact, random.u8(..IMAGES), &bytes);
        piece.numbers[0] = random.u64(..=LAST_TAG) >> random.u32(..3);
        if self.reads_viewer_index() && random.bool() {
            piece.place = Place::ViewerIndex;
            piece.numbers = [random.u64(..1 << 12), other_number(1, random), 0, 0, 0];
            piece.bytes.truncate(random.usize(..2) * random.usize(1..12));
        } else if random.u8(..4) == 0 {
            piece.place = [Place::Finished, Place::StreamIndex, Place::Contents][random.usize(..3)];
            piece.numbers[0] = random.u64(..1 << 16);
            piece.bytes.truncate(random.usize(1..9));
        }
        piece
    }
}

/// Near the old one, or at the edge of a type.
fn other_number(old: u64, random: &mut Rng) -> u64 {
    let edge = u64::MAX >> [0, 1, 2, 32, 33, 44, 48, random.u32(..64)][random.usize(..8)];
    match random.u8(..6) {
        0 => random.u64(..16),
        1 => old ^ 1 << random.u32(..64),
        2 => old.wrapping_add_signed(random.i64(-9..10)),
        3 => old.wrapping_add_signed(random.i64(..) >> random.u32(24..64)),
        // What is packed in the low bits, such as a record's form, stays.
        4 => edge & !7 | old & 7,
        _ => edge.wrapping_add(random.u64(..2)),
    }
}

fn change_bytes(Piece { place, bytes, .. }: &mut Piece, random: &mut Rng) {
    let at = random.usize(..=bytes.len());
    let range = at..bytes.len().min(at + random.usize(1..24));
    match (random.u8(..12), place) {
        (0, _) => _ = bytes.drain(range),
        (1, _) => _ = bytes.splice(at..at, bytes[range].repeat(1 << random.u32(..8))),
        (2, _) if at < bytes.len() => bytes[at] = random.u8(..),
        (_, Place::Manifest | Place::Symbols) => replace_decimal(bytes, at, other_number(1, random)),
        (3, _) | (_, Place::Binary | Place::Settings | Place::Control) => {
            let width = 1 << random.u32(..4);
            let word = other_number(0, random).to_le_bytes();
            bytes[at - at % width..].iter_mut().zip(&word[..width]).for_each(|(old, new)| *old = *new);
        }
        _ => {
            let start = bytes[..at].iter().rposition(|byte| *byte < 0x80).map_or(0, |end| end + 1);
            let mut reader = Reader::new(&bytes[start..]);
            let (old, end) = (reader.number().unwrap_or(0), bytes.len() - reader.rest().len());
            bytes.splice(start..end, coded(other_number(old, random)));
        }
    }
}

/// Of the values in JSON.
pub fn replace_decimal(text: &mut Vec<u8>, which: usize, number: u64) {
    let is_start = |&at: &usize| b":,[ ".contains(&text[at - 1]) && text[at].is_ascii_digit();
    let starts = Vec::from_iter((1..text.len()).filter(is_start));
    if let Some(&start) = starts.get(which % starts.len().max(1)) {
        let digits = text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        text.splice(start..start + digits, number.to_string().into_bytes());
    }
}
