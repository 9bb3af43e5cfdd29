//! A job as it is now, or as it was when it ended, for `kymo top` and `kymo stacks`.
//!
//! A [`Watch`] reads each stream once, and after that only what has been added. It keeps the last seconds of samples,
//! and for MPI a count of messages for each channel. So a refresh costs the same in the tenth hour as in the first.
//!
//! | Module | Job |
//! |---|---|
//! | `image_state`, `mpi_state` | What one process has recorded so far |
//! | `recent`, `threads` | Its last seconds, and where each of its threads is |
//! | `dependencies`, `waiting`, `deadlock` | Whom each open MPI call waits for, and which waits can never end |
//! | `snapshot` | The result |

mod deadlock;
mod dependencies;
mod image_state;
mod mpi_state;
mod recent;
mod snapshot;
mod threads;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use kymo_format::layout;
use kymo_format::read::{Experiment, OpenError};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use image_state::WatchedImage;
use recent::RecentSamples;
pub use snapshot::{
    Deadlocks, Group, HotFunction, JobSnapshot, ProcessSnapshot, Reading, State, Status, ThreadSnapshot, Wait,
};
use threads::ThreadLocator;
use waiting::LocatedProcess;

use kymo_job::Cluster;
use kymo_job::Ranks;
use kymo_job::{Binaries, Rank};
use kymo_job::{Code, FunctionId};
use kymo_profile::{OwnAndTotal, StackNamer};
use kymo_symbols::Search;

/// How far back hot functions and counters' rates go.
pub const WINDOW_S: f64 = 5.0;

pub struct Watch {
    path: PathBuf,
    selected: Option<Ranks>,
    run_directory: PathBuf,
    images: BTreeMap<PathBuf, WatchedImage>,
    binaries: Mutex<Binaries>,
}

impl Watch {
    pub fn new(path: &Path, selected: Option<Ranks>) -> Self {
        let (run_directory, images, binaries) = <_>::default();
        Self { path: path.into(), selected, run_directory, images, binaries }
    }

    pub fn refresh(&mut self) -> Result<JobSnapshot, OpenError> {
        let Experiment { run_directory, launches, damage, .. } = Experiment::open(&self.path)?;
        if run_directory != self.run_directory {
            (self.run_directory, self.images) = (run_directory, BTreeMap::new());
        }
        for (launch, files) in launches.iter().flat_map(|it| it.images.iter().map(move |files| (it, files))) {
            let image = self.images.entry(files.key().into()).or_insert_with(|| WatchedImage::new(files.clone()));
            image.launch_has_ended = launch.has_ended;
        }
        self.images.par_iter_mut().for_each(|(_, image)| image.read_new_records(&self.binaries));
        let mut snapshot = self.snapshot();
        snapshot.is_running |= self.images.is_empty() && launches.iter().any(|launch| !launch.has_ended);
        snapshot.problems.extend(damage.into_iter().chain(self.images.values().filter_map(|it| it.damage.clone())));
        Ok(snapshot)
    }

    /// The program's processes as of now. That leaves out launchers, the scripts around ranks, and children that ended
    /// long ago.
    fn shown(&self) -> Vec<&WatchedImage> {
        let is_own =
            |it: &&WatchedImage| !it.latest.is_replaced && !it.latest.is_launcher() && it.latest.identity.pid != 0;
        let own: Vec<&WatchedImage> = self.images.values().filter(is_own).collect();
        let last_s = |image: &WatchedImage| image.latest.time_s(image.latest.last_fact_tick());
        let is_alive = |image: &WatchedImage| matches!(image.status, Status::Running | Status::Silent);
        let is_rank = |image: &WatchedImage| image.latest.mpi.start.is_some();

        // A script may have run other MPI jobs before this one.
        let mut newest: FxHashMap<Option<Rank>, f64> = FxHashMap::default();
        for image in own.iter().filter(|image| is_rank(image)) {
            let start_s = newest.entry(rank(image)).or_default();
            *start_s = image.latest.start_s().max(*start_s);
        }
        let world_start_s = newest.values().copied().fold(0.0, f64::max);
        let is_in_last_world = |image: &WatchedImage| {
            is_rank(image) && newest[&rank(image)] == image.latest.start_s() && last_s(image) >= world_start_s
        };
        let (end_s, is_running) =
            (own.iter().map(|it| last_s(it)).fold(0.0, f64::max), own.iter().any(|it| is_alive(it)));
        let has_world =
            own.iter().any(|it| is_rank(it) && (is_alive(it) || !is_running && end_s - last_s(it) < WINDOW_S));
        let pids: FxHashSet<_> = own.iter().map(|it| (&it.latest.identity.host, it.latest.identity.pid)).collect();
        let is_shown = |image: &&WatchedImage| {
            let identity = &image.latest.identity;
            match has_world {
                true if is_rank(image) => is_alive(image) || is_in_last_world(image),
                true => is_alive(image) && identity.rank.is_some() && !newest.contains_key(&identity.rank),
                false => {
                    let died_last = !is_running && image.status == Status::Killed && end_s - last_s(image) < WINDOW_S;
                    is_alive(image) || died_last || !pids.contains(&(&identity.host, identity.parent_pid))
                }
            }
        };
        let mut shown: Vec<&WatchedImage> = own.iter().copied().filter(is_shown).collect();
        shown.sort_by_key(|image| (rank(image), image.latest.identity.pid));
        shown
    }

