//! Opens an experiment: reads its processes, narrows them to the selection, and names their code.

use std::path::{Path, PathBuf};

use kymo_format::layout;
use kymo_format::read::{Experiment, Image, OpenError};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::Analysis;
use crate::calls::{self, Catalog};
use crate::code::Code;
use crate::job::Job;
use crate::memo::Memo;
use crate::mpi;
use crate::profile::{MergedStacks, MpiCalls};
use crate::selection::{Selection, spelling};
use crate::symbols::Search;
use crate::team::Team;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub selection: Selection,
    /// Searched for separate debug files, before the system's directory.
    pub debug_dirs: Vec<PathBuf>,
    /// Keep the frames beneath MPI calls, and those of the OpenMP runtime.
    pub internals: bool,
}

impl Options {
    pub(crate) fn search(&self, run_directory: &Path) -> Search {
        let [archive, cache] = [layout::BINARIES, layout::SYMBOLS].map(|name| run_directory.join(name));
        Search { archive, cache, debug_dirs: self.debug_dirs.clone() }
    }
}

impl Analysis {
    pub fn open(path: &Path, options: Options) -> Result<Self, OpenError> {
        let (experiment, launches) = Experiment::list(path)?;
        Ok(Self::read(experiment, &launches, options, Team::default()))
    }

    pub(crate) fn read(experiment: Experiment, launches: &[PathBuf], options: Options, team: Team) -> Self {
        let search = options.search(&experiment.run_directory);
        let (mut job, mut selection) = (Job::read(experiment, launches, &team), options.selection);
        mpi::number_jobs(&mut job.processes);
        if selection.limits_time() {
            select_time(&mut job, &mut selection, &team);
        }
        if selection.region.is_some() {
            select_region(&mut job, &mut selection, &search);
        }
        // A selected rank may have waited for any rank, at any time.
        let callers = job.processes.iter().filter(|process| process.recorded.mpi.image.is_some());
        let unselected =
            callers.filter(|process| !selection.has_process(process) || process.samples_in_range.is_some());
        let causes: FxHashSet<_> =
            unselected.flat_map(|process| process.recorded.samples.stacks.tree.steps()).collect();
        let stacks = MergedStacks::take_from(&mut job.processes, &selection);
        let mut code = Code::resolve(
            &job.binaries,
            stacks.instructions().chain(job.named_instructions()).chain(causes),
            &search,
            &team,
        );
        let calls = MpiCalls::new(&mut code, job.processes.iter().flat_map(|process| process.recorded.mpi_sites()));
        let profile = stacks.name(&mut code, &calls, options.internals);
        Self { selection, search, team, job, code, profile, memo: Memo::default() }
    }
}

/// Gives each process its range, and the samples in it. Only now is it known what time a tick is.
fn select_time(job: &mut Job, selection: &mut Selection, team: &Team) {
    let labels = job.mark_labels();
    for typed in selection.between.iter_mut().flatten() {
        if let Some(label) = spelling(typed, labels.iter().copied()) {
            *typed = label.to_owned();
        }
    }
    job.processes.iter_mut().for_each(|process| process.range = selection.range_of(process));
    let samples = team.map("Selecting samples", &job.processes, |process| {
        (selection.has_process(process) && !process.is_whole() && selection.region.is_none()).then(|| {
            let image = Image::open(&process.recorded.files, |_| {});
            process.recorded.read_samples(&image, |_, tick| process.has_tick(tick))
        })
    });
    job.processes.iter_mut().zip(samples).for_each(|(process, samples)| process.samples_in_range = samples);
}

fn select_region(job: &mut Job, selection: &mut Selection, search: &Search) {
    let catalog =
        Catalog::new(job, &Code::resolve(&job.binaries, job.named_instructions(), search, &Team::default()), selection);
    let typed = selection.region.take().unwrap_or_default();
    let name = spelling(&typed, catalog.named().map(|region| region.name)).unwrap_or(&typed);
    let selected = job.processes.par_iter_mut().filter(|process| selection.has_process(process));
    selected.for_each(|process| calls::keep_samples_inside(process, &catalog, name));
    selection.region = Some(name.to_owned());
}
