//! Finding the members of a rank file, whose layout is in [`crate::finish`].

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, StatxFlags};

use super::scan;
use super::section::Section;
use crate::chunk::HEADER_BYTES;
use crate::wire::Reader;
use crate::{file, layout};

/// Holds the settings and the contents of any usual launch, so that one read finds them.
const TAIL_BYTES: u64 = 4096;

pub struct RankFile {
    file: Section,
    /// Names, and places that lie within the file and do not overlap.
    pub members: Vec<(String, Range<u64>)>,
    /// Whether some of its members, or both lists of them, are lost.
    pub is_cut: bool,
    /// Whether it still has the time of modification that it was given once all its chunks had been checked.
    pub is_unmodified: bool,
}

/// Whether a launch has a finished rank file, and not only the empty one that claims its rank.
pub fn has_rank_file(launch_directory: &Path) -> bool {
    open_finished(launch_directory).is_ok()
}

fn open_finished(launch_directory: &Path) -> io::Result<(File, Metadata)> {
    let (file, mut metadata) = file::open_with_metadata(&layout::rank_file(launch_directory))?;
    if metadata.len() == 0 {
        // This host may remember the size of the empty file, which another has replaced since.
        _ = rustix::fs::statx(&file, "", AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC, StatxFlags::BASIC_STATS);
        metadata = file.metadata()?;
    }
    if metadata.len() > 0 { Ok((file, metadata)) } else { Err(ErrorKind::NotFound.into()) }
}

impl RankFile {
    /// An error of kind `NotFound` if there is none, or only the empty one of a launch that has not finished.
    pub fn open(launch_directory: &Path) -> io::Result<Self> {
        let (file, metadata) = open_finished(launch_directory)?;
        let size = metadata.len();
        let file = Section::from(file).part(0..size);
        let contents_from = |start| scan::chunks(&file, start..size, |_, _, _| {}).map(|scan| scan.contents);
        let contents = match contents_from(size.saturating_sub(TAIL_BYTES))? {
            None => contents_from(0)?,
            found => found,
        };
        Ok(contents.and_then(|contents| Self::listed_in(&contents, &file, &metadata)).unwrap_or_else(|| {
            // It began as a stream, so that much can be read without a list.
            let members = vec![(format!("unknown.{}", layout::STREAM_EXTENSION), 0..size)];
            Self { file, members, is_cut: true, is_unmodified: false }
        }))
    }

    fn listed_in(contents: &[u8], file: &Section, metadata: &Metadata) -> Option<Self> {
        let (mut reader, size) = (Reader::new(contents), metadata.len());
        let modified_s = reader.number().ok()?;
        let (mut members, mut end) = (Vec::new(), 0_u64);
        while !reader.is_empty() {
            let name = str::from_utf8(reader.bytes().ok()?).ok().filter(|name| !name.contains('/'))?;
            let length = reader.number().ok()?;
            let lists_before = usize::from(members.len() == 1) + usize::from(reader.is_empty());
            let start = end.checked_add((lists_before * (HEADER_BYTES + contents.len())) as u64)?;
            end = start.checked_add(length)?;
            members.push((name.to_owned(), start.min(size)..end.min(size)));
        }
        let is_unmodified = (metadata.mtime() as u64, metadata.mtime_nsec(), size) == (modified_s, 0, end);
        Some(Self { file: file.clone(), members, is_cut: end > size, is_unmodified })
    }

    pub fn place_of(&self, name: &str) -> Option<Range<u64>> {
        self.members.iter().find(|(member, _)| member == name).map(|(_, place)| place.clone())
    }

    /// An error of kind `NotFound` if it has no such member.
    pub fn member(&self, name: &str) -> io::Result<Section> {
        Ok(self.file.part(self.place_of(name).ok_or(ErrorKind::NotFound)?))
    }
}