    fn snapshot(&self) -> JobSnapshot {
        let shown = self.shown();
        let recents: Vec<RecentSamples> = shown.par_iter().map(|image| RecentSamples::read(&image.latest)).collect();
        let last_s = |index: usize| shown[index].latest.time_s(recents[index].last_tick);
        let is_running = shown.iter().any(|image| matches!(image.status, Status::Running | Status::Silent));
        let now_s = match is_running {
            true => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            false => (0..shown.len()).map(last_s).fold(0.0, f64::max),
        };
        let has_ended =
            |image: &WatchedImage| image.status == Status::Exited || is_running && image.status == Status::Killed;
        let is_selected = |image: &WatchedImage| {
            self.selected.as_ref().is_none_or(|selected| rank(image).is_some_and(|rank| selected.contains(rank)))
        };
        let locator = |index: usize| ThreadLocator { latest: &shown[index].latest, recent: &recents[index], now_s };
        let namer = self.namer((0..shown.len()).map(locator));
        let place = |(index, &image)| {
            let threads = if has_ended(image) { Vec::new() } else { locator(index).threads(&namer) };
            LocatedProcess { image, last_s: last_s(index), threads }
        };
        let mut located: Vec<LocatedProcess> = shown.par_iter().enumerate().map(place).collect();
        let deadlocks = waiting::explain(&mut located, is_running);

        // What a process did before it ended or fell silent is not what the job does now.
        let hot = (0..shown.len()).filter(|&index| is_selected(shown[index]) && now_s - last_s(index) < 3.0 * WINDOW_S);
        JobSnapshot {
            is_running,
            has_other_hosts: shown.iter().any(|image| !has_ended(image) && !image.latest.is_on_this_host()),
            ranks: shown.iter().filter_map(|image| rank(image)).collect(),
            functions: hot_functions(hot.filter(|&index| !is_running || !has_ended(shown[index])).map(locator), &namer),
            processes: located.into_iter().filter(|it| is_selected(it.image)).map(|it| process(it, now_s)).collect(),
            deadlocks,
            problems: namer.code.problems,
        }
    }

    fn namer<'a>(&self, locators: impl Iterator<Item = ThreadLocator<'a>> + Clone) -> StackNamer {
        let [archive, cache] = [layout::BINARIES, layout::SYMBOLS].map(|name| self.run_directory.join(name));
        let instructions: FxHashSet<_> = locators.clone().flat_map(|locator| locator.instructions()).collect();
        let binaries = self.binaries.lock().unwrap_or_else(PoisonError::into_inner);
        let search = Search { archive, cache, debug_dirs: Vec::new() };
        let code = Code::resolve(&binaries, instructions.into_iter(), &search, &Cluster::default());
        StackNamer::new(code, locators.flat_map(|locator| locator.mpi_sites()))
    }
}

/// The rank that MPI gave it or, before `MPI_Init`, the one that its launcher did.
fn rank(image: &WatchedImage) -> Option<Rank> {
    image.latest.mpi.start.and_then(|start| start.rank).map(Rank).or(image.latest.identity.rank)
}

fn process(LocatedProcess { image, last_s, threads }: LocatedProcess, now_s: f64) -> ProcessSnapshot {
    let (latest, identity) = (&image.latest, &image.latest.identity);
    let cpu = latest.usages[0].zip(latest.usages[1]).filter(|_| !threads.is_empty()).and_then(|(before, after)| {
        let user_ns = after.user_ns.saturating_sub(before.user_ns);
        let used_ns = user_ns.saturating_add(after.system_ns.saturating_sub(before.system_ns));
        let wall_s = latest.time_s(after.tick) - latest.time_s(before.tick);
        (wall_s > 0.0).then(|| used_ns as f64 / 1e9 / wall_s)
    });
    ProcessSnapshot {
        rank: rank(image),
        pid: identity.pid,
        host: identity.host.clone(),
        program: identity.arguments.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default().to_owned(),
        status: image.status,
        is_paused: latest.is_paused(),
        age_s: (now_s - last_s).max(0.0),
        cpu,
        threads: threads.into_iter().map(|thread| thread.snapshot).collect(),
        counters: recent::readings(latest, last_s),
    }
}

fn hot_functions<'a>(locators: impl Iterator<Item = ThreadLocator<'a>>, namer: &StackNamer) -> Vec<HotFunction> {
    let mut times: FxHashMap<FunctionId, OwnAndTotal> = FxHashMap::default();
    for ThreadLocator { latest, recent, .. } in locators {
        for (frames, &nanoseconds) in &recent.weights {
            let stack = namer.name(frames.iter().map(|&frame| latest.modules.instruction(frame)), true).locations;
            let leaf = stack.last().map(|at| at.function);
            for function in stack.iter().map(|at| at.function).collect::<BTreeSet<_>>() {
                times.entry(function).or_default().add(nanoseconds, Some(function) == leaf);
            }
        }
    }
    let hot = |(function, OwnAndTotal { own: self_ns, total: total_ns })| HotFunction {
        name: namer.code.function(function).name.clone(),
        self_s: self_ns as f64 / 1e9,
        total_s: total_ns as f64 / 1e9,
    };
    let mut functions = Vec::from_iter(times.into_iter().map(hot));
    functions
        .sort_by(|a, b| b.self_s.total_cmp(&a.self_s).then(a.name.cmp(&b.name)).then(a.total_s.total_cmp(&b.total_s)));
    functions
}
