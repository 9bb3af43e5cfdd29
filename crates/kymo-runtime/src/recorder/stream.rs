//! Appending chunks to the image's stream.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

use kymo_clock::Clock;
use kymo_format::chunk::{HEADER_BYTES, Header, Kind};
use rustix::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use rustix::fs::OFlags;
use rustix::io::{Errno, IoSlice};
use rustix::process::{Resource, getrlimit};
use zerocopy::IntoBytes;

use crate::os::bare_thread::{self, HELPER};
use crate::os::descriptors::{self, DescriptorTable};
use crate::os::{Tid, file};

const APPEND: OFlags = OFlags::WRONLY.union(OFlags::APPEND);
const NO_DESCRIPTOR: i32 = -1;
/// A local file system opens and closes a file in a tenth of this, and one with a server takes several times as long.
const SLOW_OPEN_US: u64 = 100;
/// One slow open may be a preemption.
const MOST_SLOW_OPENS: u32 = 2;

thread_variable!(HAS_APPENDED_RECORDS: bool);

/// Whether the calling thread of the program's has stored a chunk of anything but facts.
pub fn has_thread_appended_records() -> bool {
    HAS_APPENDED_RECORDS.get()
}

/// Why a chunk was not stored, as `Losses::cause` has it.
#[derive(Clone, Copy)]
pub struct LossCause(pub u64);

impl From<Errno> for LossCause {
    fn from(errno: Errno) -> Self {
        Self(errno.raw_os_error() as u64)
    }
}

pub struct Stream {
    path: &'static CStr,
    identity: (u64, u64),
    clock: &'static Clock,
    /// The descriptor that created the file. It is in the program's table, so it is closed before the program's code
    /// runs.
    first_descriptor: AtomicI32,
    /// In kymo's own table, where it stays open: on a parallel file system each open is a request to the one metadata
    /// server.
    kept_descriptor: AtomicI32,
    /// How many opens in a row were slow. A single-threaded program opens the file for each chunk. After too many slow
    /// opens it hands its chunks to kymo's file thread, as programs with threads always do.
    slow_opens: AtomicU32,
    bytes: AtomicU64,
    bytes_from_program_threads: AtomicU64,
}

impl Stream {
    /// While the process has one thread. [`Self::finish_start`] must follow before the program's code runs.
    pub fn create(path: &'static CStr, clock: &'static Clock) -> Result<Self, Errno> {
        let file = file::open(path, APPEND | OFlags::CREATE | OFlags::EXCL)?;
        let status = rustix::fs::fstat(&file)?;
        Ok(Self {
            path,
            identity: (status.st_dev, status.st_ino),
            clock,
            first_descriptor: AtomicI32::new(file.into_raw_fd()),
            kept_descriptor: AtomicI32::new(NO_DESCRIPTOR),
            slow_opens: AtomicU32::new(0),
            bytes: AtomicU64::new(0),
            bytes_from_program_threads: AtomicU64::new(0),
        })
    }

    pub fn finish_start(&self) {
        if let first @ 0.. = self.first_descriptor.swap(NO_DESCRIPTOR, Relaxed) {
            // SAFETY: the descriptor is this stream's, which no longer refers to it.
            drop(unsafe { OwnedFd::from_raw_fd(first) });
        }
    }

