//! An open file of a launch, whether it lies in the launch's directory or is a member of its rank file.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::file;
use crate::limits::Limit;

/// Offsets count from its own start, so they stay right when the file moves into a rank file.
#[derive(Clone)]
pub struct Section {
    file: Arc<File>,
    /// `None` for a whole file, which may be growing.
    range: Option<Range<u64>>,
}

impl Section {
    pub fn open(path: &Path) -> io::Result<Self> {
        file::open(path).map(Self::from)
    }

    /// `range` must lie within this section.
    pub fn part(&self, range: Range<u64>) -> Self {
        Self { file: self.file.clone(), range: Some(self.start() + range.start..self.start() + range.end) }
    }

    fn start(&self) -> u64 {
        self.range.as_ref().map_or(0, |range| range.start)
    }

    /// As it is now.
    pub fn size(&self) -> io::Result<u64> {
        match &self.range {
            Some(range) => Ok(range.end - range.start),
            None => Ok(self.file.metadata()?.len()),
        }
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, self.start().checked_add(offset).ok_or(ErrorKind::UnexpectedEof)?)
    }

    /// All of it, unless it is longer than `limit`.
    pub fn read(&self, limit: &'static Limit) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; file::checked_size(self.size()?, limit)?];
        self.read_exact_at(&mut bytes, 0).map(|()| bytes)
    }
}

impl From<File> for Section {
    fn from(file: File) -> Self {
        Self { file: file.into(), range: None }
    }
}
