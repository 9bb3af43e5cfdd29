//! Read-only file mappings. Debug files run to gigabytes, of which a profile touches little.

use std::fs;
use std::io;
use std::path::Path;

use memmap2::Mmap;

#[allow(unsafe_code)]
pub fn map(path: &Path) -> io::Result<Mmap> {
    // An experiment may name any path, and merely opening a device can set it off.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "not a regular file"));
    }
    let file = kymo_format::file::open(path)?;
    // SAFETY: sound while nobody rewrites the file in place. Archived copies never change, and linkers and
    // package managers replace a file rather than write into it: the loader relies on the same.
    unsafe { Mmap::map(&file) }
}
