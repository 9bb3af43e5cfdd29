//! A look inside glibc's `FILE`, whose start is fixed by the inline functions in its headers.

use core::ffi::c_int;

use crate::os;

const HAS_DESCRIPTOR: c_int = 0x2000;

#[derive(Clone, Copy)]
#[repr(C)]
struct Start {
    flags: c_int,
    read_next: u64,
    read_end: u64,
    read_base: u64,
    write_base: u64,
    write_next: u64,
    _others: [u64; 8],
    descriptor: c_int,
}

/// A `FILE *` that the program passed or was given: null, or open.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Stream(*const Start);

impl os::wrapped::Failure for Stream {
    const FAILURE: Self = Self(core::ptr::null());
}

unsafe extern "C" {
    static mut stdin: Stream;
    static mut stdout: Stream;
}

/// How far a stream has been read.
#[derive(Clone, Copy)]
pub struct Position {
    /// `None` for a pipe or a terminal.
    in_file: Option<u64>,
    buffer: Start,
}

impl Stream {
    pub fn input() -> Self {
        // SAFETY: reads the pointer, as `scanf` does.
        unsafe { stdin }
    }

    pub fn output() -> Self {
        // SAFETY: reads the pointer, as `printf` does.
        unsafe { stdout }
    }

    #[inline(always)]
    fn start(self) -> Option<Start> {
        // SAFETY: an open stream has these fields. Another thread may be changing them, so they are only counted with.
        let start = (!self.0.is_null()).then(|| unsafe { self.0.read() })?;
        (start.flags & HAS_DESCRIPTOR != 0 && start.descriptor >= 0).then_some(start)
    }

    /// `None` for a stream in memory, or of the program's own functions.
    #[inline(always)]
    pub fn descriptor(self) -> Option<c_int> {
        self.start().map(|start| start.descriptor)
    }

    pub fn has_output_waiting(self) -> bool {
        self.start().is_some_and(|start| start.write_next > start.write_base)
    }

    pub fn position(self) -> Option<Position> {
        let buffer = self.start()?;
        // SAFETY: a seek by 0 changes nothing.
        let offset = unsafe { os::syscall(libc::SYS_lseek, [buffer.descriptor as usize, 0, libc::SEEK_CUR as usize]) };
        Some(Position { in_file: offset.ok().and_then(|offset| (offset as u64).checked_sub(buffer.unread())), buffer })
    }
}

impl Start {
    fn unread(&self) -> u64 {
        self.read_end.saturating_sub(self.read_next)
    }
}

impl Position {
    /// Without a file position only the buffer tells, and it can hide a refill.
    pub fn bytes_since(self, earlier: Self) -> u64 {
        let (before, after) = (earlier.buffer, self.buffer);
        match self.in_file.zip(earlier.in_file) {
            Some((now, then)) => now.saturating_sub(then),
            None if after.read_end == before.read_end && after.read_next > before.read_next => {
                after.read_next - before.read_next
            }
            None if after.read_end == before.read_end && after.read_next == before.read_next && after.unread() > 1 => 0,
            None => before.unread() + after.read_next.saturating_sub(after.read_base),
        }
    }
}
