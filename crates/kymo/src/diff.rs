//! `kymo diff`: what changed between two sets of runs.

mod gate;
mod side;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use kymo_analysis::diff::{self, Change, Part, Scaling};
use kymo_analysis::{Options, Selection};

use crate::complaint::complain;
use crate::render::{self, Format};
use crate::row_limit::row_limit;
use crate::scope::Measure;
use crate::units;
use side::Side;

/// Rows in text, unless `--top` is given.
const TEXT_ROWS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The experiment to compare against, or several runs of it, comma-separated
    old: PathBuf,
    /// The experiment to judge, or several runs of it, comma-separated
    new: PathBuf,
    /// Exit 1 if the wall time grew by more than this, and by more than the noise
    #[arg(long, value_name = "PERCENT", value_parser = units::share, allow_hyphen_values = true)]
    fail_above: Option<f64>,
    /// Have --fail-above test this function, region or MPI call instead
    #[arg(long, value_name = "[TABLE:]NAME", requires = "fail_above")]
    row: Option<String>,
    /// Print only the rows of `functions`, `regions`, `mpi` or `job`
    #[arg(long, value_name = "NAME", value_parser = gate::part)]
    table: Option<Part>,
    /// Give each function's time with all that it calls
    #[arg(long)]
    inclusive: bool,
    /// Where the numbers of ranks differ, the work grew with them
    #[arg(long)]
    weak: bool,
    /// Only from each process's first mark labelled A to its next labelled B
    #[arg(long, num_args = 2, value_names = ["A", "B"], action = clap::ArgAction::Set)]
    between: Vec<String>,
    #[command(flatten)]
    measure: Measure,
    /// How to print the rows
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Only the first N rows, or `all` [default: 20 in text, else all]
    #[arg(long, value_name = "N", value_parser = row_limit)]
    top: Option<usize>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (metric, between) = (args.measure.metric.clone(), args.between.clone().try_into().ok());
    ensure!(
        metric.is_time() || args.fail_above.is_none() || args.row.is_some(),
        "a comparison of {metric} has no wall time for --fail-above; name a function with --row"
    );
    let selection = Selection { metric, between, ..Selection::default() };
    let options = Options { selection, ..Options::default() };
    let mut old = Side::open(&args.old, &options, args.inclusive)?;
    let mut new = Side::open(&args.new, &options, args.inclusive)?;
    for unfinished in old.unfinished().chain(new.unfinished()) {
        ensure!(args.fail_above.is_none(), "{unfinished}, so --fail-above cannot judge by it; use whole runs");
        complain(format_args!("{unfinished}, so its times cover only part of the work."));
    }
    side::differences(&old, &new).into_iter().for_each(complain);

    diff::align_names(&mut Vec::from_iter(old.runs.iter_mut().chain(&mut new.runs)));
    let changes = diff::compare(&old.runs, &new.runs, if args.weak { Scaling::Weak } else { Scaling::Strong });
    let verdict = args
        .fail_above
        .map(|limit| gate::judge(&changes, args.row.as_deref(), limit, &args.measure.metric))
        .transpose()?;
    // A reader that leaves early must not turn a regression into a success.
    match args.print(changes, &old, &new) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {
            if let Some(verdict) = &verdict {
                complain(&verdict.text)
            }
        }
    }
    Ok(if verdict.is_some_and(|verdict| verdict.fails) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

impl Args {
    fn print(&self, mut changes: Vec<Change>, old: &Side, new: &Side) -> io::Result<()> {
        let (mut out, is_text) = (BufWriter::new(io::stdout().lock()), self.format == Format::Text);
        changes.retain(|change| self.table.is_none_or(|part| part == change.part));
        let most = self.top.unwrap_or(if is_text { TEXT_ROWS } else { usize::MAX });
        let left_out = changes.len().saturating_sub(most);
        changes.truncate(most);
        if !is_text {
            return render::table(&mut out, &diff::table(&changes, &self.measure.metric), self.format)
                .and_then(|()| out.flush());
        }
        let is_scaling = old.ranks() != new.ranks();
        writeln!(out, "old: {old}\nnew: {new}\n")?;
        out.write_all(render::changes(&changes, &self.measure.metric, is_scaling).as_bytes())?;
        if left_out > 0 && self.top.is_none() {
            writeln!(out, "... and {left_out} more; --top all shows every row.")?;
        }
        if is_scaling {
            let work =
                if self.weak { "work that grew with the ranks" } else { "the same work; if it grew, give --weak" };
            writeln!(out, "\nexcess_s is what failed to scale, summed over the ranks. ideal_s assumes {work}.")?;
        }
        if old.runs.len() + new.runs.len() == 2 {
            writeln!(out, "\nOne run a side cannot tell a change from noise. Give several, as in a1,a2,a3 b1,b2,b3.")?;
        }
        out.flush()
    }
}
