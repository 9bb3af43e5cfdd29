//! How the ranks of a job agree on an experiment without talking, and keep other jobs out of it.
//!
//! Each step that decides is one exclusive create, which shared file systems keep atomic: the manifest gives a
//! directory to a job, `launch-RANK` with its rank file gives a rank to one `kymo run`, and `replace-RUN` lets one rank
//! replace a run.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use kymo_format::manifest::Manifest;
use kymo_format::{VERSION, layout};

use crate::files::{self, is_listed, names_in, unless_taken};
use crate::job::{self, Job};
use crate::siblings::{Evidence, Origin};
use crate::{Error, numbering};

/// How long another rank may take between creating a small file and finishing it.
const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(2);
/// The job of every run in a named directory that no known launcher started, since any may be another's sibling.
const NO_LAUNCHER: &str = "no known launcher";
/// A task of a known launcher may itself run an unknown one. In a larger job than this that is not looked for, which
/// spares each rank its `origin` file.
const MAX_RANKS_WITH_ORIGINS: u32 = 256;

/// One rank's place in an experiment.
pub struct Claim {
    pub experiment: PathBuf,
    pub run: PathBuf,
    pub launch: PathBuf,
    /// Runs that this rank replaced. They stay until the program has started.
    pub replaced_runs: Vec<PathBuf>,
    /// Whether to tell the user that this launch was taken for a rank of an unknown launcher.
    pub is_guess: bool,
    replaced_manifest: Option<Manifest>,
    /// Innermost first.
    made_directories: Vec<PathBuf>,
}

impl Claim {
    /// In a directory that the user named.
    pub fn named(experiment: &Path, job: &Job, force: bool) -> Result<Self, Error> {
        let job = if job.launcher.is_some() { job } else { &Job::alone(NO_LAUNCHER.into()) };
        let origin = job.ranks.is_some_and(|ranks| ranks <= MAX_RANKS_WITH_ORIGINS).then(Origin::current);
        let claim = Self::at(experiment, job, force, origin.as_ref())?;
        match origin.map_or(Ok(()), |origin| origin.write(&claim.launch)) {
            Ok(()) => Ok(claim),
            Err(cause) => {
                claim.abandon();
                Err(Error::Unwritable(experiment.into(), cause))
            }
        }
    }

    /// In the run that holds the launch directory `other`.
    pub fn beside(other: &Path, job: &Job) -> io::Result<Self> {
        let run = other.parent().ok_or(ErrorKind::NotFound)?;
        let launch = run.join(job.launch_name());
        claim_launch(&launch)?.ok_or(ErrorKind::AlreadyExists)?;
        Ok(Self::new(run.parent().unwrap_or(run), run.into(), launch))
    }

    /// Whether it is the one launch that acts for all, where that needs no election.
    pub fn is_first(&self) -> bool {
        self.launch.ends_with(format!("{}0", layout::LAUNCH_PREFIX))
    }

    fn new(experiment: &Path, run: PathBuf, launch: PathBuf) -> Self {
        Self {
            experiment: experiment.into(),
            run,
            launch,
            replaced_runs: Vec::new(),
            is_guess: false,
            replaced_manifest: None,
            made_directories: Vec::new(),
        }
    }

    /// With an `origin`, it may join as a sibling of the launch that has its rank.
    fn at(experiment: &Path, job: &Job, force: bool, origin: Option<&Origin>) -> Result<Self, Error> {
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && path.symlink_metadata().is_err();
        let made_directories: Vec<_> = experiment.ancestors().take_while(is_missing).map(PathBuf::from).collect();
        match Self::enter(experiment, job, force, origin) {
            Ok(claim) => Ok(Self { made_directories, ..claim }),
            Err(error) => {
                remove_empty(&made_directories);
                Err(error)
            }
        }
    }

