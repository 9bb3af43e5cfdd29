//! The `process` backend: what the kernel counts for every process.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kymo_format::counters::{self, Value};
use rustix::fd::{BorrowedFd, IntoRawFd};
use rustix::fs::OFlags;

use super::built_in::{Selected, seconds, write_unavailable};
use crate::arch::page_bytes;
use crate::os::text::{self, CStrBuffer};
use crate::os::{bare_thread, file, idle_helper, usage};
use crate::recorder::Image;

/// Counters that were said to be unavailable, as bits by id.
static REPORTED_UNAVAILABLE: AtomicU64 = AtomicU64::new(0);
/// The highest totals so far. kymo's own I/O is subtracted a moment after the kernel counts it, which must not make a
/// total fall.
static HIGHEST_IO_BYTES: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

pub fn after_fork() {
    HIGHEST_IO_BYTES.iter().chain([&REPORTED_UNAVAILABLE]).for_each(|word| word.store(0, Relaxed));
}

/// A descriptor plus one, or 0 until it is opened. It is not closed when dropped, since a helper's table goes with it.
#[derive(Default, zerocopy::FromZeros)]
struct ProcFile(i32);

impl ProcFile {
    fn read<'a>(&mut self, path: core::fmt::Arguments, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        if self.0 == 0 {
            self.0 =
                file::open(CStrBuffer::<48>::new().format(path).as_c_str(), OFlags::RDONLY).ok()?.into_raw_fd() + 1;
        }
        // SAFETY: opened by this thread, and not closed since.
        let length = rustix::io::pread(unsafe { BorrowedFd::borrow_raw(self.0 - 1) }, &mut *buffer, 0).ok()?;
        buffer.get(..length)
    }

    /// Bytes read and written, from an `io` file.
    fn read_io(&mut self, path: core::fmt::Arguments) -> Option<[u64; 2]> {
        let mut buffer = [0; 256];
        let mut lines = self.read(path, &mut buffer)?.split(|&byte| byte == b'\n');
        let mut next = |label: &[u8]| text::number(lines.next()?.strip_prefix(label)?, 10);
        Some([next(b"rchar:")?, next(b"wchar:")?])
    }
}

#[derive(Default, zerocopy::FromZeros)]
pub struct ProcFiles {
    memory: ProcFile,
    io: ProcFile,
    helper_io: ProcFile,
}

impl ProcFiles {
    pub fn close(self) {
        for ProcFile(kept) in [self.memory, self.io, self.helper_io].into_iter().filter(|kept| kept.0 != 0) {
            // SAFETY: opened by this thread, and used no more.
            unsafe { rustix::io::close(kept - 1) };
        }
    }

    /// The first thread's own file is empty once that thread has ended, so this is the calling thread's.
    fn resident_bytes(&mut self) -> Option<u64> {
        let mut buffer = [0; 128];
        let line = self.memory.read(format_args!("/proc/thread-self/statm"), &mut buffer)?;
        Some(text::number(line.split(|&byte| byte == b' ').nth(1)?, 10)? * page_bytes() as u64)
    }

    /// Without what kymo itself reads and writes.
    fn program_io(&mut self, image: &Image) -> Option<[u64; 2]> {
        let helper = bare_thread::HELPER.tid().map_or(0, |tid| tid.0);
        let helper = format_args!("/proc/self/task/{helper}/io");
        let helper_io = idle_helper::is_active().then(|| self.helper_io.read_io(helper)).flatten();
        let [helper_read, helper_written] = helper_io.unwrap_or_default();
        let [read, written] = self.io.read_io(format_args!("/proc/self/io"))?;
        let own_written = helper_written + image.stream.bytes_from_program_threads();
        let [most_read, most_written] = &HIGHEST_IO_BYTES;
        let rising = |most: &AtomicU64, bytes: u64| most.fetch_max(bytes, Relaxed).max(bytes);
        Some([
            rising(most_read, read.saturating_sub(helper_read)),
            rising(most_written, written.saturating_sub(own_written)),
        ])
    }
}

pub fn read(image: &Image, selected: Selected, files: &mut ProcFiles, add: &mut impl FnMut(u32, Value)) {
    let usage = usage::of(libc::RUSAGE_SELF);
    add(counters::CPU_TIME, seconds(usage.user_ns + usage.system_ns));
    add(counters::SYSTEM_TIME, seconds(usage.system_ns));
    let mut count = |id: u32, count: Option<u64>| match count {
        Some(count) => add(id, Value::Integer(count as i64)),
        None if selected.has(id) && REPORTED_UNAVAILABLE.fetch_or(1 << id, Relaxed) >> id & 1 == 0 => {
            write_unavailable(image, id, b"its file in /proc cannot be read");
        }
        None => {}
    };
    count(counters::RSS, selected.has(counters::RSS).then(|| files.resident_bytes()).flatten());
    count(counters::MINOR_FAULTS, Some(usage.minor_faults));
    count(counters::MAJOR_FAULTS, Some(usage.major_faults));
    count(counters::VOLUNTARY_SWITCHES, Some(usage.voluntary_switches));
    count(counters::INVOLUNTARY_SWITCHES, Some(usage.involuntary_switches));
    if selected.has(counters::READ_BYTES) || selected.has(counters::WRITTEN_BYTES) {
        let bytes = files.program_io(image);
        count(counters::READ_BYTES, bytes.map(|[read, _]| read));
        count(counters::WRITTEN_BYTES, bytes.map(|[_, written]| written));
    }
}
