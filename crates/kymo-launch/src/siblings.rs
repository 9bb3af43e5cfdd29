//! Tells the ranks of an unknown launcher from runs that follow one another.
//!
//! All such ranks take themselves for the same one, so each but the first finds its place in `-o DIR` taken. A new run
//! would be refused there, or would replace what it finds. For a rank, the first aborts the job and the second deletes
//! a sibling's recording. So each launch leaves its [`Origin`], and a newcomer joins on any sign of a common start.

use std::fs;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use kymo_format::read::Launch;
use kymo_format::{layout, limits};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::files::{self, names_in};
use crate::process_stat::{self, ProcessStat};
use crate::{job, true_time};

/// How long after one rank's end another may start, with nothing else to show that they belong together.
const LONGEST_DELAY: Duration = Duration::from_secs(60);
/// A launcher starts a host's ranks within this time.
const FORKING_TIME: Duration = Duration::from_secs(10);
const BATCH_JOB_VARIABLES: [&str; 5] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID", "FLUX_JOB_ID"];
/// Parts of the names of variables that number a process, and of those that only count them.
const NUMBERING_WORDS: [&str; 8] = ["RANK", "TASK", "PROC", "NODE", "CHILD", "WORKER", "INDEX", "_PE"];
const COUNTING_WORDS: [&str; 10] =
    ["SIZE", "NUM_", "COUNT", "_PER", "MAX", "RANKS", "TASKS", "PROCS", "NODES", "WORKERS"];

#[derive(Clone, Copy, PartialEq)]
pub enum Evidence {
    /// Another launch is being recorded.
    Running,
    /// The others have ended, so this may also be a new run.
    Indirect,
}

/// Where and how a `kymo run` was started.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    /// A hash of the host and the container: within it, pids mean the same.
    machine: u64,
    /// The `kymo run` itself, its parent, and so on.
    lineage: Vec<Ancestor>,
    /// The controlling terminal's device, or 0.
    terminal: u64,
    batch_job: Option<u64>,
    /// A hash of the variables that look like a rank.
    rank_variables: u64,
}

#[derive(Serialize, Deserialize)]
struct Ancestor {
    pid: u32,
    birth: u64,
    start: SystemTime,
}

/// A launch that holds the place that a newcomer wants.
struct EarlierLaunch {
    origin: Origin,
    has_ended: bool,
    /// Its end, or its last write.
    last_active: SystemTime,
}

impl Origin {
    pub fn current() -> Self {
        let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
        let boot = true_time::now() - uptime;
        let stats: Vec<_> = process_stat::self_and_ancestors().collect();
        let host = ["hostname", "random/boot_id"].map(|name| fs::read(format!("/proc/sys/kernel/{name}")).ok());
        let batch_job = BATCH_JOB_VARIABLES.map(std::env::var_os);
        Self {
            machine: job::hash(&(host, fs::read_link("/proc/self/ns/pid").ok())),
            lineage: stats
                .iter()
                .map(|(pid, stat)| Ancestor { pid: *pid, birth: stat.birth, start: boot + stat.latest_start() })
                .collect(),
            terminal: stats.first().map_or(0, |(_, own)| own.terminal),
            batch_job: batch_job.iter().any(Option::is_some).then(|| job::hash(&batch_job)),
            rank_variables: job::hash(&rank_variables()),
        }
    }

    pub fn write(&self, launch: &Path) -> io::Result<()> {
        files::create(&launch.join(layout::ORIGIN), &serde_json::to_vec(self)?)
    }

