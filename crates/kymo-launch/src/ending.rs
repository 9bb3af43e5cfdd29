//! Marks a launch as ended, and elects the one rank that prints the summary.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use kymo_format::fact::{self, ChildEnd, Inventory};
use kymo_format::layout;
use kymo_format::read::Launch;

use crate::directory::{names_in, unless_taken};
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
    let written = fs::write(&partial, fact::to_chunk(&[end.into(), Inventory { images }.into()]));
    // On a full disk even an empty file tells the other ranks that this one has finished.
    written.and(fs::rename(&partial, launch.join(layout::END)))
}

/// Call after [`write_end`], so that of two ranks that finish together at least one sees both ends.
pub fn elect(run: &Path, job: &Job) -> Option<Duty> {
    let ranks = job.ranks.map(|ranks| ranks as usize);
    if ranks.is_some_and(|ranks| ranks > MAX_SUMMARISED_RANKS) {
        return (job.rank == 0).then_some(Duty::NameTheCommand);
    }
    // A missing rank is either not profiled or not yet started.
    let deadline = Instant::now() + LATECOMER_PATIENCE;
    let mut count = count_if_all_ended(run)?;
    while ranks.is_none_or(|ranks| count < ranks) && Instant::now() < deadline {
        std::thread::sleep(LATECOMER_PAUSE);
        count = count_if_all_ended(run)?;
    }
    // Where the disk is too full to hold an election, the lowest rank's summary is better than none.
    let won = unless_taken(File::create_new(run.join(format!("summary-{count}"))));
    let won = won.map_or(job.rank == 0, |file| file.is_some());
    won.then_some(if count > MAX_SUMMARISED_RANKS { Duty::NameTheCommand } else { Duty::Summarise })
}

fn count_if_all_ended(run: &Path) -> Option<usize> {
    let mut launches = names_in(run).filter(|name| name.as_bytes().starts_with(layout::LAUNCH_PREFIX.as_bytes()));
    launches.try_fold(0, |count, name| run.join(name).join(layout::END).exists().then_some(count + 1))
}
