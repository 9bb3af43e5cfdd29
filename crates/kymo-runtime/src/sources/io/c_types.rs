//! The pointers that the wrappers look through. Only the C library's callers make them, so each is as valid as it
//! requires.
//!
//! The first fields of glibc's `FILE` cannot change, since the inline functions in its headers use them.

use core::ffi::{c_char, c_int};

use crate::os;

const HAS_DESCRIPTOR: c_int = 0x2000;

#[derive(Clone, Copy)]
#[repr(C)]
struct FileFields {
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
pub struct CFile(*const FileFields);

impl os::wrapped::Failure for CFile {
    const FAILURE: Self = Self(core::ptr::null());
}

/// A C string that the program passed or was given, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CText(*const c_char);

impl os::wrapped::Failure for CText {
    const FAILURE: Self = Self(core::ptr::null());
}

impl CText {
    /// `None` if it is null.
    pub fn length(self) -> Option<usize> {
        // SAFETY: it is a C string.
        (!self.0.is_null()).then(|| unsafe { libc::strlen(self.0) })
    }
}

/// A `DIR *` that the program passed: null, or open.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CDirectory(*mut libc::DIR);

impl CDirectory {
    /// -1 if it is null.
    pub fn descriptor(self) -> c_int {
        // SAFETY: it is open.
        if self.0.is_null() { -1 } else { unsafe { libc::dirfd(self.0) } }
    }
}

unsafe extern "C" {
    static mut stdin: CFile;
    static mut stdout: CFile;
}

/// How far a stream has been read.
#[derive(Clone, Copy)]
pub struct ReadPosition {
    /// `None` for a pipe or a terminal.
    in_file: Option<u64>,
    buffer: FileFields,
}

impl CFile {
    pub fn input() -> Self {
        // SAFETY: reads the pointer, as `scanf` does.
        unsafe { stdin }
    }

    pub fn output() -> Self {
        // SAFETY: reads the pointer, as `printf` does.
        unsafe { stdout }
    }

    #[inline(always)]
    fn fields(self) -> Option<FileFields> {
        // SAFETY: an open stream has these fields. Another thread may be changing them, so they are only counted with.
        let fields = (!self.0.is_null()).then(|| unsafe { self.0.read() })?;
        (fields.flags & HAS_DESCRIPTOR != 0 && fields.descriptor >= 0).then_some(fields)
    }

    /// `None` for a stream in memory, or of the program's own functions.
    #[inline(always)]
    pub fn descriptor(self) -> Option<c_int> {
        self.fields().map(|fields| fields.descriptor)
    }

    pub fn has_output_waiting(self) -> bool {
        self.fields().is_some_and(|fields| fields.write_next > fields.write_base)
    }

    pub fn position(self) -> Option<ReadPosition> {
        let buffer = self.fields()?;
        // SAFETY: a seek by 0 changes nothing.
        let offset = unsafe { os::syscall(libc::SYS_lseek, [buffer.descriptor as usize, 0, libc::SEEK_CUR as usize]) };
        Some(ReadPosition {
            in_file: offset.ok().and_then(|offset| (offset as u64).checked_sub(buffer.unread())),
            buffer,
        })
    }
}

impl FileFields {
    fn unread(&self) -> u64 {
        self.read_end.saturating_sub(self.read_next)
    }
}

impl ReadPosition {
    /// A pipe has no file position, so only the buffer's pointers tell. If it was refilled more than once, this counts
    /// too little.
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
