//! Finding the files of an experiment.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::chunk::Kind;
use crate::fact::{self, Fact, Notice};
use crate::manifest::Manifest;
use crate::settings::Settings;
use crate::{VERSION, file, layout, limits};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{} does not exist; name a directory that `kymo run` made", .0.display())]
    Missing(PathBuf),
    #[error("{} is not a kymo experiment; name a directory that `kymo run` made", .0.display())]
    NotAnExperiment(PathBuf),
    #[error("{} has format version {}, and this kymo reads up to {VERSION}; use a newer kymo", .0.display(), .1)]
    Newer(PathBuf, u32),
    #[error("{} is a link, through which kymo would write outside the experiment; put the directory itself there", .0.display())]
    Linked(PathBuf),
    #[error("cannot read {}: {}; check its permissions", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
}

pub struct Experiment {
    pub path: PathBuf,
    pub run_directory: PathBuf,
    pub launches: Vec<Launch>,
    /// One sentence for each file that could not be used.
    pub damage: Vec<String>,
}

/// What one `kymo run` recorded.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    #[serde(with = "super::path_bytes")]
    pub directory: PathBuf,
    pub settings: Option<Settings>,
    pub images: Vec<ImageFiles>,
    /// Present once the launched program has ended. It reads like an image's stream.
    pub end: Option<ImageFiles>,
    /// What holds for all of its images.
    pub notices: Vec<Notice>,
    damage: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImageFiles {
    #[serde(with = "super::path_bytes")]
    pub stream: PathBuf,
    #[serde(with = "super::path_bytes")]
    pub live: PathBuf,
}

impl ImageFiles {
    /// Calls `visit` with the facts in a part of the stream. Returns where the last whole chunk there ends.
    pub fn read_facts(&self, part: Range<u64>, visit: impl FnMut(Fact)) -> io::Result<u64> {
        Self::read_facts_from(&file::open(&self.stream)?, part, visit)
    }

    /// The same, for a reader that keeps the stream open.
    pub fn read_facts_from(stream: &std::fs::File, part: Range<u64>, mut visit: impl FnMut(Fact)) -> io::Result<u64> {
        let mut end = part.start;
        super::stream::scan_part(stream, part, |header, offset, records| {
            end = offset + records.len() as u64;
            if header.kind == Kind::FACTS {
                let _ = fact::decode(records, &mut visit);
            }
        })?;
        Ok(end)
    }

    /// The host and pid in the name, for when the stream no longer tells them.
    pub fn host_and_pid(&self) -> Option<(String, u32)> {
        let mut parts = self.stream.file_stem()?.to_str()?.rsplitn(3, '.').skip(1);
        let pid = parts.next()?.parse().ok()?;
        Some((parts.next()?.to_owned(), pid))
    }
}

impl Experiment {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let (mut experiment, directories) = Self::list(path)?;
        directories.iter().for_each(|directory| experiment.add_launch(directory, Launch::open(directory)));
        Ok(experiment)
    }

    pub fn add_launch(&mut self, directory: &Path, opened: Result<Launch, impl Display>) {
        match opened {
            Ok(mut launch) => {
                self.damage.append(&mut launch.damage);
                self.launches.push(launch);
            }
            Err(error) => self.damage.push(format!("{} cannot be read: {error}.", directory.display())),
        }
    }

    /// With no launches yet, but their directories, for a caller that opens those side by side.
    pub fn list(path: &Path) -> Result<(Self, Vec<PathBuf>), OpenError> {
        let mut damage = Vec::new();
        let run_directory = match Manifest::read(path) {
            Ok(manifest) if manifest.kymo_format > VERSION => {
                return Err(OpenError::Newer(path.into(), manifest.kymo_format));
            }
            Ok(manifest) if file::is_own_directory(&manifest.run_directory(path)) => manifest.run_directory(path),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(OpenError::Unreadable(path.into(), error));
            }
            _ if !path.exists() => return Err(OpenError::Missing(path.into())),
            manifest => match (only_run(path), manifest) {
                (Some(run), manifest) => {
                    damage.push(unusable(&path.join(layout::MANIFEST), manifest.err()));
                    run
                }
                (None, Ok(manifest)) => {
                    let run_directory = manifest.run_directory(path);
                    if run_directory.is_symlink() {
                        return Err(OpenError::Linked(run_directory));
                    }
                    damage.push(format!("{} is missing.", run_directory.display()));
                    return Ok((Self { path: path.into(), run_directory, launches: Vec::new(), damage }, Vec::new()));
                }
                (None, Err(_)) => return Err(OpenError::NotAnExperiment(path.into())),
            },
        };
        let directories = entries_named(&run_directory, layout::LAUNCH_PREFIX)
            .map_err(|error| OpenError::Unreadable(run_directory.clone(), error))?;
        Ok((Self { path: path.into(), run_directory, launches: Vec::new(), damage }, directories))
    }
}

