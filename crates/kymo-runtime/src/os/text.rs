//! Paths and numbers, without allocating.

use core::ffi::CStr;
use core::fmt;

pub const PATH_BYTES: usize = libc::PATH_MAX as usize;

/// A C string built in place.
pub struct CStrBuffer<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> CStrBuffer<N> {
    pub const fn new() -> Self {
        Self { bytes: [0; N], length: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) -> &mut Self {
        if let Some(place) = self.bytes.get_mut(self.length..self.length + bytes.len()) {
            place.copy_from_slice(bytes);
        }
        self.length += bytes.len();
        self
    }

    pub fn format(&mut self, arguments: fmt::Arguments) -> &mut Self {
        let _ = fmt::Write::write_fmt(self, arguments);
        self
    }

    /// Empty if the text did not fit, so that a cut path is never used.
    pub fn as_c_str(&self) -> &CStr {
        self.bytes.get(..=self.length).and_then(|bytes| CStr::from_bytes_until_nul(bytes).ok()).unwrap_or(c"")
    }
}

impl<const N: usize> fmt::Write for CStrBuffer<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

pub fn number(digits: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(core::str::from_utf8(digits).ok()?.trim(), radix).ok()
}

pub fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let (before, after) = bytes.split_at_checked(bytes.iter().position(|&byte| byte == separator)?)?;
    Some((before, after.get(1..)?))
}
