//! `kymo stacks`: where every rank is now, and whom it waits for.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use kymo_analysis::Ranks;
use kymo_analysis::live::{Moment, Watch};
use kymo_launch::control::{self, Action, Answer, ControlError};

use crate::render::{self, Format};
use crate::{complain, report};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    /// How to print; JSON and CSV give one row a thread
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
}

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
    pub fn first_look(&self) -> anyhow::Result<(PathBuf, Watch, Moment)> {
        let path = self.experiment.clone().map_or_else(report::newest_experiment, Ok)?;
        let mut watch = Watch::new(&path, self.rank.clone());
        let warning = ask_for_snapshot(&path);
        let moment = watch.refresh()?;
        if let Some(wanted) = &self.rank {
            let recorded = &moment.ranks;
            ensure!(recorded.count() > 0, "{} has no ranks; leave out --rank", path.display());
            ensure!(wanted.overlaps(recorded), "{} has no {wanted}; choose from {recorded}", path.display());
        }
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

pub fn run(args: Args) -> anyhow::Result<()> {
    let (path, _, moment) = args.subject.first_look()?;
    let mut out = BufWriter::new(io::stdout().lock());
    match args.format {
        Format::Text => out.write_all(render::moment::stacks(&moment, &path).as_bytes())?,
        format => render::table(&mut out, &moment.stacks_table(), format)?,
    }
    Ok(out.flush()?)
}