    /// In `STEM.N.kymo`: the first of this job's own that lacks the rank, else one above all others.
    pub fn numbered(stem: &Path, job: &Job) -> Result<Self, Error> {
        let path = |number| numbering::path(stem, number);
        let highest = numbering::in_use(stem).last().copied().unwrap_or(1);
        if job.launcher.is_some() {
            // A listing may miss entries that are made while it is read. This second one is sure to have every
            // experiment that was made before the first one's highest.
            for earlier in numbering::in_use(stem).into_iter().filter(|number| *number < highest).map(path) {
                if let Ok(manifest) = read_manifest(&earlier)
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
            match Self::at(&experiment, job, false, None) {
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
        let _ = fs::remove_file(layout::rank_file(&self.launch));
        let _ = fs::remove_dir_all(&self.launch);
        if fs::remove_dir(&self.run).is_ok() {
            restore_manifest(&self.experiment, self.replaced_manifest.as_ref());
        }
        remove_empty(&self.made_directories);
    }

    fn enter(experiment: &Path, job: &Job, force: bool, origin: Option<&Origin>) -> Result<Self, Error> {
        let unwritable = |cause| Error::Unwritable(experiment.into(), cause);
        // Where another host has just made it, the first attempt may still remember it as missing.
        match fs::create_dir_all(experiment).or_else(|_| fs::create_dir_all(experiment)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(Error::NotAnExperiment(experiment.into()));
            }
            outcome => outcome.map_err(unwritable)?,
        }
        let start = Instant::now();
        loop {
            let stalled = match read_manifest(experiment) {
                Ok(found) if found.kymo_format > VERSION => {
                    return Err(Error::Newer(experiment.into(), found.kymo_format));
                }
                Ok(found) => {
                    if let Some(claim) = Self::join(experiment, &found, job).map_err(unwritable)? {
                        return Ok(claim);
                    }
                    if let Some(origin) = origin
                        && let Some(claim) = Self::join_siblings(experiment, &found, job, origin).map_err(unwritable)?
                    {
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
                    if fs::read_dir(experiment).map_err(unwritable)?.next().is_some() && !is_listed(&manifest) {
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
                    let is_abandoned = start.elapsed() > TIMEOUT / 2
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
            if start.elapsed() > TIMEOUT {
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
        let launch = run.join(job.launch_name());
        let claimed = unless_taken(fs::create_dir(&run)).and_then(|_| claim_launch(&launch));
        // A rank may look free only because its run is being removed.
        if is_replaced(experiment, manifest) {
            if matches!(claimed, Ok(Some(()))) {
                give_back(launch, run);
            }
            return Ok(None);
        }
        Ok(claimed?.map(|()| Self::new(experiment, run, launch)))
    }

    /// `None` unless the launches that have this rank seem to have been started together with this one.
    fn join_siblings(experiment: &Path, manifest: &Manifest, job: &Job, origin: &Origin) -> io::Result<Option<Self>> {
        if manifest.job != job.key || manifest.kymo_format != VERSION {
            return Ok(None);
        }
        let (run, own) = (manifest.run_directory(experiment), job.launch_name());
        let has_rank = |name: &String| name.split(layout::SIBLING_SEPARATOR).next() == Some(&own);
        let names =
            BTreeSet::from_iter(names_in(&run).filter_map(|entry| layout::launch_name(&entry)).filter(has_rank));
        let earlier_launches: Vec<_> = names.into_iter().map(|name| run.join(name)).collect();
        let Some(evidence) = origin.finds_sibling(&earlier_launches, job.launcher.is_some()) else { return Ok(None) };
        let mut number = earlier_launches.len();
        loop {
            let launch = run.join(format!("{own}{}{number}", layout::SIBLING_SEPARATOR));
            match claim_launch(&launch) {
                // A launch that is half removed looks like one that is just starting.
                Ok(Some(())) if is_replaced(experiment, manifest) => {
                    give_back(launch, run);
                    return Ok(None);
                }
                Ok(Some(())) => {
                    let is_guess = number == 1 || evidence == Evidence::Indirect;
                    return Ok(Some(Self { is_guess, ..Self::new(experiment, run, launch) }));
                }
                Ok(None) => number += 1,
                // The run has been replaced since the manifest was read.
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }

    /// Joins a run that this rank has just put in the place of `old`.
    fn join_or_restore(
        experiment: &Path,
        new: &Manifest,
        old: Option<Manifest>,
        job: &Job,
    ) -> io::Result<Option<Self>> {
        let (joined, run) = (Self::join(experiment, new, job), new.run_directory(experiment));
        if joined.is_err() && (fs::remove_dir(&run).is_ok() || !run.exists()) {
            restore_manifest(experiment, old.as_ref());
        }
        Ok(joined?.map(|claim| Self { replaced_manifest: old, ..claim }))
    }

    /// `None` if another rank is replacing `old`, or has done so. The marker becomes the new manifest.
    fn replace(experiment: &Path, old: Option<Manifest>, marker: &Path, job: &Job) -> io::Result<Option<Self>> {
        let new = new_manifest(job);
        if !create_exclusively(marker, &new)? {
            return Ok(None);
        }
        if read_manifest(experiment).ok() != old {
            return fs::remove_file(marker).map(|()| None);
        }
        let replaced_runs = runs_in(experiment);
        if let Err(error) = fs::rename(marker, experiment.join(layout::MANIFEST)) {
            _ = fs::remove_file(marker);
            return Err(error);
        }
        Ok(Self::join_or_restore(experiment, &new, old, job)?.map(|claim| Self { replaced_runs, ..claim }))
    }
}

/// Makes a launch's directory, and the empty rank file that will take its place. `None` if either was there.
///
/// The directory is removed when the launch finishes, so only the file keeps the rank claimed from first to last. Making it
/// now also keeps NFS, on any host, from remembering its name as missing.
fn claim_launch(launch: &Path) -> io::Result<Option<()>> {
    let Some(()) = unless_taken(fs::create_dir(launch))? else { return Ok(None) };
    let claimed = unless_taken(fs::File::create_new(layout::rank_file(launch)).map(drop));
    if !matches!(claimed, Ok(Some(()))) {
        _ = fs::remove_dir(launch);
    }
    claimed
}

/// Undoes [`claim_launch`] in a run that has been replaced.
fn give_back(launch: PathBuf, run: PathBuf) {
    _ = fs::remove_file(layout::rank_file(&launch));
    remove_empty(&[launch, run]);
}

/// As it is now on the file system's server.
pub fn read_manifest(experiment: &Path) -> io::Result<Manifest> {
    match files::try_is_listed(&experiment.join(layout::MANIFEST))? {
        true => Manifest::read(experiment),
        false => Err(ErrorKind::NotFound.into()),
    }
}

fn is_replaced(experiment: &Path, manifest: &Manifest) -> bool {
    read_manifest(experiment).is_ok_and(|current| current != *manifest)
}

fn new_manifest(job: &Job) -> Manifest {
    // Tools that read JSON numbers as doubles keep 53 bits.
    Manifest { kymo_format: VERSION, job: job.key.clone(), run: job::random_id() >> 11 }
}

fn create_exclusively(path: &Path, manifest: &Manifest) -> io::Result<bool> {
    let created = unless_taken(files::create(path, manifest.to_file().as_bytes()));
    if created.is_err() {
        _ = fs::remove_file(path);
    }
    Ok(created?.is_some())
}

fn restore_manifest(experiment: &Path, old: Option<&Manifest>) {
    let path = experiment.join(layout::MANIFEST);
    let _ = match old {
        Some(old) => fs::write(path, old.to_file()),
        None => fs::remove_file(path),
    };
}

fn remove_empty(directories: &[PathBuf]) {
    for directory in directories {
        _ = fs::remove_dir(directory);
    }
}

/// Only directories that kymo named, so that `--force` leaves a user's `run-notes` alone.
fn runs_in(experiment: &Path) -> Vec<PathBuf> {
    let is_id = |id: &[u8]| id.len() == 16 && id.iter().all(u8::is_ascii_hexdigit);
    let is_run = |name: &OsString| name.as_bytes().strip_prefix(layout::RUN_PREFIX.as_bytes()).is_some_and(is_id);
    names_in(experiment).filter(is_run).map(|name| experiment.join(name)).collect()
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use kymo_format::rank::Launcher;

    use super::*;

    /// Of a job so large that none is taken for another's sibling.
    fn rank_of(key: &str, rank: u32) -> Job {
        Job { launcher: Some(Launcher::Slurm), rank, ranks: Some(1000), ..Job::alone(key.into()) }
    }

    #[test]
    fn ranks_take_over_a_directory_whose_maker_was_killed_before_it_filled_the_manifest() {
        let directory = tempfile::tempdir().unwrap();
        let experiment = directory.path();
        File::create(experiment.join(layout::MANIFEST)).unwrap();
        let claim = |rank| Claim::named(experiment, &rank_of("next", rank), false);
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
        let rank = |rank| rank_of("repeated", rank);
        let old = Claim::named(experiment, &rank(0), false).unwrap();
        let stale = Manifest::read(experiment).unwrap();
        let new = Claim::named(experiment, &rank(0), true).unwrap();
        fs::remove_dir_all(&old.run).unwrap();

        assert!(Claim::join(experiment, &stale, &rank(1)).unwrap().is_none());
        assert_eq!(runs_in(experiment), [new.run]);
    }

    #[test]
    fn a_launch_that_is_being_removed_is_no_sibling() {
        let directory = tempfile::tempdir().unwrap();
        let experiment = directory.path();
        let job = rank_of("repeated", 0);
        // With neither origin nor end, it looks as if it were just starting.
        let old = Claim::named(experiment, &job, false).unwrap();
        let stale = Manifest::read(experiment).unwrap();
        Claim::named(experiment, &job, true).unwrap();

        assert!(Claim::join_siblings(experiment, &stale, &job, &Origin::current()).unwrap().is_none());
        assert_eq!(BTreeSet::from_iter(names_in(&old.run)), ["launch-0", "rank-0.stream"].map(OsString::from).into());
    }

    #[test]
    fn a_rank_stays_claimed_once_its_directory_is_gone() {
        let directory = tempfile::tempdir().unwrap();
        let (experiment, job) = (directory.path(), rank_of("repeated", 0));
        let first = Claim::named(experiment, &job, false).unwrap();
        fs::remove_dir(&first.launch).unwrap();

        assert!(matches!(Claim::named(experiment, &job, false), Err(Error::Taken(_))));
        assert_eq!(Vec::from_iter(names_in(&first.run)), ["rank-0.stream"]);
    }
}
