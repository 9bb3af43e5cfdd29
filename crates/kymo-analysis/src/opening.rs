//! Opens an experiment: reads its processes, narrows them to the selection, and names their code.

use std::path::{Path, PathBuf};

use kymo_format::layout;
use kymo_format::read::{Experiment, OpenError};
use kymo_job::{Cluster, Code, Job, Selection, spelling};
use kymo_profile::calls::{self, Catalog};
use kymo_profile::{MergedStacks, MpiCalls, Profile};
use kymo_symbols::Search;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::analysis::Results;
use crate::{Analysis, time_steps};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub selection: Selection,
    /// Searched for separate debug files, before the system's directory.
    pub debug_dirs: Vec<PathBuf>,
    /// Keep the frames beneath MPI calls, and those of OpenMP's and the languages' runtime libraries.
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
        Ok(Self::read(experiment, &launches, options, Cluster::default()))
    }

    pub(crate) fn read(experiment: Experiment, launches: &[PathBuf], options: Options, cluster: Cluster) -> Self {
        let search = options.search(&experiment.run_directory);
        let mut job = Job::read(experiment, launches, &cluster);
        let (mut selection, mut results) = (options.selection, Results::default());
        if let Some(range) = selection.steps {
            results.steps = time_steps::select(&job, range, &mut selection, &search, &cluster).into();
        }
        job.select(selection, &cluster);
        if job.selection.region.is_some() {
            select_region(&mut job, &search);
        }
        let (code, profile) = match cluster.is_first() {
            true => name_code(&mut job, &search, &cluster, options.internals),
            false => (Code::resolve(&job.binaries, std::iter::empty(), &search, &cluster), Profile::default()),
        };
        Self { search, cluster, job, code, profile, results }
    }
}

fn name_code(job: &mut Job, search: &Search, cluster: &Cluster, internals: bool) -> (Code, Profile) {
    // A selected rank may have waited for any rank, at any time.
    let callers = job.processes.iter().filter(|process| process.recorded.mpi.is_used);
    let unselected = callers.filter(|process| !job.is_selected(process) || process.samples_in_range.is_some());
    let causes: FxHashSet<_> = unselected.flat_map(|process| process.recorded.samples.stacks.tree.steps()).collect();
    let stacks = MergedStacks::take_from(job);
    let instructions = stacks.instructions().chain(job.named_instructions()).chain(causes);
    let mut code = Code::resolve(&job.binaries, instructions, search, cluster);
    let calls = MpiCalls::new(&mut code, job.processes.iter().flat_map(|process| process.recorded.mpi_sites()));
    let profile = stacks.name(job, &mut code, &calls, internals);
    (code, profile)
}

fn select_region(job: &mut Job, search: &Search) {
    let catalog =
        Catalog::new(job, &Code::resolve(&job.binaries, job.named_instructions(), search, &Cluster::default()));
    let typed = job.selection.region.take().unwrap_or_default();
    let name = spelling(&typed, catalog.named().map(|region| region.name)).unwrap_or(&typed);
    let selected = job.processes.par_iter_mut().filter(|process| job.selection.has_process(process));
    selected.for_each(|process| calls::keep_samples_inside(process, &catalog, name));
    job.selection.region = Some(name.to_owned());
}
