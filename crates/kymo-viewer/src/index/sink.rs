//! Lets many threads append to one file, each knowing at once where its bytes will be.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

const EXTENT_BYTES: usize = 64 << 10;

pub struct SharedFile<'a> {
    file: &'a File,
    end: AtomicU64,
    error: OnceLock<io::Error>,
}

impl<'a> SharedFile<'a> {
    pub fn new(file: &'a File) -> Self {
        // Nothing starts at 0, which means an empty tree.
        Self { file, end: AtomicU64::new(1), error: OnceLock::new() }
    }

    pub fn sink(&self) -> Sink<'_> {
        Sink { shared: self, start: 0, room: 0, buffer: Vec::new() }
    }

    /// The offset after the last extent, or the error of the first failed write.
    pub fn finish(self) -> io::Result<u64> {
        self.error.into_inner().map_or(Ok(self.end.into_inner()), Err)
    }
}

/// Fills one extent of the file at a time.
pub struct Sink<'a> {
    shared: &'a SharedFile<'a>,
    start: u64,
    room: usize,
    buffer: Vec<u8>,
}

impl Sink<'_> {
    /// A new sink on the same file.
    pub fn another(&self) -> Self {
        self.shared.sink()
    }

    pub fn append(&mut self, bytes: &[u8]) -> u64 {
        if self.buffer.len() + bytes.len() > self.room {
            self.flush();
            self.room = EXTENT_BYTES.max(bytes.len());
            self.start = self.shared.end.fetch_add(self.room as u64, Ordering::Relaxed);
        }
        self.buffer.extend_from_slice(bytes);
        self.start + (self.buffer.len() - bytes.len()) as u64
    }

    fn flush(&mut self) {
        if let Err(error) = self.shared.file.write_all_at(&self.buffer, self.start) {
            let _ = self.shared.error.set(error);
        }
        self.buffer.clear();
    }
}

impl Drop for Sink<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}
