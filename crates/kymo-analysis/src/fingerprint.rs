//! Tells whether a recording has changed since a cached result was made from it, without reading the recording.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use kymo_format::layout;
use kymo_format::read::{Experiment, OpenError};
use kymo_job::{Cluster, hash};
use serde::{Deserialize, Serialize};

/// A hash of the recorded files' names, sizes and dates, and of this build of kymo. A running process's writes through
/// a mapping need not change it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    hash: u64,
    pub(crate) files: u64,
    pub(crate) bytes: u64,
}

impl Fingerprint {
    /// Also returns the experiment's run directory.
    pub fn of(experiment: &Path) -> Result<(Self, PathBuf), OpenError> {
        let (experiment, launches) = Experiment::list(experiment)?;
        Ok((Self::of_listed(&experiment, &launches, &Cluster::default()), experiment.run_directory))
    }

    pub(crate) fn of_listed(experiment: &Experiment, launches: &[PathBuf], cluster: &Cluster) -> Self {
        let parts = cluster.map("Listing files", launches, |launch| Self::of_launch(launch));
        // The executable's size tells builds of one version apart. Its date would differ between copies on two hosts.
        let own_bytes = std::env::current_exe().and_then(fs::metadata).map(|file| file.len()).ok();
        let all = (&parts, experiment.damage.len(), env!("CARGO_PKG_VERSION"), own_bytes);
        Self::sum(all, parts.iter().map(|part| (part.files, part.bytes)))
    }

    fn of_launch(directory: &Path) -> Self {
        let state = |path: PathBuf| {
            let file = fs::metadata(&path).ok()?;
            Some((path.file_name()?.to_owned(), file.len(), file.mtime(), file.mtime_nsec()))
        };
        let in_directory = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut files = Vec::from_iter(in_directory.chain([layout::rank_file(directory)]).filter_map(state));
        files.sort_unstable();
        Self::sum((directory.file_name(), &files), files.iter().map(|file| (1, file.1)))
    }

    fn sum(state: impl std::hash::Hash, sizes: impl Iterator<Item = (u64, u64)>) -> Self {
        let (files, bytes) = sizes.fold((0, 0_u64), |sum, more| (sum.0 + more.0, sum.1.saturating_add(more.1)));
        Self { hash: hash(state), files, bytes }
    }
}