    /// Whether this `kymo run` was started together with any of `launches`. Where a known launcher gave the rank, an
    /// unknown one can only be inside its task, and so on `this_host_only`.
    pub fn finds_sibling(&self, launches: &[impl AsRef<Path>], this_host_only: bool) -> Option<Evidence> {
        let (mut here, mut elsewhere) = (Vec::new(), Vec::new());
        for launch in launches.iter().map(AsRef::as_ref) {
            let Some(earlier) = EarlierLaunch::read(launch) else {
                // Its `kymo run` has claimed the rank, and is about to write the origin.
                if is_recent(last_write(launch)) && Launch::open(launch).is_ok_and(|it| !it.has_ended) {
                    return Some(Evidence::Running);
                }
                continue;
            };
            let (other, is_here) = (&earlier.origin, earlier.origin.machine == self.machine);
            if self.batch_job.zip(other.batch_job).is_some_and(|(own, its)| own != its) || this_host_only && !is_here {
                continue;
            }
            let is_running =
                if is_here { other.is_alive() } else { !earlier.has_ended && is_recent(earlier.last_active) };
            if is_running {
                return Some(Evidence::Running);
            }
            // What is typed into two terminals is two runs.
            let is_same_terminal = is_here && self.terminal == other.terminal;
            if is_same_terminal || self.terminal == 0 || other.terminal == 0 {
                if is_here { &mut here } else { &mut elsewhere }.push(earlier);
            }
        }
        let was_forked_with_one = here.iter().any(|earlier| self.was_forked_beside(earlier));
        let has_new_rank = here.iter().any(|earlier| is_recent(earlier.last_active))
            && here.iter().all(|earlier| earlier.origin.rank_variables != self.rank_variables);
        // A launch on another host that began before this host's launches ended belongs to their job, so it says
        // nothing of this one.
        let last_here = here.iter().map(|earlier| earlier.last_active).max();
        let is_late =
            elsewhere.iter().any(|earlier| is_recent(earlier.last_active) && earlier.origin.start() > last_here);
        (was_forked_with_one || has_new_rank || is_late).then_some(Evidence::Indirect)
    }

    fn start(&self) -> Option<SystemTime> {
        self.lineage.first().map(|ancestor| ancestor.start)
    }

    fn is_alive(&self) -> bool {
        let is_there =
            |own: &Ancestor| ProcessStat::read(own.pid).is_some_and(|it| it.birth == own.birth && !it.has_ended);
        self.lineage.first().is_some_and(is_there)
    }

    /// Whether the common ancestor of both started them side by side, perhaps through scripts that took their time.
    fn was_forked_beside(&self, earlier: &EarlierLaunch) -> bool {
        let (Some(own), Some(its)) = (self.branch_from(&earlier.origin), earlier.origin.branch_from(self)) else {
            return false;
        };
        own < earlier.last_active && time_between(own, its) < FORKING_TIME
    }

    /// When its oldest ancestor that is not also the other's began.
    fn branch_from(&self, other: &Self) -> Option<SystemTime> {
        let is_shared = |own: &Ancestor| other.lineage.iter().any(|its| (its.pid, its.birth) == (own.pid, own.birth));
        self.lineage.iter().take_while(|ancestor| !is_shared(ancestor)).last().map(|ancestor| ancestor.start)
    }
}

impl EarlierLaunch {
    fn read(launch: &Path) -> Option<Self> {
        let found = Launch::open(launch).ok()?;
        let origin = serde_json::from_slice(&found.read_file(layout::ORIGIN, &limits::SETTINGS_BYTES).ok()?).ok()?;
        let ended = found.end.map(|end| SystemTime::UNIX_EPOCH + Duration::from_nanos(end.realtime_ns));
        Some(Self { origin, has_ended: found.has_ended, last_active: ended.unwrap_or_else(|| last_write(launch)) })
    }
}

/// A running process writes each second.
fn last_write(launch: &Path) -> SystemTime {
    let paths = names_in(launch).map(|name| launch.join(name)).chain([launch.into()]);
    paths.filter_map(|path| path.symlink_metadata().ok()?.modified().ok()).max().unwrap_or(SystemTime::UNIX_EPOCH)
}

fn is_recent(time: SystemTime) -> bool {
    time_between(true_time::now(), time) < LONGEST_DELAY
}

fn time_between(one: SystemTime, other: SystemTime) -> Duration {
    one.duration_since(other).unwrap_or_else(|reversed| reversed.duration())
}

fn rank_variables() -> Vec<(String, u32)> {
    let has_any = |name: &str, words: &[&str]| words.iter().any(|word| name.contains(word));
    let number = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.to_str()?.to_ascii_uppercase(), value.to_str()?.trim().parse().ok()?))
    };
    let mut variables: Vec<_> = std::env::vars_os().filter_map(number).collect();
    variables.retain(|(name, _)| has_any(name, &NUMBERING_WORDS) && !has_any(name, &COUNTING_WORDS));
    variables.sort_unstable();
    variables
}
