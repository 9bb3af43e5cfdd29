//! Files that other hosts make and read too.
//!
//! NFS remembers for up to a minute that a name did not exist, unless its directory is opened again. It also reports a
//! full disk only when the file is closed.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::ffi::close::close;

/// `None` if another process made the file first.
pub fn unless_taken<T>(created: io::Result<T>) -> io::Result<Option<T>> {
    match created {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
        other => other.map(Some),
    }
}

/// Empty if the directory cannot be read.
pub fn names_in(directory: &Path) -> impl Iterator<Item = OsString> + use<> {
    list(directory).into_iter().flatten().flatten().map(|entry| entry.file_name())
}

/// For a file that another host may make at any moment. Unlike a look-up, a listing leaves no failure to remember.
pub fn is_listed(path: &Path) -> bool {
    try_is_listed(path).unwrap_or(false)
}

/// The same, with the error where the directory cannot be read.
pub fn try_is_listed(path: &Path) -> io::Result<bool> {
    let mut entries = list(path.parent().ok_or(ErrorKind::NotFound)?)?.flatten();
    Ok(entries.any(|entry| Some(&*entry.file_name()) == path.file_name()))
}

fn list(directory: &Path) -> io::Result<fs::ReadDir> {
    fs::read_dir(if directory.as_os_str().is_empty() { Path::new(".") } else { directory })
}

/// Makes NFS forget that the file was missing, at a cost that does not grow with its directory.
pub fn forget_failed_look_ups(path: &Path) {
    let _ = path.parent().map(File::open);
}

/// Sends what was written to the file system's server, and returns any error. Closing a copy of the descriptor
/// does that.
pub fn flush(file: &File) -> io::Result<()> {
    close(file.try_clone()?)
}

/// Fails if the file exists.
pub fn create(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    file.write_all(content)?;
    close(file)
}

/// Whatever has the name is removed first: opening a FIFO would block, and a link could lead anywhere.
pub fn overwrite(path: &Path, content: &[u8]) -> io::Result<()> {
    match create(path, content) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            fs::remove_file(path).and_then(|()| create(path, content))
        }
        outcome => outcome,
    }
}
