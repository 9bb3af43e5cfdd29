//! The index is mapped, since a picture reads a few bytes from each of many places.

use std::fs::File;
use std::io;

use memmap2::Mmap;

#[allow(unsafe_code)]
pub fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: sound while nobody rewrites the file in place. An index is complete before it is mapped or gets its name,
    // and is replaced only by a rename.
    unsafe { Mmap::map(file) }
}
