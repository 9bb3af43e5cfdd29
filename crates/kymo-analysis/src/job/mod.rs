//! Reads every image alone, then joins them into the processes of one job.

mod alignment;
mod binaries;
mod call_chunks;
mod captures;
mod device;
mod following;
mod generated;
mod launchers;
mod lineage;
mod liveness;
mod marks;
mod mpi_facts;
mod names;
mod openmp;
mod pauses;
mod process;
mod recorded;
mod samples;
mod timeline;
mod watched;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use kymo_format::fact::Fact;
use kymo_format::layout;
use kymo_format::mpi::SharedGroups;
use kymo_format::read::{Experiment, Image, Launch};
use rayon::prelude::*;

pub use binaries::{Binaries, BinaryId, Instruction};
pub use call_chunks::LaneChunks;
pub use device::{Occurrence, device_name, occurrences};
use following::LaunchFilters;
use lineage::{Lineage, Links, SeenEnd};
pub use names::{Count, Name};
pub use openmp::events as openmp_events;
use process::Handover;
pub use process::{Ending, Process, Thread};
use recorded::Recorded;
pub use samples::{Leaf, SampleTotals};
pub use watched::{Latest, Sighting, Watched, WatchedThread};

use crate::progress::Progress;
use crate::selection::{Selection, spelling};

#[derive(Default)]
pub struct Job {
    pub launches: Vec<Launch>,
    /// One for each launch.
    pub filters: Vec<LaunchFilters>,
    /// The functions that `--exclude` kept from being recorded.
    pub excluded: Vec<Instruction>,
    /// The program's images, in the order of their start.
    pub processes: Vec<Process>,
    pub binaries: Binaries,
    /// The launcher that was recorded too, as by `kymo run mpirun`.
    pub launcher: Option<String>,
    /// Programs that were exec'd and left no record.
    pub unrecorded_programs: Vec<String>,
    /// One sentence for each file that is damaged or missing.
    pub damage: Vec<String>,
}

impl Job {
    pub fn read(experiment: Experiment) -> Self {
        let Experiment { launches, damage, run_directory, .. } = experiment;
        let files: Vec<_> =
            (0..).zip(&launches).flat_map(|(index, it)| it.images.iter().map(move |files| (index, files))).collect();
        let binaries = Mutex::default();
        let progress = Progress::begin("Reading", files.len() as u64);
        let read = |(launch, files)| Recorded::read(&launches, launch, files, &binaries);
        let mut images: Vec<Recorded> = files.into_par_iter().map(read).inspect(|_| progress.advance(1)).collect();
        drop(progress);
        let binaries = binaries.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut job = Self { launches, binaries, damage, ..Self::default() };
        job.read_filters(&run_directory);

        let mut groups = SharedGroups::default();
        for image in &mut images {
            image
                .damage
                .extend(image.mpi.definitions.share(&mut groups).err().map(|it| it.refusal(&image.files.stream)));
        }
        alignment::align(&mut images);
        images.sort_by(|a, b| a.first_s().total_cmp(&b.first_s()));
        let links = job.link(&images);
        job.admit(images, links);
        job
    }

    /// Gives each process its range, and the samples in it. Only now is it known what time a tick is.
    pub fn select_time(&mut self, selection: &mut Selection) {
        let labels = self.mark_labels();
        for typed in selection.between.iter_mut().flatten() {
            if let Some(label) = spelling(typed, labels.iter().copied()) {
                *typed = label.to_owned();
            }
        }
        self.processes.par_iter_mut().for_each(|process| {
            process.range = selection.range_of(process);
            if selection.has_process(process) && !process.is_whole() && selection.region.is_none() {
                let image = Image::open(&process.recorded.files, |_| {});
                process.samples_in_range =
                    Some(process.recorded.read_samples(&image, |_, tick| process.has_tick(tick)));
            }
        });
    }

    pub fn mark_labels(&self) -> BTreeSet<&str> {
        self.processes.iter().flat_map(|process| process.marks()).map(|mark| mark.label).collect()
    }

    /// The code that ids and filters refer to.
    pub fn named_instructions(&self) -> impl Iterator<Item = Instruction> {
        self.processes.iter().flat_map(|process| process.recorded.named_instructions()).chain(self.excluded.clone())
    }

    fn read_filters(&mut self, run_directory: &Path) {
        for launch in &self.launches {
            self.filters
                .push(LaunchFilters::read(launch).map_err(|damage| self.damage.push(damage)).unwrap_or_default());
        }
        if self.filters.iter().any(|launch| !launch.filters.exclude.is_empty()) {
            self.excluded = self.binaries.excluded(&run_directory.join(layout::EXCLUDED));
        }
    }

    /// `None` if they are lost.
    pub fn settings(&self, process: &Process) -> Option<kymo_format::settings::Settings> {
        self.launches[process.recorded.launch].settings
    }

    /// The time between samples, unless sampling was off or the settings are lost.
    pub fn period_s(&self, process: &Process) -> Option<f64> {
        Some(self.launches[process.recorded.launch].settings?.period_ns()? as f64 / 1e9)
    }

    /// Whether its rate was 0 at one time and not at another.
    pub fn is_partly_sampled(&self, process: &Process) -> bool {
        let at_launch = self.launches[process.recorded.launch].settings.as_ref().map(|settings| settings.rate_hz);
        let rates = || process.recorded.captures.rates_hz.iter().chain(&at_launch);
        rates().any(|&rate| rate == 0) && rates().any(|&rate| rate > 0)
    }

    fn link(&mut self, images: &[Recorded]) -> Vec<Links> {
        let mut lineage = Lineage::trace(images);
        for (index, launch) in self.launches.iter().enumerate() {
            let Some(files) = &launch.end else { continue };
            let file = Image::open(files, |fact| {
                if let Fact::Inventory(inventory) = fact
                    && inventory.images > launch.images.len() as u64
                {
                    let (directory, lost) = (launch.directory.display(), inventory.images - launch.images.len() as u64);
                    self.damage.push(format!("{directory} is missing the records of {lost} of its processes."));
                }
                if let Fact::ChildEnd(end) = fact
                    && !lineage.note_end(index, None, SeenEnd { end, is_prompt: true })
                    && !launch.images.is_empty()
                {
                    let directory = launch.directory.display();
                    self.damage.push(format!("{directory} has no record of the launched program, pid {}.", end.pid));
                }
            });
            self.damage.extend(file.damage);
            self.damage.extend(file.ends_inside_chunk.then(|| format!("{} is cut short.", files.stream.display())));
        }
        lineage.links
    }

    /// Keeps the images that are the program's own, and starts the clock at the first.
    fn admit(&mut self, images: Vec<Recorded>, links: Vec<Links>) {
        let handovers: Vec<Handover> = images.iter().map(Handover::of).collect();
        for (image, links) in images.into_iter().zip(links) {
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
            let process =
                Process::new(self.processes.len(), image, links, links.predecessor.map(|index| handovers[index]));
            let Recorded { identity, samples, calls, .. } = &process.recorded;
            let only_spawned = identity.forked
                && process.ending == Ending::Replaced
                && samples.totals().samples == 0
                && calls.lanes.is_empty();
            if !links.is_launchers && !only_spawned && is_followed(process.name()) {
                self.processes.push(process);
            }
        }
        let has_clock = |process: &&mut Process| process.recorded.timeline.first_pair().is_some();
        let origin_s = self.processes.iter_mut().filter(has_clock).map(|it| it.start_s).fold(f64::INFINITY, f64::min);
        self.processes.iter_mut().filter(has_clock).for_each(|process| process.shift(-origin_s));
    }
}
