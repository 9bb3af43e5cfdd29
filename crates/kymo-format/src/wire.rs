//! Numbers and byte strings inside records. Safe in a signal handler.

/// The longest LEB128 form of a `u64`.
pub const MAX_NUMBER_BYTES: usize = 10;

/// A record that ends early or holds an impossible value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// Writes into a fixed buffer. Running out of room is reported once, by [`Writer::finish`].
pub struct Writer<'a> {
    buffer: &'a mut [u8],
    length: usize,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, length: 0 }
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        if let Some(place) = self.buffer.get_mut(self.length) {
            *place = byte;
        }
        self.length += 1;
    }

    #[inline]
    pub fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    /// A length, then the bytes.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        if let Some(place) = self.buffer.get_mut(self.length..self.length + bytes.len()) {
            place.copy_from_slice(bytes);
        }
        self.length += bytes.len();
    }

    /// For a rare write that is not inlined. It gets a copy, so that this writer can stay in registers.
    #[inline(always)]
    pub fn aside(&mut self, write: impl FnOnce(&mut Writer)) {
        let mut copy = Writer { buffer: self.buffer, length: self.length };
        write(&mut copy);
        self.length = copy.length;
    }

    /// The bytes asked for so far, whether or not they fitted.
    #[inline]
    pub fn wanted(&self) -> usize {
        self.length
    }

    /// The bytes written, unless they did not fit.
    #[inline]
    pub fn finish(self) -> Option<usize> {
        (self.length <= self.buffer.len()).then_some(self.length)
    }
}

/// All that `write` writes. It is called twice, first to measure.
#[cfg(feature = "std")]
pub fn to_vec(write: impl Fn(&mut Writer)) -> Vec<u8> {
    let mut measure = Writer::new(&mut []);
    write(&mut measure);
    let mut bytes = vec![0; measure.wanted()];
    write(&mut Writer::new(&mut bytes));
    bytes
}

#[derive(Clone)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        let (&byte, rest) = self.rest.split_first().ok_or(Malformed)?;
        self.rest = rest;
        Ok(byte)
    }

    #[inline(always)]
    pub fn number(&mut self) -> Result<u64, Malformed> {
        match *self.rest {
            [low @ ..0x80, ref rest @ ..] => {
                self.rest = rest;
                Ok(low.into())
            }
            [low, high @ ..0x80, ref rest @ ..] => {
                self.rest = rest;
                Ok(u64::from(low & 0x7f) | u64::from(high) << 7)
            }
            _ => {
                // On a copy, so that this reader can stay in registers.
                let mut copy = self.clone();
                let number = copy.long_number();
                *self = copy;
                number
            }
        }
    }

    #[inline]
    fn long_number(&mut self) -> Result<u64, Malformed> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.number()? as usize;
        let (bytes, rest) = self.rest.split_at_checked(length).ok_or(Malformed)?;
        self.rest = rest;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_round_trip() {
        for value in (0..64).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit]).chain([u64::MAX]) {
            let mut buffer = [0; MAX_NUMBER_BYTES];
            let mut writer = Writer::new(&mut buffer);
            writer.number(value);
            let length = writer.finish().unwrap();
            assert_eq!(Reader::new(&buffer[..length]).number(), Ok(value));
            assert_eq!(Reader::new(&buffer[..length - 1]).number(), Err(Malformed));
        }
    }

    #[test]
    fn a_full_buffer_is_reported() {
        let mut buffer = [0; 4];
        let mut writer = Writer::new(&mut buffer);
        writer.bytes(b"four");
        assert_eq!(writer.finish(), None);
    }
}
