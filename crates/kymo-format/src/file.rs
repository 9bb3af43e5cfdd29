//! Opening the files of an experiment, where anything may stand in a file's place.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::limits::Limit;

/// Opens a regular file, or a link to one. A FIFO would block, and a device need never end.
pub fn open(path: &Path) -> io::Result<File> {
    open_with_metadata(path).map(|(file, _)| file)
}

/// All of a file, unless it is longer than `limit`.
pub fn read(path: &Path, limit: &'static Limit) -> io::Result<Vec<u8>> {
    let (file, metadata) = open_with_metadata(path)?;
    let mut bytes = Vec::with_capacity(checked_size(metadata.len(), limit)?);
    file.take(metadata.len()).read_to_end(&mut bytes).map(|_| bytes)
}

pub(crate) fn checked_size(size: u64, limit: &'static Limit) -> io::Result<usize> {
    limit.check(size).map_err(|limit| io::Error::new(ErrorKind::FileTooLarge, format!("it is past {limit}")))
}

/// Whether what is written in `path` stays there: a link could lead out of the experiment.
pub fn is_own_directory(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())
}

/// The same as [`open`], with what the system says of the file.
pub(crate) fn open_with_metadata(path: &Path) -> io::Result<(File, fs::Metadata)> {
    let open = |flags| File::options().read(true).custom_flags(libc::O_NONBLOCK | flags).open(path);
    let regular = |found: fs::Metadata| {
        if found.is_file() { Ok(found) } else { Err(io::Error::other("it is not a regular file")) }
    };
    let file = match open(libc::O_NOFOLLOW) {
        // Merely opening a device can set it off, so a link's target is looked at first.
        Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
            regular(fs::metadata(path)?).and_then(|_| open(0))?
        }
        file => file?,
    };
    regular(file.metadata()?).map(|metadata| (file, metadata))
}
