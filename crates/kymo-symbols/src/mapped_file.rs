//! Read-only file mappings. Debug files and the viewer's index run to gigabytes, of which little is touched.

use std::fs::{self, File};
use std::io;
use std::path::Path;

pub use memmap2::Mmap;

pub(crate) fn open(path: &Path) -> io::Result<Mmap> {
    // An experiment may name any path, and merely opening a device can set it off.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "not a regular file"));
    }
    map(&kymo_format::file::open(path)?)
}

#[allow(unsafe_code)]
pub fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: sound while nobody rewrites the file in place. Archived copies and indexes are replaced only by a rename,
    // as are the files of linkers and package managers: the loader relies on the same.
    unsafe { Mmap::map(file) }
}
