//! A job as it is now, or as it was when it ended, for `kymo top` and `kymo stacks`.
//!
//! A [`Watch`] reads each stream once and then only what it gains. It keeps the last seconds of samples, and for MPI a
//! count by channel. So a refresh costs the same in the tenth hour as in the first.

mod deadlock;
mod moment;
mod mpi_state;
mod needs;
mod recent;
mod threads;
mod waiting;
mod watched;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use kymo_format::layout;
use kymo_format::read::{Experiment, OpenError};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

pub use moment::{Deadlocks, Group, HotFunction, Moment, ProcessNow, Reading, State, Status, ThreadNow, Wait};
use recent::Recent;
use threads::Locator;
use waiting::Placed;
use watched::Watched;

use kymo_job::Binaries;
use kymo_job::Cluster;
use kymo_job::Ranks;
use kymo_job::{Code, FunctionId};
use kymo_profile::{FunctionTime, StackNamer};
use kymo_symbols::Search;

/// How far back hot functions and counters' rates go.
pub const WINDOW_S: f64 = 5.0;

pub struct Watch {
    path: PathBuf,
    selected: Option<Ranks>,
    run_directory: PathBuf,
    /// By stream, with whether its launch has ended.
    images: BTreeMap<PathBuf, (Watched, bool)>,
    binaries: Mutex<Binaries>,
}

impl Watch {
    pub fn new(path: &Path, selected: Option<Ranks>) -> Self {
        let (run_directory, images, binaries) = <_>::default();
        Self { path: path.into(), selected, run_directory, images, binaries }
    }

    pub fn refresh(&mut self) -> Result<Moment, OpenError> {
        let Experiment { run_directory, launches, damage, .. } = Experiment::open(&self.path)?;
        if run_directory != self.run_directory {
            (self.run_directory, self.images) = (run_directory, BTreeMap::new());
        }
        for (launch, files) in launches.iter().flat_map(|it| it.images.iter().map(move |files| (it, files))) {
            let image = self.images.entry(files.key().into()).or_insert_with(|| (Watched::new(files.clone()), false));
            image.1 = launch.has_ended;
        }
        self.images.par_iter_mut().for_each(|(_, (image, has_ended))| image.catch_up(&self.binaries, *has_ended));
        let mut moment = self.moment();
        moment.is_running |= self.images.is_empty() && launches.iter().any(|launch| !launch.has_ended);
        moment.problems.extend(damage.into_iter().chain(self.images.values().filter_map(|it| it.0.damage.clone())));
        Ok(moment)
    }

    /// The program's processes of this moment: no launchers, no scripts around ranks, and no children long gone.
    fn shown(&self) -> Vec<&Watched> {
        let is_own = |it: &&Watched| !it.latest.is_replaced && !it.latest.is_launcher() && it.latest.identity.pid != 0;
        let own: Vec<&Watched> = self.images.values().map(|(image, _)| image).filter(is_own).collect();
        let last_s = |image: &Watched| image.latest.time_s(image.latest.last_fact_tick());
        let is_there = |image: &Watched| matches!(image.status, Status::Running | Status::Silent);
        let is_rank = |image: &Watched| image.latest.mpi.start.is_some();

        // A script may have run other MPI jobs before this one.
        let mut newest: FxHashMap<Option<u32>, f64> = FxHashMap::default();
        for image in own.iter().filter(|image| is_rank(image)) {
            let start_s = newest.entry(rank(image)).or_default();
            *start_s = image.latest.start_s().max(*start_s);
        }
        let world_start_s = newest.values().copied().fold(0.0, f64::max);
        let is_in_last_world = |image: &Watched| {
            is_rank(image) && newest[&rank(image)] == image.latest.start_s() && last_s(image) >= world_start_s
        };
        let (end_s, is_running) =
            (own.iter().map(|it| last_s(it)).fold(0.0, f64::max), own.iter().any(|it| is_there(it)));
        let has_world =
            own.iter().any(|it| is_rank(it) && (is_there(it) || !is_running && end_s - last_s(it) < WINDOW_S));
        let pids: FxHashSet<_> = own.iter().map(|it| (&it.latest.identity.host, it.latest.identity.pid)).collect();
        let is_shown = |image: &&Watched| {
            let identity = &image.latest.identity;
            match has_world {
                true if is_rank(image) => is_there(image) || is_in_last_world(image),
                true => is_there(image) && identity.rank.is_some() && !newest.contains_key(&identity.rank),
                false => {
                    let died_last = !is_running && image.status == Status::Killed && end_s - last_s(image) < WINDOW_S;
                    is_there(image) || died_last || !pids.contains(&(&identity.host, identity.parent_pid))
                }
            }
        };
        let mut shown: Vec<&Watched> = own.iter().copied().filter(is_shown).collect();
        shown.sort_by_key(|image| (rank(image), image.latest.identity.pid));
        shown
    }

