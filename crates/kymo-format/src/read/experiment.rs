//! Finding the files of an experiment.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::launch::{Launch, unusable};
use crate::manifest::Manifest;
use crate::{VERSION, file, layout};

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

    /// With no launches yet, but the paths of their directories, for a caller that opens those side by side. A launch
    /// that has only a rank file is given by the directory that it had.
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
        let directories =
            launches_in(&run_directory).map_err(|error| OpenError::Unreadable(run_directory.clone(), error))?;
        Ok((Self { path: path.into(), run_directory, launches: Vec::new(), damage }, directories))
    }
}

fn only_run(experiment: &Path) -> Option<PathBuf> {
    let has_launches =
        |run: &PathBuf| file::is_own_directory(run) && launches_in(run).is_ok_and(|found| !found.is_empty());
    let runs = std::fs::read_dir(experiment).ok()?.flatten();
    let runs = runs.filter(|run| run.file_name().as_encoded_bytes().starts_with(layout::RUN_PREFIX.as_bytes()));
    <[PathBuf; 1]>::try_from(Vec::from_iter(runs.map(|run| run.path()).filter(has_launches))).ok().map(|[run]| run)
}

fn launches_in(run: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = BTreeSet::new();
    for entry in std::fs::read_dir(run)? {
        names.extend(layout::launch_name(&entry?.file_name()));
    }
    Ok(names.into_iter().map(|name| run.join(name)).collect())
}
