//! Reads every image alone, then joins them into the processes of one job.

mod alignment;
mod binaries;
mod call_chunks;
mod captures;
mod device;
mod following;
mod generated;
mod heap_snapshots;
mod held;
mod identity;
mod job_numbers;
pub mod launchers;
mod lineage;
pub mod liveness;
mod marks;
mod metric;
mod mpi_facts;
mod names;
mod occurrences;
mod openmp;
mod owners;
mod pauses;
mod process;
mod recorded;
mod samples;
mod selection;
mod start_costs;
mod step_range;
mod time_range;
mod timeline;
mod worlds;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use kymo_format::layout;
use kymo_format::mpi::SharedGroups;
use kymo_format::read::{Experiment, Launch};
use kymo_format::settings::Settings;

pub use binaries::{Binaries, BinaryId, Instruction, Modules};
pub(crate) use binaries::{GENERATED, NamedCode};
pub use call_chunks::ThreadCalls;
pub use device::device_name;
use following::LaunchFilters;
pub use identity::{Identity, text};
use lineage::{Lineage, Links, SeenEnd};
pub use metric::Metric;
pub use names::{Count, Name, SummedCalls};
pub use occurrences::{Occurrence, occurrences};
pub use openmp::events as openmp_events;
use process::ExecBoundary;
pub use process::{Ending, Process, ProcessIndex, SummedThreads, Thread, WORKING_SHARE};
use recorded::{ListedImage, Recorded};
pub use samples::{Leaf, LockRole, LockTime, SampleTotals};
pub use selection::{Selection, spelling};
pub use step_range::StepRange;
pub use time_range::TimeRange;
pub use timeline::Timeline;
pub use worlds::World;
use worlds::WorldRanks;

use crate::cluster::{Cluster, map_with_progress};

/// The clock pairs and records of CPU time that are kept, one a second: over all images, and at least in one. Keeping
/// ten hours of 10,000 ranks would take 30 GB.
const SECONDS_KEPT: usize = 1 << 22;
const LEAST_SECONDS_KEPT: usize = 256;
/// A launch's settings are compared with this many others, since every launch may have its own.
const SETTINGS_COMPARED: usize = 8;

/// Only the first process of a cluster has all of it. See `owners`.
#[derive(Default)]
pub struct Job {
    /// The settings of the launches, most of which share theirs.
    pub launch_settings: Vec<Settings>,
    /// One for each launch.
    pub filters: Vec<LaunchFilters>,
    /// The functions that `--exclude` kept from being recorded.
    pub excluded: Vec<Instruction>,
    /// The program's images, in the order of their start.
    pub processes: Vec<Process>,
    worlds: Vec<WorldRanks>,
    /// For each process: the number of its owner in the cluster.
    owners: Vec<u32>,
    pub binaries: Binaries,
    /// The launcher that was recorded too, as by `kymo run mpirun`.
    pub launcher: Option<String>,
    /// Programs that were exec'd and left no record.
    pub unrecorded_programs: Vec<String>,
    /// One sentence for each file that is damaged or missing.
    pub damage: Vec<String>,
    /// The part to report on.
    pub selection: Selection,
}

impl Job {
    /// `directories` are those of the launches, which `experiment` has yet to be given.
    pub fn read(mut experiment: Experiment, directories: &[PathBuf], cluster: &Cluster) -> Self {
        let open = |directory: &PathBuf| Launch::open(directory).map_err(|error| error.to_string());
        let own = &directories[cluster.own(directories.len())];
        let opened = cluster.gather_at_first(map_with_progress("Listing files", own, open));
        for (directory, launch) in directories.iter().zip(opened) {
            experiment.add_launch(directory, launch);
        }
        let mut filters = Vec::new();
        for launch in &experiment.launches {
            let compiled = LaunchFilters::new(launch.filters.clone());
            experiment.damage.extend(compiled.is_none().then(|| launch.damaged_filters()));
            filters.push(compiled.unwrap_or_default());
        }
        let Experiment { launches, damage, run_directory, .. } = experiment;
        let listed = ListedImage::all_of(&launches);
        let (count, binaries) = (listed.len(), Mutex::default());
        let most = cluster.broadcast(|| (SECONDS_KEPT / count.max(1)).max(LEAST_SECONDS_KEPT));
        let read = |listed: &ListedImage| Recorded::read(listed, &binaries).thinned(most);
        let mut images = map_with_progress("Reading", &cluster.scatter(listed), read);
        let tables = images.iter_mut().map(|recorded| recorded.image.take_table()).collect();
        let mut images = cluster.gather_at_first(images);
        let binaries = cluster.gather(vec![binaries.into_inner().unwrap_or_else(PoisonError::into_inner)]);
        let binaries = binaries.into_iter().fold(Binaries::default(), Binaries::merged);
        let mut job = Self { filters, binaries, damage, ..Self::default() };
        if job.filters.iter().any(|launch| !launch.filters.exclude.is_empty()) {
            job.excluded = job.binaries.excluded(&run_directory.join(layout::EXCLUDED));
        }

        let mut groups = SharedGroups::default();
        for image in &mut images {
            image.damage.extend(
                image.mpi.definitions.share(&mut groups).err().map(|it| it.refusal(&image.image.files.stream())),
            );
        }
        alignment::align(&mut images);
        images.sort_by(|a, b| a.first_s().total_cmp(&b.first_s()));
        let links = job.link(&launches, &images);
        job.admit(launches, images, links);
        job_numbers::number_jobs(&mut job.processes);
        job.worlds = worlds::worlds(&job.processes).into_iter().map(WorldRanks::from).collect();
        job.share_out(count, tables, cluster);
        job
    }

