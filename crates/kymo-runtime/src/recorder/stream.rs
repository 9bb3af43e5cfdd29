//! Appending chunks to the image's stream.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

use kymo_format::chunk::{HEADER_BYTES, Header};
use rustix::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use rustix::fs::OFlags;
use rustix::io::{Errno, IoSlice};
use rustix::process::{Resource, getrlimit};
use zerocopy::IntoBytes;

use crate::os::{self, file};

const APPEND: OFlags = OFlags::WRONLY.union(OFlags::APPEND);

/// Why a chunk was not stored, as `Losses::cause` has it.
#[derive(Clone, Copy)]
pub struct Cause(pub u64);

impl From<Errno> for Cause {
    fn from(errno: Errno) -> Self {
        Self(errno.raw_os_error() as u64)
    }
}

pub struct Stream {
    path: &'static CStr,
    identity: (u64, u64),
    /// Kept open, since on a parallel file system each open is a request to the one metadata server.
    descriptor: AtomicI32,
    /// The helper thread has a descriptor table of its own, and so its own descriptor.
    helper: (AtomicU32, AtomicI32),
    bytes: AtomicU64,
    bytes_from_program_threads: AtomicU64,
}

impl Stream {
    pub fn create(path: &'static CStr) -> Result<Self, Errno> {
        let file = out_of_the_way(file::open(path, APPEND | OFlags::CREATE | OFlags::EXCL)?);
        let status = rustix::fs::fstat(&file)?;
        Ok(Self {
            path,
            identity: (status.st_dev, status.st_ino),
            descriptor: AtomicI32::new(file.into_raw_fd()),
            helper: (AtomicU32::new(0), AtomicI32::new(-1)),
            bytes: AtomicU64::new(0),
            bytes_from_program_threads: AtomicU64::new(0),
        })
    }

    pub fn set_helper(&self, tid: u32) {
        self.helper.0.store(tid, Relaxed);
        self.helper.1.store(-1, Relaxed);
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn helper_tid(&self) -> u32 {
        self.helper.0.load(Relaxed)
    }

    /// What the kernel takes for the program's own writing.
    pub fn bytes_from_program_threads(&self) -> u64 {
        self.bytes_from_program_threads.load(Relaxed)
    }

    /// On the helper thread. A network file system holds writes back until some descriptor of the file is closed.
    pub fn send_to_server(&self) {
        drop(self.descriptor(true).and_then(|file| rustix::io::fcntl_dupfd_cloexec(file, 0)));
    }

    pub fn append(&self, header: &Header, records: &[u8]) -> Result<(), Cause> {
        let length = (HEADER_BYTES + records.len()) as u64;
        let is_helper = os::tid() == self.helper_tid();
        let allowed = file::check_size_limit(self.bytes.fetch_add(length, Relaxed) + length)
            .and_then(|()| self.descriptor(is_helper));
        let file = allowed.inspect_err(|_| _ = self.bytes.fetch_sub(length, Relaxed))?;
        self.bytes_from_program_threads.fetch_add(if is_helper { 0 } else { length }, Relaxed);
        // One call, so that chunks of different threads cannot interleave.
        let parts = [IoSlice::new(header.as_bytes()), IoSlice::new(records)];
        match rustix::io::retry_on_intr(|| rustix::io::writev(file, &parts))? {
            written if written as u64 == length => Ok(()),
            _ => Err(Errno::NOSPC.into()),
        }
    }

    /// For a forked child, which has a stream of its own.
    pub fn close(&self) {
        if let Some(file) = self.if_still_ours(self.descriptor.swap(-1, Relaxed)) {
            // SAFETY: the descriptor is this stream's, which no longer refers to it.
            drop(unsafe { OwnedFd::from_raw_fd(file.as_raw_fd()) });
        }
    }

    /// The program may have closed the descriptor, and may have opened a file of its own under that number.
    fn if_still_ours(&self, descriptor: i32) -> Option<BorrowedFd<'static>> {
        // SAFETY: on a closed descriptor `fstat` merely fails.
        let file = (descriptor >= 0).then(|| unsafe { BorrowedFd::borrow_raw(descriptor) })?;
        rustix::fs::fstat(file).is_ok_and(|status| (status.st_dev, status.st_ino) == self.identity).then_some(file)
    }

    fn descriptor(&self, is_helper: bool) -> Result<BorrowedFd<'static>, Errno> {
        let place = if is_helper { &self.helper.1 } else { &self.descriptor };
        let stale = place.load(Relaxed);
        if let Some(file) = self.if_still_ours(stale) {
            return Ok(file);
        }
        let file = file::open(self.path, APPEND)?;
        let file = if is_helper { file } else { out_of_the_way(file) };
        let current = match place.compare_exchange(stale, file.as_raw_fd(), Relaxed, Relaxed) {
            Ok(_) => file.into_raw_fd(),
            Err(other_threads) => other_threads,
        };
        self.if_still_ours(current).ok_or(Errno::STALE)
    }
}

/// Moves a descriptor near the top of the usual range, so that the program's own get the numbers that they would.
fn out_of_the_way(file: OwnedFd) -> OwnedFd {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1024) as i32;
    [limit - 1, limit - 16, 3]
        .into_iter()
        .find_map(|from| rustix::io::fcntl_dupfd_cloexec(&file, from.max(3)).ok())
        .unwrap_or(file)
}
