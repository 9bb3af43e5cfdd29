//! Small files, and the limit on large ones.

use core::ffi::CStr;

use rustix::fd::{BorrowedFd, IntoRawFd, OwnedFd};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::descriptors::with_private_table;

/// Call it on a thread of kymo's, or inside [`with_private_table`]. It never blocks, even if a FIFO has taken the
/// file's place.
pub fn open(path: &CStr, flags: OFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::open(path, flags | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY, Mode::from_raw_mode(0o666))
}

/// A network file system reports here what went wrong with earlier writes.
pub fn close(file: OwnedFd) -> Result<(), Errno> {
    // SAFETY: the descriptor is the caller's to close.
    unsafe { super::syscall(libc::SYS_close, [file.into_raw_fd() as usize]) }.map(drop)
}

/// The start of a file, or nothing if it cannot be read.
pub fn read<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let length =
        with_private_table(|_| open(path, OFlags::RDONLY).and_then(|file| rustix::io::read(file, &mut *buffer)));
    buffer.get(..length.unwrap_or(0)).unwrap_or_default()
}

/// Growing a file past `RLIMIT_FSIZE` raises a signal that kills the program, so every write asks first.
pub fn check_size_limit(size: u64) -> Result<(), Errno> {
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| size > limit) { Err(Errno::FBIG) } else { Ok(()) }
}

pub fn standard_error() -> BorrowedFd<'static> {
    // SAFETY: writing to it when it is closed merely fails.
    unsafe { BorrowedFd::borrow_raw(libc::STDERR_FILENO) }
}

pub fn size_and_modified_ns(status: &rustix::fs::Stat) -> (u64, u64) {
    (status.st_size as u64, (status.st_mtime as u64).wrapping_mul(1_000_000_000).wrapping_add(status.st_mtime_nsec))
}
