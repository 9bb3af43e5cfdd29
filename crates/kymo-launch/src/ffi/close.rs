//! Closing a file without losing the error, as dropping it does.

use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;

pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor was the file's own, and Linux frees it even where the call fails.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
