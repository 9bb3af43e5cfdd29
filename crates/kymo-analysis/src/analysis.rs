//! An opened experiment.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use kymo_format::layout;
use kymo_format::read::{Experiment, OpenError};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::calls::{self, Catalog, Measured};
use crate::code::Code;
use crate::job::{Job, Process};
use crate::line_counts::CountedCode;
use crate::mpi::Mpi;
use crate::profile::{MergedStacks, Profile};
use crate::progress::Progress;
use crate::ranks::Ranks;
use crate::selection::{Selection, spelling};
use crate::symbols::Search;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub selection: Selection,
    /// Searched for separate debug files, before the system's directory.
    pub debug_dirs: Vec<PathBuf>,
    /// Keep the frames beneath MPI calls, and those of the OpenMP runtime.
    pub internals: bool,
}

pub struct Analysis {
    pub(crate) selection: Selection,
    pub(crate) job: Job,
    pub(crate) code: Code,
    pub(crate) counted_code: CountedCode,
    pub(crate) profile: Profile,
    pub(crate) catalog: Catalog,
    pub(crate) mpi: Mpi,
    /// For each process, once something has needed its calls.
    pub(crate) measured: OnceLock<Vec<Vec<Measured>>>,
    /// For each process, once something has needed its OpenMP teams.
    pub(crate) openmp: OnceLock<Vec<Option<crate::openmp::Account>>>,
    /// For each process, once something has needed its use of devices.
    pub(crate) devices: OnceLock<Vec<Option<crate::device::Account>>>,
}

impl Analysis {
    pub fn open(path: &Path, options: Options) -> Result<Self, OpenError> {
        let experiment = Experiment::open(path)?;
        let search = Search {
            archive: experiment.run_directory.join(layout::BINARIES),
            cache: experiment.run_directory.join(layout::SYMBOLS),
            debug_dirs: options.debug_dirs,
        };
        let (mut job, mut selection) = (Job::read(experiment), options.selection);
        if selection.limits_time() {
            job.select_time(&mut selection);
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
        let mut code =
            Code::resolve(&job.binaries, stacks.instructions().chain(job.named_instructions()).chain(causes), &search);
        let profile = stacks.name(&mut code, options.internals);
        let counted_code = CountedCode::read(&job, &selection, &search);
        let catalog = Catalog::new(&job, &code, &selection);
        let mpi = Mpi::new(&job, &code);
        Ok(Self {
            selection,
            job,
            code,
            counted_code,
            profile,
            catalog,
            mpi,
            measured: OnceLock::new(),
            openmp: OnceLock::new(),
            devices: OnceLock::new(),
        })
    }

    /// As asked for, with labels and the region spelt as they were recorded where they are known.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// The labels of the marks of all processes.
    pub fn mark_labels(&self) -> BTreeSet<&str> {
        self.job.mark_labels()
    }

    /// The names of the regions and instrumented functions of all processes.
    pub fn region_names(&self) -> BTreeSet<&str> {
        self.catalog.named().map(|region| region.name).collect()
    }

    /// Every rank that was recorded, selected or not.
    pub fn ranks(&self) -> Ranks {
        self.job.processes.iter().filter_map(|process| process.rank).collect()
    }

    /// The time of the job's last record.
    pub fn end_s(&self) -> f64 {
        self.job.processes.iter().map(|process| process.end_s).fold(0.0, f64::max)
    }

    /// From the first selected moment to the last.
    pub(crate) fn selected_wall_s(&self) -> f64 {
        let spans = self.selected().filter_map(|process| process.range.clip(process.start_s, process.end_s));
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).map_or(0.0, |(from_s, to_s)| to_s - from_s)
    }

    /// How many ranks are selected, or 1: a sum over processes, divided by this, is wall time.
    pub(crate) fn side_by_side(&self) -> f64 {
        self.selected().filter_map(|process| process.rank).collect::<Ranks>().count().max(1) as f64
    }

    /// What `work` gives for each process, selected or not. They are taken in parallel, and `label` tells of that.
    pub(crate) fn map_processes<T: Send>(&self, label: &'static str, work: impl Fn(&Process) -> T + Sync) -> Vec<T> {
        let progress = Progress::begin(label, self.job.processes.len() as u64);
        self.job.processes.par_iter().map(&work).inspect(|_| progress.advance(1)).collect()
    }

    pub(crate) fn selected(&self) -> impl Iterator<Item = &Process> {
        self.job.processes.iter().filter(|process| self.selection.has_process(process))
    }
}

fn select_region(job: &mut Job, selection: &mut Selection, search: &Search) {
    let catalog = Catalog::new(job, &Code::resolve(&job.binaries, job.named_instructions(), search), selection);
    let typed = selection.region.take().unwrap_or_default();
    let name = spelling(&typed, catalog.named().map(|region| region.name)).unwrap_or(&typed);
    let selected = job.processes.par_iter_mut().filter(|process| selection.has_process(process));
    selected.for_each(|process| calls::keep_samples_inside(process, &catalog, name));
    selection.region = Some(name.to_owned());
}
