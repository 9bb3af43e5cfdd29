//! Reading an image again and again while it grows, each time only what is new.

use std::io::{self, ErrorKind};

use super::{ImageFiles, slots, stream};
use crate::chunk::Header;
use crate::file;

pub struct Follower {
    pub files: ImageFiles,
    read_up_to: u64,
    /// Bytes of the stream that were skipped so far.
    pub damaged_bytes: u64,
}

impl Follower {
    pub fn new(files: ImageFiles) -> Self {
        Self { files, read_up_to: 0, damaged_bytes: 0 }
    }

    /// Calls `visit` with the chunks that the stream has gained, and then with the open ones, whose `last_tick` is
    /// `u64::MAX`. So a chunk comes many times as it grows, and a shorter copy may follow a longer one.
    pub fn read_on(&mut self, mut visit: impl FnMut(&Header, &[u8])) -> io::Result<()> {
        // Slots first: a chunk that leaves its slot after this is in the stream when that is read.
        let open = match file::open(&self.files.live) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(slots::Slots::default()),
            file => file.and_then(|file| slots::read(&file)),
        };
        stream::scan_part(&file::open(&self.files.stream)?, self.read_up_to..u64::MAX, |header, offset, records| {
            self.damaged_bytes += offset - size_of::<Header>() as u64 - self.read_up_to;
            self.read_up_to = offset + records.len() as u64;
            visit(header, records);
        })?;
        for (header, records) in open?.chunks {
            visit(&Header { last_tick: u64::MAX, ..header }, &records);
        }
        Ok(())
    }
}
