//! Steers a running job through its control file, from any host that sees the experiment.

mod answers;
mod file;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kymo_format::capture::Capture;
use kymo_format::read::{Experiment, OpenError};

pub use answers::{Answer, Process, State};
pub use file::current;
pub(crate) use file::remove_relay;

/// Long enough for a loaded machine. A healthy process answers within a second.
pub const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Action {
    /// Changes nothing, and has each process tell its settings.
    Status,
    /// Has each process write its open chunks, and what its sources know of this moment, to its stream.
    Snapshot,
    Pause,
    Resume,
    Stop,
    Mark(Vec<u8>),
    Set(Box<Changes>),
}

/// What is `None` stays as it is.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub rate_hz: Option<u32>,
    pub period_us: Option<u32>,
    /// Its selection replaces the old one, and its backends are switched on.
    pub counters: Option<Capture>,
    /// Its backends replace the old ones.
    pub backends: Option<Capture>,
    /// Of the mark that tells of the change.
    pub label: String,
}

pub struct Outcome {
    /// Those that were running when the action was posted, by rank.
    pub processes: Vec<Process>,
    /// A damaged control file, which has now been replaced.
    pub replaced: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("the job in {} has ended, so there is nothing to steer; see `kymo report`", .0.display())]
    Ended(PathBuf),
    #[error("{} is damaged, so the job ignores it and keeps its settings; any action but `status` replaces it", .0.display())]
    Damaged(PathBuf),
    #[error("cannot write {}: {}; steering a job needs write access to its experiment", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
}

/// Posts an action, and waits until every running process has answered or `patience` is over.
pub fn post(experiment: &Path, action: &Action, patience: Duration) -> Result<Outcome, ControlError> {
    let experiment = Experiment::open(experiment)?;
    let mut listeners = answers::running(&experiment);
    let is_starting = experiment.launches.iter().any(|launch| launch.end.is_none() && launch.images.is_empty());
    if listeners.is_empty() && !is_starting {
        return Err(ControlError::Ended(experiment.path));
    }
    let (sequence, replaced) = file::post(&experiment, action)?;
    answers::wait(&mut listeners, sequence, patience);
    Ok(Outcome { processes: listeners.into_iter().map(|listener| listener.process).collect(), replaced })
}
