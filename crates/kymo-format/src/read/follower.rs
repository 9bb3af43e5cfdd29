//! Reading an image again and again while it grows, each time only what is new.

use std::io::{self, ErrorKind};

use super::{ImageFiles, scan, slots};
use crate::chunk::{HEADER_BYTES, Header};
use crate::codec;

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
        let files = self.files.open();
        // Slots first: a chunk that leaves its slot after this is in the stream when that is read.
        let open = match files.live {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(slots::Slots::default()),
            file => file.and_then(|file| slots::read(&file)),
        };
        scan::chunks(&files.stream?, self.read_up_to..u64::MAX, |header, offset, stored| {
            self.damaged_bytes += offset - HEADER_BYTES as u64 - self.read_up_to;
            self.read_up_to = offset + stored.len() as u64;
            match codec::records(header, stored) {
                Ok(records) => visit(header, &records),
                Err(_) => self.damaged_bytes += stored.len() as u64,
            }
        })?;
        for (header, stored) in open?.chunks {
            if let Ok(records) = codec::records(&header, &stored) {
                visit(&header, &records);
            }
        }
        Ok(())
    }
}
