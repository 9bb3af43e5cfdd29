//! Turns the directory of a finished launch into its one rank file, since quotas count inodes.
//!
//! The launch's files become the *members* of the rank file, byte for byte:
//!
//! ```text
//! longest stream │ contents │ other files … │ an index for each stream │ contents │ settings
//! ```
//!
//! The longest stream is not copied. The rest is appended to it, and it is renamed. The contents are one chunk of kind
//! `CONTENTS`: the file's time of modification in seconds, and then each member's name and length. They are stored twice,
//! so that no one damaged place loses the members. The settings come last, where a descendant that starts later finds
//! them with one read, and then makes the directory again.
//!
//! The index of `NAME.stream` is the member `NAME.index`, and holds all that opening would learn from reading the whole
//! stream. It is a run of deflated chunks, numbered by `sequence`, with their count in `thread`. Those of kind
//! `INDEXED_FACTS` hold the stream's facts in order. Those of kind `INDEXED_CHUNKS` hold, for each of its other chunks, the
//! header and then the 64-bit offset of the stored bytes.
//!
//! # Why a kill loses nothing here
//!
//! Until the rename the directory has all its files, and a reader of the stream stops at the contents. From the rename on
//! the rank file has them all, and a reader ignores a file of the directory that is also a member. Only then is anything
//! removed, the streams first. A reader that finds a stream gone looks in the rank file.
//!
//! # Why an index hides no damage
//!
//! A stream gets an index only if all its chunks are sound. The file's time of modification is then set to a whole second
//! in the past, which the contents repeat. Any later write, cut or plain copy changes that time, and a reader then ignores
//! the index and checks every chunk, whatever it is asked for. Only storage that corrupts a file silently leaves the
//! time alone. So a chunk that the index leads to is still checked when it is read.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::chunk::{Header, Kind};
use crate::read::Launch;
use crate::{file, layout, limits, settings, wire};

/// A launch with more than this beside its longest stream keeps its directory, since the job waits for the copying.
const MOST_COPIED_BYTES: u64 = 64 << 20;

/// A file of the launch's directory.
struct Original {
    path: PathBuf,
    size: u64,
}

impl Original {
    fn is_stream(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == layout::STREAM_EXTENSION)
    }
}

/// Returns whether it made a rank file. It does so only for a launch of one process, which has exited.
///
/// `flush` must send a file to its file system's server, and return any error. After an error the directory is whole.
pub fn to_rank_file(launch: &Launch, flush: impl FnOnce(&File) -> io::Result<()>) -> io::Result<bool> {
    let mut originals = Vec::new();
    for entry in fs::read_dir(&launch.directory)? {
        let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
        if !metadata.is_file() {
            return Ok(false);
        }
        originals.push(Original { path, size: metadata.len() });
    }
    // The streams first, from the longest, and the settings last.
    originals.sort_by_key(|it| (it.path.ends_with(layout::SETTINGS), !it.is_stream(), std::cmp::Reverse(it.size)));
    let [longest, others @ .., settings] = &originals[..] else { return Ok(false) };
    let is_possible = longest.is_stream()
        && is_one_exited_process(launch, &originals)
        && (settings.path.ends_with(layout::SETTINGS) && settings.size == settings::FILE_BYTES as u64)
        && others.iter().map(|it| it.size).sum::<u64>() <= MOST_COPIED_BYTES;
    if !is_possible {
        return Ok(false);
    }

    let copy = |original: &Original| Ok((original.path.clone(), file::read(&original.path, &limits::LIST_BYTES)?));
    let mut members = others.iter().map(copy).collect::<io::Result<Vec<_>>>()?;
    for files in &launch.images {
        members.extend(files.build_index().map(|index| (files.key().with_extension(layout::INDEX_EXTENSION), index)));
    }
    members.push(copy(settings)?);

    let mut file = File::options().append(true).custom_flags(libc::O_NOFOLLOW).open(&longest.path)?;
    let modified_s = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(1);
    let written = file.write_all(&appendix(longest, &members, modified_s)).and_then(|()| flush(&file)).and_then(|()| {
        // Where the time cannot be set, readers only do without the index.
        _ = file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(modified_s));
        fs::rename(&longest.path, layout::rank_file(&launch.directory))
    });
    if let Err(error) = written {
        // NFS may report a rename as failed that it has done, so the stream is cut only if it is still in its place.
        if longest.path.exists() {
            _ = file.set_len(longest.size);
        }
        return Err(error);
    }
    drop(file);
    for original in &originals[1..] {
        _ = fs::remove_file(&original.path);
    }
    // This fails if a descendant has begun to record there.
    _ = fs::remove_dir(&launch.directory);
    Ok(true)
}

/// Only the launched process is known to be dead. Each of its images keeps its live file, but for one that exits.
fn is_one_exited_process(launch: &Launch, originals: &[Original]) -> bool {
    let Some(end) = launch.end.filter(|_| !launch.has_rank_file) else { return false };
    let is_there = |path: &Path| originals.iter().any(|original| original.path == path);
    let is_listed = |stream: &Original| launch.images.iter().any(|files| files.key() == stream.path);
    let pids = || launch.images.iter().map(|files| files.host_and_pid().map(|(_, pid)| pid));
    pids().all(|pid| pid == Some(end.pid))
        && originals.iter().filter(|it| it.is_stream()).all(is_listed)
        && launch.images.iter().all(|files| is_there(files.key()))
        && launch.images.iter().any(|files| !is_there(&files.live()))
}

/// All that follows the longest stream.
fn appendix(longest: &Original, members: &[(PathBuf, Vec<u8>)], modified_s: u64) -> Vec<u8> {
    let records = wire::to_vec(|writer| {
        writer.number(modified_s);
        let sizes = members.iter().map(|(path, bytes)| (path, bytes.len() as u64));
        for (path, size) in [(&longest.path, longest.size)].into_iter().chain(sizes) {
            writer.bytes(path.file_name().unwrap_or_default().to_string_lossy().as_bytes());
            writer.number(size);
        }
    });
    let contents = Header::new(Kind::CONTENTS, 0, 0, 0).to_chunk(&records, 0);
    let mut parts = Vec::from_iter(members.iter().map(|(_, bytes)| &bytes[..]));
    parts.insert(parts.len() - 1, &contents);
    parts.insert(0, &contents);
    parts.concat()
}

#[cfg(test)]
mod tests;
