//! What one `kymo run` recorded, short of its images' records.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::ImageFiles;
use super::rank_file::RankFile;
use super::scan::{self, Scan, WHOLE};
use super::section::Section;
use crate::fact::{self, ChildEnd, Fact, Notice};
use crate::filters::Filters;
use crate::limits::{self, Limit};
use crate::settings::Settings;
use crate::{codec, layout, version_1};

#[derive(Default, Serialize, Deserialize)]
pub struct Launch {
    /// It is gone once a rank file has taken its place, unless a descendant of the program has made it again.
    #[serde(with = "super::path_bytes")]
    pub directory: PathBuf,
    pub has_rank_file: bool,
    pub settings: Option<Settings>,
    pub filters: Filters,
    pub images: Vec<ImageFiles>,
    /// Whether the launched program has ended.
    pub has_ended: bool,
    /// How it ended, unless that is lost.
    pub end: Option<ChildEnd>,
    /// Of its host's vector unit. Known once it has ended, and not in version 1.
    pub vector_bits: Option<u32>,
    /// What holds for all of its images.
    pub notices: Vec<Notice>,
    pub(super) damage: Vec<String>,
}

impl Launch {
    /// An error of kind `NotFound` if it has neither a directory nor a rank file.
    pub fn open(directory: &Path) -> io::Result<Self> {
        // The directory first: whatever leaves it meanwhile is in the rank file when that is opened.
        let in_directory = names_in(directory).map(|names| {
            let mut launch = Self { directory: directory.into(), ..Self::default() };
            launch.images = streams_among(&names).map(|name| ImageFiles::new(directory.join(name), None)).collect();
            launch.read_small_files(|name| match names.contains(name) {
                true => Section::open(&directory.join(name)),
                false => Err(ErrorKind::NotFound.into()),
            });
            launch
        });
        match RankFile::open(directory) {
            Ok(file) => Ok(Self::of_rank_file(directory, &file, in_directory.map(|it| it.images).unwrap_or_default())),
            Err(error) if error.kind() == ErrorKind::NotFound => in_directory.or_else(|error| {
                // An empty rank file only claims the rank, and should have a directory beside it.
                let path = layout::rank_file(directory);
                let damage = vec![unusable(&path, None)];
                let is_emptied = error.kind() == ErrorKind::NotFound && path.exists();
                if is_emptied {
                    Ok(Self { directory: directory.into(), has_ended: true, damage, ..Self::default() })
                } else {
                    Err(error)
                }
            }),
            Err(error) => {
                let mut launch = in_directory.map_err(|_| io::Error::new(error.kind(), error.to_string()))?;
                launch.damage.push(unusable(&layout::rank_file(directory), Some(error)));
                Ok(launch)
            }
        }
    }

    fn of_rank_file(directory: &Path, file: &RankFile, in_directory: Vec<ImageFiles>) -> Self {
        let is_stream = |name: &str| Path::new(name).extension().is_some_and(|it| it == layout::STREAM_EXTENSION);
        let members = file.members.iter().filter(|(name, _)| is_stream(name));
        let members = members.map(|(name, place)| ImageFiles::new(directory.join(name), Some(place.clone())));
        // A member replaces its original, which a kill may have left behind.
        let images = BTreeMap::from_iter(in_directory.into_iter().chain(members).map(|it| (it.key().to_owned(), it)));
        let images = images.into_values().collect();
        let mut launch = Self { directory: directory.into(), has_rank_file: true, images, ..Self::default() };
        launch.read_small_files(|name| file.member(name));
        launch.has_ended = true;
        if file.is_cut {
            launch.damage = vec![format!("{} is cut short or damaged at its end.", launch.path().display())];
        }
        launch
    }