impl Launch {
    pub fn open(directory: &Path) -> io::Result<Self> {
        let files = |stream: PathBuf| ImageFiles { live: stream.with_extension(layout::LIVE_EXTENSION), stream };
        let entries = entries_named(directory, "")?;
        let is_image = |path: &&PathBuf| {
            path.extension().is_some_and(|found| found == layout::STREAM_EXTENSION || found == layout::LIVE_EXTENSION)
        };
        let streams: BTreeSet<PathBuf> =
            entries.iter().filter(is_image).map(|path| path.with_extension(layout::STREAM_EXTENSION)).collect();
        let (mut notices, mut damage) = (Vec::new(), Vec::new());
        if let Some(path) = entries.iter().find(|path| path.ends_with(layout::NOTICES)) {
            let read = files(path.clone()).read_facts(0..u64::MAX, |fact| {
                if let Fact::Notice(notice) = fact {
                    notices.push(notice);
                }
            });
            damage.extend(read.err().map(|error| unusable(path, Some(error))));
        }
        let path = directory.join(layout::SETTINGS);
        let file = file::read(&path, &limits::SETTINGS_BYTES);
        let settings = file.as_deref().ok().and_then(Settings::from_file);
        if settings.is_none() && !streams.is_empty() {
            damage.push(unusable(&path, file.err()));
        }
        Ok(Self {
            notices,
            damage,
            directory: directory.into(),
            settings,
            images: streams.into_iter().map(files).collect(),
            end: entries.iter().find(|path| path.ends_with(layout::END)).cloned().map(files),
        })
    }

    /// The rank of the `kymo run` itself, or 0 outside a parallel job.
    pub fn number(&self) -> Option<u32> {
        self.name()?.split(layout::WORLD_SEPARATOR).next()?.parse().ok()
    }

    /// The same for all processes of one `MPI_Comm_spawn` or restart. `None` for those that the job began with.
    pub fn later_world(&self) -> Option<&str> {
        self.name()?.split_once(layout::WORLD_SEPARATOR)?.1.split(layout::SIBLING_SEPARATOR).next()
    }

    fn name(&self) -> Option<&str> {
        self.directory.file_name()?.to_str()?.strip_prefix(layout::LAUNCH_PREFIX)
    }
}

fn unusable(path: &Path, error: Option<io::Error>) -> String {
    let is_plain = |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::InvalidData | ErrorKind::UnexpectedEof);
    match error.filter(|error| !is_plain(error.kind())) {
        Some(error) => format!("{} cannot be read: {error}.", path.display()),
        None => format!("{} is missing or damaged.", path.display()),
    }
}

fn only_run(experiment: &Path) -> Option<PathBuf> {
    let has_launches = |run: &PathBuf| {
        file::is_own_directory(run) && entries_named(run, layout::LAUNCH_PREFIX).is_ok_and(|found| !found.is_empty())
    };
    let runs: Vec<_> = entries_named(experiment, layout::RUN_PREFIX).ok()?.into_iter().filter(has_launches).collect();
    <[PathBuf; 1]>::try_from(runs).ok().map(|[run]| run)
}

fn entries_named(directory: &Path, prefix: &str) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}
