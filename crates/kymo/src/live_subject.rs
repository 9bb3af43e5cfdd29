//! The job that `top` and `stacks` look at.

use std::path::{Path, PathBuf};

use kymo_analysis::Ranks;
use kymo_analysis::live::{JobSnapshot, Watch};
use kymo_launch::control::{self, Action, Answer, ControlError};

use crate::complaint::complain;
use crate::experiments::newest_experiment;
use crate::scope;

/// What a live view looks at.
#[derive(clap::Args)]
pub struct Subject {
    /// An experiment directory [default: the newest one here]
    #[arg(value_name = "EXP")]
    experiment: Option<PathBuf>,
    /// Only these ranks, as in 0,2-4
    #[arg(long, value_name = "LIST")]
    rank: Option<Ranks>,
}

impl Subject {
    /// Asks a running job for a snapshot, and reads it.
    pub fn first_look(&self) -> anyhow::Result<(PathBuf, Watch, JobSnapshot)> {
        let path = self.experiment.clone().map_or_else(newest_experiment, Ok)?;
        let mut watch = Watch::new(&path, self.rank.clone());
        let warning = ask_for_snapshot(&path);
        let moment = watch.refresh()?;
        scope::check_ranks(self.rank.as_ref(), &moment.ranks, &path, "--rank")?;
        warning.iter().chain(&moment.problems).for_each(complain);
        Ok((path, watch, moment))
    }
}

/// Returns why the data may be older than it should be.
pub fn ask_for_snapshot(experiment: &Path) -> Option<String> {
    match control::post(experiment, &Action::Snapshot, control::PATIENCE) {
        Ok(outcome) => {
            let silent = outcome.processes.iter().filter(|process| process.answer == Answer::Silent).count();
            (silent > 0).then(|| format!("{silent} of the job's processes did not answer; mind the ages shown"))
        }
        Err(ControlError::Ended(_) | ControlError::Open(_)) => None,
        Err(error) => Some(format!("{error}; showing what is recorded so far")),
    }
}