    fn read_small_files(&mut self, open: impl Fn(&str) -> io::Result<Section>) {
        let settings = open(layout::SETTINGS).and_then(|file| file.read(&limits::SETTINGS_BYTES));
        self.settings =
            settings.as_ref().ok().and_then(|it| Settings::from_file(it).or_else(|| version_1::settings(it)));
        if self.settings.is_none() && !self.images.is_empty() {
            self.damage.push(unusable(&self.path_of(layout::SETTINGS), settings.err()));
        }
        let filters = open(layout::FILTERS).and_then(|file| file.read(&limits::LIST_BYTES));
        let shown = || self.path_of(layout::FILTERS).display().to_string();
        match filters.map(|text| serde_json::from_slice(&text)) {
            Ok(Ok(filters)) => self.filters = filters,
            Ok(Err(_)) => self.damage.push(self.damaged_filters()),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                self.damage.push(format!("{} cannot be read, so its filters are not applied: {error}.", shown()))
            }
        }
        for name in [layout::NOTICES, layout::END] {
            let read = match open(name) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                file => file.and_then(|file| self.read_facts(&file)),
            };
            self.has_ended |= name == layout::END;
            if !matches!(read, Ok(true)) {
                self.damage.push(unusable(&self.path_of(name), read.err()));
            }
        }
    }

    /// Returns whether the file is sound.
    fn read_facts(&mut self, file: &Section) -> io::Result<bool> {
        let mut is_sound = true;
        let scan = scan::chunks(file, WHOLE, |header, _, stored| {
            let records = codec::records(header, stored);
            is_sound &= records.and_then(|records| fact::decode(&records, |fact| self.take(fact))).is_ok();
        })?;
        Ok(is_sound && scan == Scan::default())
    }

    fn take(&mut self, fact: Fact) {
        match fact {
            Fact::Notice(notice) => self.notices.push(notice),
            Fact::ChildEnd(end) => self.end = Some(end),
            Fact::VectorUnit(unit) => self.vector_bits = Some(unit.bits),
            Fact::Inventory(inventory) if inventory.images > self.images.len() as u64 => {
                let (path, lost) = (self.path(), inventory.images - self.images.len() as u64);
                self.damage.push(format!("{} is missing the records of {lost} of its processes.", path.display()));
            }
            _ => {}
        }
    }

    /// Its rank file if it has one, and else its directory.
    pub fn path(&self) -> PathBuf {
        if self.has_rank_file { layout::rank_file(&self.directory) } else { self.directory.clone() }
    }

    /// The file that holds the one with this name.
    fn path_of(&self, name: &str) -> PathBuf {
        if self.has_rank_file { self.path() } else { self.directory.join(name) }
    }

    /// The sentence for filters that make no sense.
    pub fn damaged_filters(&self) -> String {
        format!("{} is damaged, so its filters are not applied.", self.path_of(layout::FILTERS).display())
    }

    /// Reads one of its files whole.
    pub fn read_file(&self, name: &str, limit: &'static Limit) -> io::Result<Vec<u8>> {
        let in_directory = || match names_in(&self.directory)?.contains(name) {
            true => Section::open(&self.directory.join(name)),
            false => Err(ErrorKind::NotFound.into()),
        };
        in_directory().or_else(|_| RankFile::open(&self.directory)?.member(name))?.read(limit)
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

/// Only what is listed is opened, since NFS would remember a failed look-up for up to a minute.
fn names_in(directory: &Path) -> io::Result<BTreeSet<String>> {
    std::fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

/// A live file tells of its stream, even if that is missing.
fn streams_among(names: &BTreeSet<String>) -> impl Iterator<Item = PathBuf> + use<> {
    let is_image = |path: &&Path| {
        path.extension().is_some_and(|found| found == layout::STREAM_EXTENSION || found == layout::LIVE_EXTENSION)
    };
    let streams = names.iter().map(Path::new).filter(is_image).map(|it| it.with_extension(layout::STREAM_EXTENSION));
    BTreeSet::from_iter(streams).into_iter()
}

/// The sentence for a file that could not be used.
pub(super) fn unusable(path: &Path, error: Option<io::Error>) -> String {
    let is_plain = |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::InvalidData | ErrorKind::UnexpectedEof);
    match error.filter(|error| !is_plain(error.kind())) {
        Some(error) => format!("{} cannot be read: {error}.", path.display()),
        None => format!("{} is missing or damaged.", path.display()),
    }
}
