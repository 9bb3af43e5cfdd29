//! Steers a running job through its control file, from any host that sees the experiment.

mod action;
mod answers;
mod file;

use std::path::{Path, PathBuf};
use std::time::Duration;

use kymo_format::read::Experiment;

pub use action::{Action, Changes, ControlError};
pub use answers::{Answer, Process, State};
pub use file::current;
pub(crate) use file::remove_relay;

/// Long enough for a loaded machine. A healthy process answers within a second.
pub const PATIENCE: Duration = Duration::from_secs(5);

pub struct Outcome {
    /// Those that were running when the action was posted, by rank.
    pub processes: Vec<Process>,
    /// A damaged control file, which has now been replaced.
    pub replaced: Option<PathBuf>,
}

/// Posts an action, and waits until every running process has answered or `timeout` is over.
pub fn post(experiment: &Path, action: &Action, timeout: Duration) -> Result<Outcome, ControlError> {
    let experiment = Experiment::open(experiment)?;
    let mut images = answers::running(&experiment);
    let is_starting = experiment.launches.iter().any(|launch| !launch.has_ended && launch.images.is_empty());
    if images.is_empty() && !is_starting {
        return Err(ControlError::Ended(experiment.path));
    }
    let (sequence, replaced) = file::post(&experiment, action)?;
    answers::wait(&mut images, sequence, timeout);
    Ok(Outcome { processes: images.into_iter().map(|image| image.process).collect(), replaced })
}
