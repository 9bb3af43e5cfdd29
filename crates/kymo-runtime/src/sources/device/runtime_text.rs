//! Strings that an OpenACC runtime passes, which may be no strings.
//!
//! Vendors lay out the interface's structs differently: Cray's has wider fields, so a number can lie where a pointer
//! is expected. An address is therefore checked when it is first seen.

use core::ffi::c_char;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kymo_format::fact::Name;

use crate::arch::PAGE_BYTES;
use crate::os::foreign_memory;
use crate::recorder::program_text;

/// Addresses that held a string, by a hash. A runtime passes the same few again and again.
#[unsafe(link_section = ".bss.tables")]
static CHECKED: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

/// Empty if there is no readable string at `address`.
///
/// # Safety
/// A string there must outlive the result.
#[inline(always)]
pub unsafe fn at<'a>(address: u64) -> &'a [u8] {
    if address < PAGE_BYTES as u64 {
        return &[];
    }
    let Some(checked) = CHECKED.get((kymo_format::scatter(address) >> 32) as usize % CHECKED.len()) else { return &[] };
    if checked.load(Relaxed) != address {
        if !is_string(address) {
            return &[];
        }
        checked.store(address, Relaxed);
    }
    // SAFETY: it was found readable, and the caller's promise.
    unsafe { program_text::text(address as *const c_char, program_text::length_of(address as *const c_char)) }
}

/// Whether the bytes are readable up to a NUL, or as far as a name is ever read.
#[cold]
fn is_string(start: u64) -> bool {
    for address in start..=start.saturating_add(Name::MAX_TEXT_BYTES as u64) {
        if (address == start || address.is_multiple_of(PAGE_BYTES as u64)) && !foreign_memory::is_readable(address) {
            return false;
        }
        // SAFETY: its page is readable.
        if unsafe { (address as *const u8).read() } == 0 {
            break;
        }
    }
    true
}