    /// In a new table of kymo's own. The stream is opened at once, since the program may yet change its root.
    pub fn move_to_new_table(&self, inherited: Option<i32>) {
        self.kept_descriptor.store(inherited.unwrap_or(NO_DESCRIPTOR), Relaxed);
        let _ = self.kept();
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// The bytes of kymo's that `/proc/self/io` counts as the program's: all that the helper did not write itself.
    pub fn bytes_from_program_threads(&self) -> u64 {
        self.bytes_from_program_threads.load(Relaxed)
    }

    /// Call it after a write to any of the image's files.
    pub fn count_written_bytes(&self, bytes: u64) {
        if HELPER.tid() != Some(Tid::current()) {
            self.bytes_from_program_threads.fetch_add(bytes, Relaxed);
        }
    }

    /// A network file system holds writes back until some descriptor of the file is closed, and only then reports that
    /// the disk was full.
    pub fn send_to_server(&self) -> Result<(), Errno> {
        let send = |table| match table {
            DescriptorTable::Kymo => {
                self.kept().and_then(|file| rustix::io::fcntl_dupfd_cloexec(file, 0)).map_or(Ok(()), file::close)
            }
            DescriptorTable::Program => Ok(()),
        };
        self.in_fastest_table(send)
    }

    /// Whether the file has less than was written to it without an error.
    pub fn has_lost_writes(&self) -> bool {
        rustix::fs::stat(self.path).is_ok_and(|status| (status.st_size as u64) < self.bytes())
    }

    pub fn append(&self, header: &Header, records: &[u8]) -> Result<(), LossCause> {
        let parts = [IoSlice::new(header.as_bytes()), IoSlice::new(records)];
        let length = (HEADER_BYTES + records.len()) as u64;
        let write_in = |table| match table {
            DescriptorTable::Kymo => Ok(self.kept().and_then(|file| self.write(file, &parts, length))),
            DescriptorTable::Program => self.with_new_descriptor(|file| self.write(file, &parts, length)),
        };
        if header.kind != Kind::FACTS && bare_thread::current().is_none() {
            HAS_APPENDED_RECORDS.set(true);
        }
        // The program may have lost the right to open the file, while kymo's threads have it open.
        Ok(self.in_fastest_table(write_in).or_else(|_| descriptors::with_kymo_table(write_in))??)
    }

    fn in_fastest_table<T>(&self, work: impl FnOnce(DescriptorTable) -> T) -> T {
        match self.slow_opens.load(Relaxed) < MOST_SLOW_OPENS {
            true => descriptors::with_private_table(work),
            false => descriptors::with_kymo_table(work),
        }
    }

    fn write(&self, file: BorrowedFd, parts: &[IoSlice], length: u64) -> Result<(), Errno> {
        let end = self.bytes.fetch_add(length, Relaxed) + length;
        // Something else may have made the file longer.
        let true_end = || end.max(rustix::fs::fstat(file).map_or(0, |status| status.st_size as u64 + length));
        // One call, so that chunks of different threads cannot interleave.
        let result = match getrlimit(Resource::Fsize).current {
            Some(limit) if true_end() > limit => Err(Errno::FBIG),
            _ => rustix::io::retry_on_intr(|| rustix::io::writev(file, parts)),
        };
        let written = result.unwrap_or(0) as u64;
        self.bytes.fetch_sub(length - written, Relaxed);
        self.count_written_bytes(written);
        result.and(if written == length { Ok(()) } else { Err(Errno::NOSPC) })
    }

    /// The outer error says that the file could not be opened.
    fn with_new_descriptor(
        &self,
        work: impl FnOnce(BorrowedFd) -> Result<(), Errno>,
    ) -> Result<Result<(), Errno>, Errno> {
        if let first @ 0.. = self.first_descriptor.load(Relaxed) {
            // SAFETY: it is open until the start is over.
            return Ok(work(unsafe { BorrowedFd::borrow_raw(first) }));
        }
        let before_open = self.clock.microseconds();
        let file = self.open()?;
        let open_us = self.clock.microseconds().saturating_sub(before_open);
        let result = work(file.as_fd());
        let before_close = self.clock.microseconds();
        let closed = file::close(file);
        let is_slow = open_us + self.clock.microseconds().saturating_sub(before_close) > SLOW_OPEN_US;
        self.slow_opens.store(if is_slow { self.slow_opens.load(Relaxed) + 1 } else { 0 }, Relaxed);
        Ok(result.and(closed))
    }

    /// Fails if some other file has taken the stream's name.
    pub fn open(&self) -> Result<OwnedFd, Errno> {
        let file = file::open(self.path, APPEND)?;
        let status = rustix::fs::fstat(&file)?;
        if (status.st_dev, status.st_ino) == self.identity { Ok(file) } else { Err(Errno::STALE) }
    }

    /// Only in kymo's own table.
    fn kept(&self) -> Result<BorrowedFd<'static>, Errno> {
        if self.kept_descriptor.load(Relaxed) == NO_DESCRIPTOR {
            let file = self.open()?;
            if self.kept_descriptor.compare_exchange(NO_DESCRIPTOR, file.as_raw_fd(), Relaxed, Relaxed).is_ok() {
                core::mem::forget(file);
            }
        }
        // SAFETY: it stays open for as long as the table lasts.
        Ok(unsafe { BorrowedFd::borrow_raw(self.kept_descriptor.load(Relaxed)) })
    }
}
