//! Marks a launch as ended, turns it into its rank file, and elects the one rank that prints the summary.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use kymo_format::fact::{self, ChildEnd, Inventory, VectorUnit};
use kymo_format::layout;
use kymo_format::read::{Launch, has_rank_file};

use crate::arch;
use crate::directory::Claim;
use crate::files::{self, is_listed, names_in, unless_taken};
use crate::job::Job;

/// A larger job's summary would hold up all its nodes for one process's work.
const MAX_SUMMARISED_RANKS: usize = 256;
const LATE_RANK_TIMEOUT: Duration = Duration::from_secs(1);
const LATE_RANK_PAUSE: Duration = Duration::from_millis(20);

pub enum SummaryTask {
    Summarise,
    SuggestReport,
}

pub fn write_end(launch: &Path, end: ChildEnd) -> io::Result<()> {
    let partial = launch.join(format!("{}{}", layout::END, layout::PARTIAL_SUFFIX));
    let images = Launch::open(launch).map_or(0, |launch| launch.images.len() as u64);
    let facts = [end.into(), Inventory { images }.into(), VectorUnit { bits: arch::vector_bits() }.into()];
    let written = files::overwrite(&partial, &fact::to_chunk(&facts));
    // On a full disk even an empty file tells the other ranks that this one has finished.
    written.and(fs::rename(&partial, launch.join(layout::END)))
}

/// Call after [`write_end`]. Returns the launch as it then is.
pub fn finish(directory: &Path) -> io::Result<Launch> {
    let launch = Launch::open(directory)?;
    // After an error the directory is whole, and serves as well.
    if kymo_format::finish::to_rank_file(&launch, files::flush).unwrap_or(false) {
        return Launch::open(directory);
    }
    if !has_rank_file(directory) {
        // The directory stays, and is claim enough.
        _ = fs::remove_file(layout::rank_file(directory));
    }
    Ok(launch)
}

/// Call after [`finish`], so that of two ranks that finish together at least one sees that both have.
pub fn elect(claim: &Claim, job: &Job) -> Option<SummaryTask> {
    let ranks = job.ranks.map(|ranks| ranks as usize);
    let too_many = || claim.is_first().then_some(SummaryTask::SuggestReport);
    if ranks.unwrap_or(job.rank as usize + 1) > MAX_SUMMARISED_RANKS {
        return too_many();
    }
    let (deadline, mut ended) = (Instant::now() + LATE_RANK_TIMEOUT, BTreeSet::new());
    loop {
        // The listing stops early, so that a job whose launcher gives no size does not take quadratic time.
        let names = names_in(&claim.run).filter_map(|entry| layout::launch_name(&entry));
        // A running launch is listed twice, as its directory and as its rank file.
        let launches = BTreeSet::from_iter(names.take(2 * (MAX_SUMMARISED_RANKS + 1)));
        if launches.len() > MAX_SUMMARISED_RANKS {
            return too_many();
        }
        for launch in launches {
            let directory = claim.run.join(&launch);
            if !ended.contains(&launch) && !is_listed(&directory.join(layout::END)) && !has_rank_file(&directory) {
                return None;
            }
            ended.insert(launch);
        }
        // A missing rank is either not profiled or not yet started.
        if ranks.is_some_and(|ranks| ended.len() >= ranks) || Instant::now() >= deadline {
            break;
        }
        std::thread::sleep(LATE_RANK_PAUSE);
    }
    // Where the disk is too full to hold an election, the lowest rank's summary is better than none.
    let won = unless_taken(File::create_new(claim.run.join(format!("summary-{}", ended.len()))));
    won.map_or(claim.is_first(), |file| file.is_some()).then_some(SummaryTask::Summarise)
}