    /// Leaves out the processes whose MPI did not tell its rank.
    pub fn worlds(&self) -> impl Iterator<Item = World<'_>> {
        self.worlds.iter().map(|ranks| ranks.among(&self.processes))
    }

    /// [`Self::damage`], and then what reading has met since: indexed chunks that the storage has corrupted.
    pub fn damage_so_far(&self) -> Vec<String> {
        let since = self.processes.iter().filter_map(|process| process.recorded.image.damage_since_opening());
        self.damage.iter().cloned().chain(since).collect()
    }

    pub fn mark_labels(&self) -> BTreeSet<&str> {
        self.processes.iter().flat_map(|process| process.marks()).map(|mark| mark.label).collect()
    }

    /// The code that ids and filters refer to.
    pub fn named_instructions(&self) -> impl Iterator<Item = Instruction> {
        self.processes.iter().flat_map(|process| process.recorded.named_instructions()).chain(self.excluded.clone())
    }

    /// The settings of the process's launch, or `None` if they are lost.
    pub fn settings(&self, process: &Process) -> Option<&Settings> {
        self.launch_settings.get(process.settings? as usize)
    }

    /// The usual time between samples, unless sampling was off or the settings are lost.
    pub fn period_s(&self, process: &Process) -> Option<f64> {
        let at_first_s = self.settings(process)?.period_ns()? as f64 / 1e9;
        // The rate may have fallen, or the samples have been thinned.
        Some(process.recorded.samples.totals().period_s().max(at_first_s))
    }

    /// Whether its rate was 0 at one time and not at another.
    pub fn is_partly_sampled(&self, process: &Process) -> bool {
        let at_launch = self.settings(process).map(|settings| settings.rate_hz);
        let rates = || process.recorded.captures.rates_hz.iter().chain(&at_launch);
        rates().any(|&rate| rate == 0) && rates().any(|&rate| rate > 0)
    }

    fn link(&mut self, launches: &[Launch], images: &[Recorded]) -> Vec<Links> {
        let mut lineage = Lineage::trace(images);
        for (index, launch) in launches.iter().enumerate() {
            if let Some(end) = launch.end
                && !lineage.note_end(index, None, SeenEnd { end, is_prompt: true })
                && !launch.images.is_empty()
            {
                let path = launch.path();
                self.damage.push(format!("{} has no record of the launched program, pid {}.", path.display(), end.pid));
            }
        }
        lineage.links
    }

    /// Returns their place in [`Self::launch_settings`]. They take over a kilobyte, and most ranks have the same.
    fn add_settings(&mut self, settings: &Settings) -> u32 {
        let mut recent = self.launch_settings.iter().enumerate().rev().take(SETTINGS_COMPARED);
        let place = recent.find(|(_, known)| *known == settings).map(|(place, _)| place).unwrap_or_else(|| {
            self.launch_settings.push(*settings);
            self.launch_settings.len() - 1
        });
        place as u32
    }

    /// Keeps the images that are the program's own, and starts the clock at the first.
    fn admit(&mut self, launches: Vec<Launch>, images: Vec<Recorded>, links: Vec<Links>) {
        let settings = Vec::from_iter(launches.iter().map(|launch| Some(self.add_settings(launch.settings.as_ref()?))));
        let exec_boundaries: Vec<ExecBoundary> = images.iter().map(ExecBoundary::of).collect();
        let mut starts_s = start_costs::of_images(&images);
        for (index, (image, links)) in images.into_iter().zip(links).enumerate() {
            self.damage.extend_from_slice(&image.damage);
            let filters = &self.filters[image.launch];
            let is_followed = |program: &str| links.is_top || filters.follows(program);
            if !links.has_successor && image.exit.is_none() {
                self.unrecorded_programs
                    .extend(image.exec.iter().map(|(_, path)| path.clone()).filter(|it| is_followed(it)));
            }
            if self.launcher.is_none() {
                self.launcher = launchers::name(&image.identity.arguments).map(str::to_owned);
            }
            let later_world = launches[image.launch].later_world().map(str::to_owned);
            let exec_boundary = links.predecessor.map(|index| exec_boundaries[index]);
            starts_s[index] += links.predecessor.map_or(0.0, |predecessor| starts_s[predecessor]);
            let process = Process {
                later_world,
                starts_s: starts_s[index],
                settings: settings[image.launch],
                vector_bits: launches[image.launch].vector_bits,
                ..Process::new(ProcessIndex(self.processes.len()), image, links, exec_boundary)
            };
            let Recorded { identity, samples, calls, .. } = &*process.recorded;
            let only_spawned = identity.forked
                && process.ending == Ending::Replaced
                && samples.totals().samples == 0
                && calls.is_empty();
            if !links.belongs_to_launcher && !only_spawned && is_followed(process.name()) {
                // Only the cost of an image that has no row passes to its successor.
                starts_s[index] = 0.0;
                self.processes.push(process);
            }
        }
        let has_clock = |process: &&mut Process| process.recorded.timeline.first_pair().is_some();
        let origin_s = self.processes.iter_mut().filter(has_clock).map(|it| it.start_s).fold(f64::INFINITY, f64::min);
        self.processes.iter_mut().filter(has_clock).for_each(|process| process.shift(-origin_s));
    }
}
