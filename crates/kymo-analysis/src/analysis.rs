//! An opened experiment.

use std::path::{Path, PathBuf};

use kymo_format::layout;
use kymo_format::read::{Experiment, OpenError};

use crate::code::Code;
use crate::job::{Job, Process};
use crate::profile::{MergedStacks, Profile};
use crate::ranks::Ranks;
use crate::selection::Selection;
use crate::symbols::Search;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub selection: Selection,
    /// Searched for separate debug files, before the system's directory.
    pub debug_dirs: Vec<PathBuf>,
    /// Keep the frames beneath MPI calls.
    pub internals: bool,
}

pub struct Analysis {
    pub(crate) selection: Selection,
    pub(crate) job: Job,
    pub(crate) code: Code,
    pub(crate) profile: Profile,
}

impl Analysis {
    pub fn open(path: &Path, options: Options) -> Result<Self, OpenError> {
        let experiment = Experiment::open(path)?;
        let search = Search {
            archive: experiment.run_directory.join(layout::BINARIES),
            cache: experiment.run_directory.join(layout::SYMBOLS),
            debug_dirs: options.debug_dirs,
        };
        let mut job = Job::read(experiment, &options.selection);
        let stacks = MergedStacks::take_from(&mut job.processes, &options.selection);
        let named = job.processes.iter().flat_map(|process| process.recorded.named_instructions());
        let mut code = Code::resolve(&job.binaries, stacks.instructions().chain(named), &search);
        let profile = stacks.name(&mut code, options.internals);
        Ok(Self { selection: options.selection, job, code, profile })
    }

    /// Every rank that was recorded, selected or not.
    pub fn ranks(&self) -> Ranks {
        self.job.processes.iter().filter_map(|process| process.rank).collect()
    }

    /// The time of the job's last record.
    pub fn end_s(&self) -> f64 {
        self.job.processes.iter().map(|process| process.end_s).fold(0.0, f64::max)
    }

    pub(crate) fn selected(&self) -> impl Iterator<Item = &Process> {
        self.job.processes.iter().filter(|process| self.selection.has_process(process))
    }
}
