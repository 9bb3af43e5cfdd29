//! How the ranks of a job agree on an experiment without talking, and keep other jobs out of it.
//!
//! Each step that decides is one exclusive create, which shared file systems keep atomic: the manifest gives a
//! directory to a job, `launch-RANK` gives a rank to one `kymo run`, and `replace-RUN` lets one rank replace a run.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use kymo_format::manifest::Manifest;
use kymo_format::{VERSION, layout};

use crate::Error;
use crate::job::{self, Job};

/// How long another rank may take between creating a small file and finishing it.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(2);
/// Leaves room for the number within the longest file name.
const MAX_STEM_BYTES: usize = 200;

/// One rank's place in an experiment.
pub struct Claim {
    pub experiment: PathBuf,
    pub run: PathBuf,
    pub launch: PathBuf,
    /// Runs that this rank replaced. They stay until the program has started.
    pub replaced_runs: Vec<PathBuf>,
    replaced_manifest: Option<Manifest>,
    /// Innermost first.
    made_directories: Vec<PathBuf>,
}

impl Claim {
    /// In a directory that the user named.
    pub fn named(experiment: &Path, job: &Job, force: bool) -> Result<Self, Error> {
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && path.symlink_metadata().is_err();
        let made_directories: Vec<_> = experiment.ancestors().take_while(is_missing).map(PathBuf::from).collect();
        match Self::enter(experiment, job, force) {
            Ok(claim) => Ok(Self { made_directories, ..claim }),
            Err(error) => {
                remove_empty(&made_directories);
                Err(error)
            }
        }
    }

    /// In `PROGRAM.N.kymo`: the first of this job's own that lacks the rank, else one above all others.
    pub fn numbered(program: &OsStr, job: &Job) -> Result<Self, Error> {
        let stem = Path::new(program).file_name().unwrap_or(program).as_bytes();
        let stem = &stem[..stem.len().min(MAX_STEM_BYTES)];
        let path =
            |number: u64| PathBuf::from(OsString::from_vec([stem, format!(".{number}.kymo").as_bytes()].concat()));
        let highest = numbers_in_use(stem).last().copied().unwrap_or(1);
        if job.launcher.is_some() {
            // A listing may miss what is made meanwhile. The second has all that the first one's highest came after.
            for earlier in numbers_in_use(stem).into_iter().filter(|number| *number < highest).map(path) {
                if let Ok(manifest) = Manifest::read(&earlier)
                    && let Ok(Some(claim)) = Self::join(&earlier, &manifest, job)
                {
                    return Ok(claim);
                }
            }
        }
        // The highest may be a directory that another rank has only just made.
        let mut number = highest;
        loop {
            let experiment = path(number);
            let existed = experiment.symlink_metadata().is_ok();
            match Self::named(&experiment, job, false) {
                Err(Error::Taken(_) | Error::NotAnExperiment(_) | Error::Newer(..)) => number += 1,
                Err(Error::Unwritable(_, cause)) if existed && cause.kind() == ErrorKind::PermissionDenied => {
                    number += 1
                }
                outcome => return outcome,
            }
        }
    }

    /// Leaves things as they were, unless other ranks have joined.
    pub fn abandon(self) {
        let _ = fs::remove_dir_all(&self.launch);
        if fs::remove_dir(&self.run).is_ok() {
            restore_manifest(&self.experiment, self.replaced_manifest.as_ref());
        }
        remove_empty(&self.made_directories);
    }

