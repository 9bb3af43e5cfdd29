//! How ranks with different programs or working directories come to record in one place.
//!
//! Each rank has a place in mind, and proposes it by making a symbolic link that is named after the job. Making one is
//! exclusive, so all go where the first link points. The links lie in kymo's cache, which is the one directory that
//! ranks know wherever they work. Hosts may have a cache each, so those who propose a default name there first agree
//! on it in their working directory.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use kymo_format::layout;

use crate::cache::Cache;
use crate::directory::{Claim, read_manifest};
use crate::files::{forget_failed_look_ups, names_in, unless_taken};
use crate::job::{self, Job, Uniqueness};
use crate::{Error, numbering, true_time};

/// How long the other ranks leave the choice to rank 0, so that a job's experiment has the same name each time.
const RANK_ZEROS_LEAD: Duration = Duration::from_millis(250);
const FIRST_PAUSE: Duration = Duration::from_millis(1);
/// How long after its link an experiment may appear. The file server's clock may be off, too.
const MAKING_TIME: Duration = Duration::from_secs(60);
/// By then every rank has started.
const LINK_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// The extension of the second link of a round, which points to the experiment that came of it.
const OUTCOME: &str = "outcome";

/// Where one `kymo run` of each rank is to record. A script may run several, and a launcher may repeat its key, so a
/// key has a link for each round.
struct Round {
    link: PathBuf,
    place: PathBuf,
}

/// In the directory that the user named. A relative path counts from one rank's working directory.
pub fn claim_named(experiment: &Path, force: bool, job: &Job, cache: &Cache) -> Result<Claim, Error> {
    let claim = |place: &Path| Claim::named(place, job, force);
    let topic = format!("{}-{:016x}", job.key, job::hash(&experiment));
    let may_differ = job.uniqueness == Uniqueness::Everywhere && experiment.is_relative();
    match may_differ.then(|| Round::find(cache, &topic, job, || experiment.into())).flatten() {
        Some(round) => round.settle(experiment, claim),
        None => claim(experiment),
    }
}

/// In `PROGRAM.N.kymo`, with one rank's program and working directory.
pub fn claim_numbered(program: &OsStr, job: &Job, cache: &Cache) -> Result<Claim, Error> {
    let (own, mut link) = (numbering::stem_of(program), None);
    let claim = |stem: &Path| Claim::numbered(stem, job);
    let mut propose = || agree_in_directory(own, job, &mut link).unwrap_or_else(|| own.into());
    let claim = match job.uniqueness {
        Uniqueness::None => claim(own),
        Uniqueness::InDirectory => claim(&propose()),
        Uniqueness::Everywhere => match Round::find(cache, &job.key, job, &mut propose) {
            Some(round) => round.settle(own, claim),
            None => claim(&propose()),
        },
    };
    // From now on the experiment itself tells late ranks the name.
    if let Some(link) = link {
        let _ = fs::remove_file(link);
    }
    claim
}

/// Removes the links of jobs that are long under way or over.
pub fn tidy(cache: &Cache) {
    let links = cache.rendezvous();
    for link in names_in(&links).map(|name| links.join(name)).filter(|link| is_older(link, LINK_LIFETIME)) {
        // First, or it would pass for the outcome of the next round that gets this name.
        let _ = fs::remove_file(link.with_extension(OUTCOME));
        let _ = fs::remove_file(link);
    }
}

impl Round {
    /// The first round that this rank has not taken part in. `None` if the cache takes no links.
    fn find(cache: &Cache, topic: &str, job: &Job, mut propose: impl FnMut() -> PathBuf) -> Option<Self> {
        let (links, here) = (cache.rendezvous(), std::env::current_dir().ok()?);
        unless_taken(fs::create_dir(&links)).ok()?;
        let from_here = |place: &Path| place.strip_prefix(&here).ok().filter(|path| *path != "").map(PathBuf::from);
        for link in (0..).map(|round| links.join(format!("{topic}-{round}"))) {
            let place = match wait_for(&link, if job.rank == 0 { Duration::ZERO } else { RANK_ZEROS_LEAD }) {
                Some(place) => place,
                None => {
                    let place = propose();
                    match unless_taken(symlink(here.join(&place), &link)).ok()? {
                        Some(()) => return Some(Self { link, place }),
                        None => fs::read_link(&link).ok()?,
                    }
                }
            };
            let is_open = match fs::read_link(link.with_extension(OUTCOME)) {
                Ok(experiment) => {
                    forget_failed_look_ups(&experiment);
                    holds_rank(&experiment, job) == Some(false)
                }
                Err(_) => !is_older(&link, MAKING_TIME),
            };
            if is_open {
                return Some(Self { link, place: from_here(&place).unwrap_or(place) });
            }
        }
        None
    }

    /// Every rank tries to link the outcome, since it may start the next round before any other rank has got this far.
    fn settle(self, own: &Path, claim: impl Fn(&Path) -> Result<Claim, Error>) -> Result<Claim, Error> {
        match claim(&self.place) {
            // Another rank's directory may be on a disk of its host's own.
            Err(Error::Unwritable(..)) if self.place != own => claim(own),
            outcome => {
                let experiment = outcome.as_ref().map_or(&self.place, |claim| &claim.experiment);
                let _ = std::path::absolute(experiment).and_then(|it| symlink(it, self.link.with_extension(OUTCOME)));
                outcome
            }
        }
    }
}

/// The stem of the job's next experiment in the working directory. `link` becomes the link to remove afterwards.
fn agree_in_directory(own: &Path, job: &Job, link: &mut Option<PathBuf>) -> Option<PathBuf> {
    // The stem of one that lacks this rank, or else how many have it.
    let survey = || {
        let mut rounds = 0;
        for (stem, number) in numbering::all_in(Path::new("")) {
            match holds_rank(&numbering::path(&stem, number), job) {
                Some(false) => return Ok(stem),
                Some(true) => rounds += 1,
                None => {}
            }
        }
        Err(rounds)
    };
    let round = match survey() {
        Ok(stem) => return Some(stem),
        Err(round) => round,
    };
    let link = link.insert(format!(".kymo-{}-{round}", job.key).into());
    let proposed = symlink(own, &link).is_err().then(|| fs::read_link(&link).ok()).flatten();
    // The first link may have come and gone since the survey.
    survey().ok().or(proposed.and_then(|stem| Some(stem.file_name()?.into())))
}

/// `None` if the experiment is not this job's.
fn holds_rank(experiment: &Path, job: &Job) -> Option<bool> {
    let manifest = read_manifest(experiment).ok().filter(|manifest| manifest.job == job.key)?;
    let launch = manifest.run_directory(experiment).join(job.launch_name());
    Some(layout::rank_file(&launch).exists() || launch.exists())
}

fn wait_for(link: &Path, timeout: Duration) -> Option<PathBuf> {
    let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        forget_failed_look_ups(link);
        match fs::read_link(link) {
            Err(_) if start.elapsed() < timeout => std::thread::sleep(pause),
            outcome => return outcome.ok(),
        }
        pause += pause / 2;
    }
}

fn is_older(link: &Path, age: Duration) -> bool {
    let made = link.symlink_metadata().and_then(|link| link.modified());
    made.is_ok_and(|made| true_time::now().duration_since(made).is_ok_and(|elapsed| elapsed > age))
}
