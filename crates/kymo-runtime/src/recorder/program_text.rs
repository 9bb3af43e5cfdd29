//! Reads the names and labels that programs pass, which may be null, empty or overlong.

use core::ffi::c_char;

use kymo_format::fact::Name;

use super::{Image, counts};

/// A C string's length, looking no further than is needed to know that it is too long.
///
/// # Safety
/// `start` must be null or a C string.
pub unsafe fn length_of(start: *const c_char) -> i64 {
    // SAFETY: the caller's promise.
    if start.is_null() { 0 } else { unsafe { libc::strnlen(start, Name::MAX_TEXT_BYTES + 1) as i64 } }
}

/// The text, cut to the limit. Empty if it is null or has a negative length.
///
/// # Safety
/// `start` must be null, or readable for `length` bytes or the limit.
#[inline]
pub unsafe fn text<'a>(start: *const c_char, length: i64) -> &'a [u8] {
    let length = length.clamp(0, Name::MAX_TEXT_BYTES as i64) as usize;
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { core::slice::from_raw_parts(start.cast(), length) } }
}

/// The same for something that needs a name, and counts what had to be repaired.
///
/// # Safety
/// As for [`text`].
#[inline]
pub unsafe fn name<'a>(image: &Image, start: *const c_char, length: i64) -> &'a [u8] {
    // SAFETY: the caller's promise.
    let name = unsafe { text(start, length) };
    if name.is_empty() || length > name.len() as i64 {
        counts::add_repair(image, if name.is_empty() { Name::BAD_NAME } else { Name::LONG_NAME }, &[]);
    }
    or_unnamed(name)
}

#[inline]
pub fn or_unnamed(name: &[u8]) -> &[u8] {
    if name.is_empty() { b"[unnamed]" } else { name }
}