    fn enter(experiment: &Path, job: &Job, force: bool) -> Result<Self, Error> {
        let unwritable = |cause| Error::Unwritable(experiment.into(), cause);
        match fs::create_dir_all(experiment) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(Error::NotAnExperiment(experiment.into()));
            }
            outcome => outcome.map_err(unwritable)?,
        }
        let start = Instant::now();
        loop {
            let stalled = match Manifest::read(experiment) {
                Ok(found) if found.kymo_format > VERSION => {
                    return Err(Error::Newer(experiment.into(), found.kymo_format));
                }
                Ok(found) => {
                    if let Some(claim) = Self::join(experiment, &found, job).map_err(unwritable)? {
                        return Ok(claim);
                    }
                    if !force {
                        return Err(Error::Taken(experiment.into()));
                    }
                    let marker = experiment.join(format!("replace-{:016x}", found.run));
                    if let Some(claim) = Self::replace(experiment, Some(found), &marker, job).map_err(unwritable)? {
                        return Ok(claim);
                    }
                    Error::ReplacementStalled(marker)
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    let manifest = experiment.join(layout::MANIFEST);
                    // In this order, since another rank makes its manifest before anything else.
                    if fs::read_dir(experiment).map_err(unwritable)?.next().is_some() && !manifest.exists() {
                        return Err(Error::NotAnExperiment(experiment.into()));
                    }
                    let new = new_manifest(job);
                    if create_exclusively(&manifest, &new).map_err(unwritable)?
                        && let Some(claim) = Self::join_or_restore(experiment, &new, None, job).map_err(unwritable)?
                    {
                        return Ok(claim);
                    }
                    Error::Taken(experiment.into())
                }
                // Another rank has created the manifest and not yet filled it, or was killed in between.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    let is_abandoned = start.elapsed() > PATIENCE / 2
                        && experiment.join(layout::MANIFEST).metadata().is_ok_and(|manifest| manifest.len() == 0)
                        && names_in(experiment).count() == 1;
                    if is_abandoned
                        && let Some(claim) = Self::replace(experiment, None, &experiment.join("replace-empty"), job)
                            .map_err(unwritable)?
                    {
                        return Ok(claim);
                    }
                    Error::NotAnExperiment(experiment.into())
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(unwritable(error)),
                Err(_) => return Err(Error::NotAnExperiment(experiment.into())),
            };
            if start.elapsed() > PATIENCE {
                return Err(stalled);
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    /// `None` if the run is another job's, has this rank already, or has just been replaced.
    fn join(experiment: &Path, manifest: &Manifest, job: &Job) -> io::Result<Option<Self>> {
        if manifest.job != job.key || manifest.kymo_format != VERSION {
            return Ok(None);
        }
        let run = manifest.run_directory(experiment);
        let launch = run.join(format!("{}{}", layout::LAUNCH_PREFIX, job.rank));
        let claimed = unless_taken(fs::create_dir(&run)).and_then(|_| unless_taken(fs::create_dir(&launch)));
        // A rank may look free only because its run has been replaced, and removed, since the manifest was read.
        if Manifest::read(experiment).is_ok_and(|current| current != *manifest) {
            if matches!(claimed, Ok(Some(()))) {
                remove_empty(&[launch, run]);
            }
            return Ok(None);
        }
        Ok(claimed?.map(|()| Self {
            experiment: experiment.into(),
            run,
            launch,
            replaced_runs: Vec::new(),
            replaced_manifest: None,
            made_directories: Vec::new(),
        }))
    }

    /// Joins a run that this rank has just put in the place of `old`.
    fn join_or_restore(
        experiment: &Path,
        new: &Manifest,
        old: Option<Manifest>,
        job: &Job,
    ) -> io::Result<Option<Self>> {
        let joined = Self::join(experiment, new, job).inspect_err(|_| {
            let run = new.run_directory(experiment);
            if fs::remove_dir(&run).is_ok() || !run.exists() {
                restore_manifest(experiment, old.as_ref());
            }
        })?;
        Ok(joined.map(|claim| Self { replaced_manifest: old, ..claim }))
    }

    /// `None` if another rank is replacing `old`, or has done so. The marker becomes the new manifest.
    fn replace(experiment: &Path, old: Option<Manifest>, marker: &Path, job: &Job) -> io::Result<Option<Self>> {
        let new = new_manifest(job);
        if !create_exclusively(marker, &new)? {
            return Ok(None);
        }
        if Manifest::read(experiment).ok() != old {
            return fs::remove_file(marker).map(|()| None);
        }
        let replaced_runs = runs_in(experiment);
        fs::rename(marker, experiment.join(layout::MANIFEST)).inspect_err(|_| drop(fs::remove_file(marker)))?;
        Ok(Self::join_or_restore(experiment, &new, old, job)?.map(|claim| Self { replaced_runs, ..claim }))
    }
}

/// `None` if another process made the file first.
pub fn unless_taken<T>(created: io::Result<T>) -> io::Result<Option<T>> {
    match created {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
        other => other.map(Some),
    }
}

fn new_manifest(job: &Job) -> Manifest {
    // Tools that read JSON numbers as doubles keep 53 bits.
    Manifest { kymo_format: VERSION, job: job.key.clone(), run: job::random_id() >> 11 }
}

fn create_exclusively(path: &Path, manifest: &Manifest) -> io::Result<bool> {
    let Some(mut file) = unless_taken(File::create_new(path))? else { return Ok(false) };
    file.write_all(manifest.to_file().as_bytes()).map(|()| true).inspect_err(|_| drop(fs::remove_file(path)))
}

fn restore_manifest(experiment: &Path, old: Option<&Manifest>) {
    let path = experiment.join(layout::MANIFEST);
    let _ = match old {
        Some(old) => fs::write(path, old.to_file()),
        None => fs::remove_file(path),
    };
}

fn remove_empty(directories: &[PathBuf]) {
    directories.iter().for_each(|directory| drop(fs::remove_dir(directory)));
}

/// Only what kymo itself names so: the user's `run-notes` is none.
fn runs_in(experiment: &Path) -> Vec<PathBuf> {
    let is_id = |id: &[u8]| id.len() == 16 && id.iter().all(u8::is_ascii_hexdigit);
    let is_run = |name: &OsString| name.as_bytes().strip_prefix(layout::RUN_PREFIX.as_bytes()).is_some_and(is_id);
    names_in(experiment).filter(is_run).map(|name| experiment.join(name)).collect()
}

/// Ascending.
fn numbers_in_use(stem: &[u8]) -> Vec<u64> {
    let number = |name: OsString| {
        let digits = name.as_bytes().strip_prefix(stem)?.strip_prefix(b".")?.strip_suffix(b".kymo")?;
        str::from_utf8(digits).ok()?.parse::<u32>().ok().map(u64::from)
    };
    let mut numbers: Vec<u64> = names_in(Path::new(".")).filter_map(number).collect();
    numbers.sort_unstable();
    numbers
}

pub fn names_in(directory: &Path) -> impl Iterator<Item = OsString> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.file_name())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_take_over_a_directory_whose_maker_was_killed_before_it_filled_the_manifest() {
        let directory = tempfile::tempdir().unwrap();
        let experiment = directory.path();
        File::create(experiment.join(layout::MANIFEST)).unwrap();
        let claim =
            |rank| Claim::named(experiment, &Job { key: "next".into(), launcher: None, rank, ranks: Some(3) }, false);
        let claims = std::thread::scope(|scope| {
            [0, 1, 2].map(|rank| scope.spawn(move || claim(rank))).map(|rank| rank.join().unwrap().unwrap())
        });

        assert!(claims.iter().all(|claim| runs_in(experiment) == [claim.run.clone()]));
        assert_eq!(names_in(experiment).count(), 2);
    }

    #[test]
    fn a_rank_that_read_the_old_manifest_does_not_revive_a_replaced_run() {
        let directory = tempfile::tempdir().unwrap();
        let experiment = directory.path();
        let rank = |rank| Job { key: "repeated".into(), launcher: None, rank, ranks: Some(2) };
        let old = Claim::named(experiment, &rank(0), false).unwrap();
        let stale = Manifest::read(experiment).unwrap();
        let new = Claim::named(experiment, &rank(0), true).unwrap();
        fs::remove_dir_all(&old.run).unwrap();

        assert!(Claim::join(experiment, &stale, &rank(1)).unwrap().is_none());
        assert_eq!(runs_in(experiment), [new.run]);
    }
}
