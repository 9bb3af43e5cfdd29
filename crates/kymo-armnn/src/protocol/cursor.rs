//! The only code that touches a packet's bytes, so that no offset or length goes unchecked.

use super::Malformed;

/// Longer texts are cut.
const MAX_TEXT_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    pub fn half_word(self, value: u16) -> [u8; 2] {
        self.swapped(value.to_le_bytes())
    }

    pub fn word(self, value: u32) -> [u8; 4] {
        self.swapped(value.to_le_bytes())
    }

    /// From little-endian to this order, or back.
    pub fn swapped<const N: usize>(self, mut bytes: [u8; N]) -> [u8; N] {
        if self == Self::Big {
            bytes.reverse();
        }
        bytes
    }
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    pub order: ByteOrder,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], order: ByteOrder) -> Self {
        Self { rest: bytes, order }
    }

    pub fn len(&self) -> usize {
        self.rest.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn at(mut self, offset: u32) -> Result<Self, Malformed> {
        self.take(offset as usize).map(|_| self)
    }

    pub fn take(&mut self, bytes: usize) -> Result<Self, Malformed> {
        self.rest.split_off(..bytes).map(|taken| Self::new(taken, self.order)).ok_or(Malformed)
    }

    fn little_endian<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        Ok(self.order.swapped(self.take(N)?.rest.try_into().map_err(|_| Malformed)?))
    }

    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.little_endian().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.little_endian().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.little_endian().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.little_endian().map(u64::from_le_bytes)
    }

    /// A word's high half, then its low half.
    pub fn halves(&mut self) -> Result<(u16, u16), Malformed> {
        self.u32().map(|word| ((word >> 16) as u16, word as u16))
    }

    /// A length that includes the NUL, then the bytes, padded to whole words.
    pub fn text(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.u32()? as usize;
        let padded = self.take(length.checked_next_multiple_of(4).ok_or(Malformed)?)?.rest;
        Ok(padded[..length.min(MAX_TEXT_BYTES)].split(|&byte| byte == 0).next().unwrap_or_default())
    }
}
