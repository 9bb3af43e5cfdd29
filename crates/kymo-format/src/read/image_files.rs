//! Where one image's files are. They may move into the launch's rank file at any moment, and are followed there.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::rank_file::RankFile;
use super::section::Section;
use super::{index, scan};
use crate::fact::Fact;
use crate::layout;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImageFiles {
    /// The stream's path in the launch's directory.
    #[serde(with = "super::path_bytes")]
    in_directory: PathBuf,
    /// The stream's place in the rank file, if it was there when the launch was opened.
    in_rank_file: Option<Range<u64>>,
}

/// Each is an error of kind `NotFound` where the image has no such file.
pub(super) struct OpenFiles {
    pub stream: io::Result<Section>,
    pub live: io::Result<Section>,
    pub armnn: io::Result<Section>,
    /// Only if it can be trusted.
    pub index: Option<Section>,
}

impl ImageFiles {
    pub(super) fn new(in_directory: PathBuf, in_rank_file: Option<Range<u64>>) -> Self {
        Self { in_directory, in_rank_file }
    }

    /// Tells the image from all others, and stays the same when its files move.
    pub fn key(&self) -> &Path {
        &self.in_directory
    }

    /// The file that holds its stream.
    pub fn stream(&self) -> PathBuf {
        self.file(layout::STREAM_EXTENSION)
    }

    /// The file that holds, or would hold, its live file.
    pub fn live(&self) -> PathBuf {
        self.file(layout::LIVE_EXTENSION)
    }

    pub(super) fn file(&self, extension: &str) -> PathBuf {
        match self.in_rank_file {
            Some(_) => layout::rank_file(self.directory()),
            None => self.in_directory.with_extension(extension),
        }
    }

    /// Whether it is in a rank file, and so has ended.
    pub fn is_finished(&self) -> bool {
        self.in_rank_file.is_some()
    }

    /// The host and pid in the name, for when the stream no longer tells them.
    pub fn host_and_pid(&self) -> Option<(String, u32)> {
        let mut parts = self.in_directory.file_stem()?.to_str()?.rsplitn(3, '.').skip(1);
        let pid = parts.next()?.parse().ok()?;
        Some((parts.next()?.to_owned(), pid))
    }

    /// Calls `visit` with the facts in a part of the stream. Returns where the last whole chunk there ends.
    pub fn read_facts(&self, part: Range<u64>, visit: impl FnMut(Fact)) -> io::Result<u64> {
        scan::facts(&self.open_stream()?, part, visit)
    }

    /// The same, for a reader that keeps a stream of a launch's directory open.
    pub fn read_facts_from(stream: &File, part: Range<u64>, visit: impl FnMut(Fact)) -> io::Result<u64> {
        scan::facts(&stream.try_clone()?.into(), part, visit)
    }

    /// Checks the whole stream. `None` if anything is wrong with it.
    pub fn build_index(&self) -> Option<Vec<u8>> {
        index::build(&self.open_stream().ok()?)
    }

    pub(super) fn open_stream(&self) -> io::Result<Section> {
        match &self.in_rank_file {
            Some(place) => Ok(Section::open(&self.stream())?.part(place.clone())),
            None => match Section::open(&self.in_directory) {
                Err(error) if error.kind() == ErrorKind::NotFound => self.open().stream,
                opened => opened,
            },
        }
    }

    pub(super) fn open(&self) -> OpenFiles {
        let left_behind = if self.is_finished() {
            None
        } else {
            // The stream is the first to leave the directory. If it is still there, the others had not left before.
            let [live, armnn, stream] = [layout::LIVE_EXTENSION, layout::ARMNN_EXTENSION, layout::STREAM_EXTENSION]
                .map(|extension| Section::open(&self.file(extension)));
            let has_left = stream.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
            let files = OpenFiles { stream, live, armnn, index: None };
            if !has_left {
                return files;
            }
            Some(files)
        };
        let name = |extension| {
            self.in_directory.with_extension(extension).file_name().unwrap_or_default().to_string_lossy().into_owned()
        };
        let moved = RankFile::open(self.directory()).and_then(|file| {
            Ok(OpenFiles {
                stream: Ok(file.member(&name(layout::STREAM_EXTENSION))?),
                live: file.member(&name(layout::LIVE_EXTENSION)),
                armnn: file.member(&name(layout::ARMNN_EXTENSION)),
                index: file.member(&name(layout::INDEX_EXTENSION)).ok().filter(|_| file.is_unmodified),
            })
        });
        moved.unwrap_or_else(|error| {
            let absent = || Err(ErrorKind::NotFound.into());
            left_behind.unwrap_or_else(|| OpenFiles {
                stream: Err(error),
                live: absent(),
                armnn: absent(),
                index: None,
            })
        })
    }

    fn directory(&self) -> &Path {
        self.in_directory.parent().unwrap_or(&self.in_directory)
    }
}