    fn moment(&self) -> Moment {
        let shown = self.shown();
        let recents: Vec<Recent> = shown.par_iter().map(|image| Recent::read(&image.latest)).collect();
        let last_s = |index: usize| shown[index].latest.time_s(recents[index].last_tick);
        let is_running = shown.iter().any(|image| matches!(image.status, Status::Running | Status::Silent));
        let now_s = match is_running {
            true => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            false => (0..shown.len()).map(last_s).fold(0.0, f64::max),
        };
        let has_ended =
            |image: &Watched| image.status == Status::Exited || is_running && image.status == Status::Killed;
        let is_selected = |image: &Watched| {
            self.selected.as_ref().is_none_or(|selected| rank(image).is_some_and(|rank| selected.contains(rank)))
        };
        let locator = |index: usize| Locator { latest: &shown[index].latest, recent: &recents[index], now_s };
        let namer = self.namer((0..shown.len()).map(locator));
        let place = |(index, &image)| {
            let threads = if has_ended(image) { Vec::new() } else { locator(index).threads(&namer) };
            Placed { image, last_s: last_s(index), threads }
        };
        let mut placed: Vec<Placed> = shown.par_iter().enumerate().map(place).collect();
        let deadlocks = waiting::explain(&mut placed, is_running);

        // What a process did before it ended or fell silent is not what the job does now.
        let hot = (0..shown.len()).filter(|&index| is_selected(shown[index]) && now_s - last_s(index) < 3.0 * WINDOW_S);
        Moment {
            is_running,
            has_other_hosts: shown.iter().any(|image| !has_ended(image) && !image.latest.is_on_this_host()),
            ranks: shown.iter().filter_map(|image| rank(image)).collect(),
            functions: hot_functions(hot.filter(|&index| !is_running || !has_ended(shown[index])).map(locator), &namer),
            processes: placed.into_iter().filter(|it| is_selected(it.image)).map(|it| process(it, now_s)).collect(),
            deadlocks,
            problems: namer.code.problems,
        }
    }

    fn namer<'a>(&self, locators: impl Iterator<Item = Locator<'a>> + Clone) -> StackNamer {
        let [archive, cache] = [layout::BINARIES, layout::SYMBOLS].map(|name| self.run_directory.join(name));
        let instructions: FxHashSet<_> = locators.clone().flat_map(|locator| locator.instructions()).collect();
        let binaries = self.binaries.lock().unwrap_or_else(PoisonError::into_inner);
        let search = Search { archive, cache, debug_dirs: Vec::new() };
        let code = Code::resolve(&binaries, instructions.into_iter(), &search, &Cluster::default());
        StackNamer::new(code, locators.flat_map(|locator| locator.mpi_sites()))
    }
}

/// MPI's own word, else the launcher's.
fn rank(image: &Watched) -> Option<u32> {
    image.latest.mpi.start.and_then(|start| start.rank).or(image.latest.identity.rank)
}

fn process(Placed { image, last_s, threads }: Placed, now_s: f64) -> ProcessNow {
    let (latest, identity) = (&image.latest, &image.latest.identity);
    let cpu = latest.usages[0].zip(latest.usages[1]).filter(|_| !threads.is_empty()).and_then(|(before, after)| {
        let user_ns = after.user_ns.saturating_sub(before.user_ns);
        let used_ns = user_ns.saturating_add(after.system_ns.saturating_sub(before.system_ns));
        let wall_s = latest.time_s(after.tick) - latest.time_s(before.tick);
        (wall_s > 0.0).then(|| used_ns as f64 / 1e9 / wall_s)
    });
    ProcessNow {
        rank: rank(image),
        pid: identity.pid,
        host: identity.host.clone(),
        program: identity.arguments.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default().to_owned(),
        status: image.status,
        is_paused: latest.is_paused(),
        age_s: (now_s - last_s).max(0.0),
        cpu,
        threads: threads.into_iter().map(|thread| thread.now).collect(),
        counters: recent::readings(latest, last_s),
    }
}

fn hot_functions<'a>(locators: impl Iterator<Item = Locator<'a>>, namer: &StackNamer) -> Vec<HotFunction> {
    let mut times: FxHashMap<FunctionId, FunctionTime> = FxHashMap::default();
    for Locator { latest, recent, .. } in locators {
        for (frames, &nanoseconds) in &recent.weights {
            let stack = namer.name(frames.iter().map(|&frame| latest.modules.instruction(frame)), true).locations;
            let leaf = stack.last().map(|at| at.function);
            for function in stack.iter().map(|at| at.function).collect::<BTreeSet<_>>() {
                times.entry(function).or_default().add(nanoseconds, Some(function) == leaf);
            }
        }
    }
    let hot = |(function, FunctionTime { self_ns, total_ns })| HotFunction {
        name: namer.code.function(function).name.clone(),
        self_s: self_ns as f64 / 1e9,
        total_s: total_ns as f64 / 1e9,
    };
    let mut functions = Vec::from_iter(times.into_iter().map(hot));
    functions
        .sort_by(|a, b| b.self_s.total_cmp(&a.self_s).then(a.name.cmp(&b.name)).then(a.total_s.total_cmp(&b.total_s)));
    functions
}
