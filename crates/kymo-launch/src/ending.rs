//! Marks a launch as ended, and elects the one rank that prints the summary.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use kymo_format::fact::{self, ChildEnd, Inventory};
use kymo_format::layout;
use kymo_format::read::Launch;

use crate::directory::Claim;
use crate::files::{self, is_listed, names_in, unless_taken};
use crate::job::Job;

/// A larger job's summary would hold up all its nodes for one process's work.
const MAX_SUMMARISED_RANKS: usize = 256;
const LATECOMER_PATIENCE: Duration = Duration::from_secs(1);
const LATECOMER_PAUSE: Duration = Duration::from_millis(20);

pub enum Duty {
    Summarise,
    NameTheCommand,
}

pub fn write_end(launch: &Path, end: ChildEnd) -> io::Result<()> {
    let partial = launch.join(format!("{}{}", layout::END, layout::PARTIAL_SUFFIX));
    let images = Launch::open(launch).map_or(0, |launch| launch.images.len() as u64);
    let written = files::overwrite(&partial, &fact::to_chunk(&[end.into(), Inventory { images }.into()]));
    // On a full disk even an empty file tells the other ranks that this one has finished.
    written.and(fs::rename(&partial, launch.join(layout::END)))
}

/// Call after [`write_end`], so that of two ranks that finish together at least one sees both ends.
pub fn elect(claim: &Claim, job: &Job) -> Option<Duty> {
    let ranks = job.ranks.map(|ranks| ranks as usize);
    let too_many = || claim.is_first().then_some(Duty::NameTheCommand);
    if ranks.unwrap_or(job.rank as usize + 1) > MAX_SUMMARISED_RANKS {
        return too_many();
    }
    let (deadline, mut ended) = (Instant::now() + LATECOMER_PATIENCE, BTreeSet::new());
    loop {
        // The listing stops early, so that a job whose launcher gives no size does not take quadratic time.
        let is_launch = |name: &OsString| name.as_bytes().starts_with(layout::LAUNCH_PREFIX.as_bytes());
        let launches: Vec<_> = names_in(&claim.run).filter(is_launch).take(MAX_SUMMARISED_RANKS + 1).collect();
        if launches.len() > MAX_SUMMARISED_RANKS {
            return too_many();
        }
        for launch in launches {
            if !ended.contains(&launch) && !is_listed(&claim.run.join(&launch).join(layout::END)) {
                return None;
            }
            ended.insert(launch);
        }
        // A missing rank is either not profiled or not yet started.
        if ranks.is_some_and(|ranks| ended.len() >= ranks) || Instant::now() >= deadline {
            break;
        }
        std::thread::sleep(LATECOMER_PAUSE);
    }
    // Where the disk is too full to hold an election, the lowest rank's summary is better than none.
    let won = unless_taken(File::create_new(claim.run.join(format!("summary-{}", ended.len()))));
    won.map_or(claim.is_first(), |file| file.is_some()).then_some(Duty::Summarise)
}
