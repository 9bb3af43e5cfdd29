//! Where the index is kept, and whether it is still true.

use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use kymo_analysis::{Analysis, Ending, Fingerprint};
use kymo_format::read::OpenError;

use super::build;
use crate::index::Index;

/// Raise this when the index or an answer changes.
const VERSION: u32 = 4;
const FILE_NAME: &str = "viewer.index";
const UNFINISHED_PREFIX: &str = "viewer.part-";

pub struct Cache {
    directory: PathBuf,
    fingerprint: u64,
}

impl Cache {
    pub fn of(experiment: &Path, debug_dirs: &[PathBuf]) -> Result<Self, OpenError> {
        let ((recording, directory), mut hasher) = (Fingerprint::of(experiment)?, DefaultHasher::new());
        (VERSION, debug_dirs, recording).hash(&mut hasher);
        Ok(Self { directory, fingerprint: hasher.finish() })
    }

    pub fn load(&self) -> Option<Index> {
        let index = Index::read(&kymo_format::file::open(&self.directory.join(FILE_NAME)).ok()?).ok()?;
        (index.contents.fingerprint == self.fingerprint).then_some(index)
    }

    /// In a temporary file where the experiment is read-only or its disk is full, and while the job runs: what a
    /// process writes through a mapping need not change its file's size or date.
    pub fn build(&self, analysis: &Analysis) -> io::Result<Index> {
        let is_running = analysis.overview(0).ending == Some(Ending::Running);
        if !is_running && let Ok(index) = self.build_in_experiment(analysis) {
            return Ok(index);
        }
        let file = tempfile::tempfile()?;
        build::write(&file, analysis, self.fingerprint)?;
        Index::read(&file)
    }

    fn build_in_experiment(&self, analysis: &Analysis) -> io::Result<Index> {
        self.remove_abandoned()?;
        // Temporary files are private by default; the umask decides, as for the rest of the experiment.
        let permissions = Permissions::from_mode(0o666);
        let file =
            tempfile::Builder::new().prefix(UNFINISHED_PREFIX).permissions(permissions).tempfile_in(&self.directory)?;
        // Some cluster file systems have no locks. There, abandoned indexes are never removed.
        let _ = file.as_file().lock();
        build::write(file.as_file(), analysis, self.fingerprint)?;
        file.as_file().sync_data()?;
        Index::read(&file.persist(self.directory.join(FILE_NAME))?)
    }

    /// Ctrl-C leaves an unfinished index, which may be large. One that is being written is locked.
    fn remove_abandoned(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.directory)?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(UNFINISHED_PREFIX.as_bytes())
                && entry.file_type().is_ok_and(|found| found.is_file())
                && File::options().write(true).open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
            {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}
