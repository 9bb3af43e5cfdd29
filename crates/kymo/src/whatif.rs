//! `kymo whatif`: how long the run would take if something changed.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::ensure;
use kymo_analysis::{Analysis, Metric, Passes, Ranks, Supposition};

use crate::complaint::complain;
use crate::names::find_function;
use crate::render::{self, Format};
use crate::scope::{Scope, check_ranks};
use crate::units;

/// A function that is slower still would make any run take years.
const LEAST_FACTOR: f64 = 1e-6;

#[derive(clap::Args)]
#[command(after_help = "Changes combine. With none, it lists the functions that are most worth tuning.")]
#[command(mut_arg("rank", |it| it.hide(true)), mut_arg("metric", |it| it.hide(true)))]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// The function, with what it calls but for waiting, runs that many times as fast; may be repeated
    #[arg(long, value_name = "FUNCTION=FACTOR", value_parser = speed_up)]
    faster: Vec<(String, f64)>,
    /// The function takes no time; may be repeated
    #[arg(long, value_name = "FUNCTION")]
    without: Vec<String>,
    /// The function's work is spread evenly, step by step, over ranks and threads; may be repeated
    #[arg(long, value_name = "FUNCTION")]
    balance: Vec<String>,
    /// --faster and --without hold only on these ranks, as in 0,2-4
    #[arg(long, value_name = "RANKS")]
    on: Option<Ranks>,
    /// Transfers take no time
    #[arg(long)]
    ideal_network: bool,
    /// Each message takes this much longer
    #[arg(long, value_name = "TIME", value_parser = units::duration, allow_hyphen_values = true)]
    latency: Option<Duration>,
    /// How to print rows
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
}

fn speed_up(typed: &str) -> Result<(String, f64), String> {
    // A name such as `operator==` has the sign too.
    let parts = typed.rsplit_once('=').filter(|(function, _)| !function.trim().is_empty());
    let (function, factor) = parts.ok_or("write a function and a factor, such as solve=2")?;
    match factor.trim().trim_matches(['x', 'X', '×']).trim().parse::<f64>() {
        Ok(f64::INFINITY) => Err("the factor must be finite; for a function that takes no time, use --without".into()),
        Ok(factor) if factor >= LEAST_FACTOR => Ok((function.to_owned(), factor)),
        Ok(factor) if factor > 0.0 => Err(format!("the factor must be at least {LEAST_FACTOR}")),
        Ok(_) => Err("the factor must be above 0: 2 is twice as fast, and 0.5 half as fast".into()),
        Err(_) => Err(format!("'{}' is no factor; write a number above 0, such as 2 or 1.5", factor.trim())),
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.check()?;
    let (path, options) = args.scope.locate("--to", None)?;
    let analysis = args.scope.open(&path, options)?;
    check_ranks(args.on.as_ref(), &analysis.ranks(), &path, "--on")?;
    ensure!(analysis.end_s() > 0.0, "{} has no record of a process, so there is nothing to replay", path.display());
    let (table, limits) = match args.has_changes() {
        true => analysis.predict(&args.supposition(&analysis)?),
        false => analysis.worth_tuning(),
    };
    ensure!(
        !table.rows().is_empty(),
        "no function has samples, so none can be ranked; `kymo report` shows what was recorded"
    );
    analysis.gaps(Passes::MPI_TOTALS).into_iter().map(|gap| gap.text).chain(limits).for_each(complain);
    let mut out = BufWriter::new(io::stdout().lock());
    render::table(&mut out, &table, args.format)?;
    Ok(out.flush()?)
}

impl Args {
    fn functions(&self) -> usize {
        self.faster.len() + self.without.len() + self.balance.len()
    }

    fn has_changes(&self) -> bool {
        self.functions() > 0 || self.ideal_network || self.latency.is_some()
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(self.scope.excerpt.rank.is_none(), "all ranks are replayed; to change only some, name them with --on");
        ensure!(self.scope.excerpt.measure.metric == Metric::Cpu, "a prediction is of wall time; leave out --metric");
        ensure!(
            self.on.is_none() || self.faster.len() + self.without.len() > 0,
            "--on chooses the ranks for --faster and --without; give one of those"
        );
        let most = Supposition::MOST_FUNCTIONS;
        ensure!(self.functions() <= most, "{} functions are too many; change at most {most} at once", self.functions());
        Ok(())
    }

    fn supposition<'a>(&'a self, analysis: &'a Analysis) -> anyhow::Result<Supposition<'a>> {
        let mut names = analysis.function_names();
        names.extend(analysis.mpi_call_names());
        let find = |typed: &String| {
            let name = find_function(names.clone(), typed)?;
            ensure!(
                analysis.is_code(name),
                "{name} stands for time, and is no function; name the function that has it"
            );
            Ok(name)
        };
        let mut supposed = Supposition {
            on: self.on.as_ref(),
            has_ideal_network: self.ideal_network,
            latency_s: self.latency.unwrap_or_default().as_secs_f64(),
            ..Supposition::default()
        };
        let faster = self.faster.iter().map(|(typed, factor)| (typed, 1.0 / factor));
        for (typed, left) in faster.chain(self.without.iter().map(|typed| (typed, 0.0))) {
            let name = find(typed)?;
            ensure!(supposed.scaled.iter().all(|it| it.0 != name), "{name} has two changes of speed; give one");
            supposed.scaled.push((name, left));
        }
        for typed in &self.balance {
            let name = find(typed)?;
            ensure!(
                !analysis.mpi_call_names().contains(name),
                "{name} has no work to balance; name the function that it waits for"
            );
            supposed.balanced.push(name);
        }
        Ok(supposed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_factor_may_have_spaces_and_a_sign_of_times_and_must_be_positive() {
        for typed in ["solve=2", "solve=2.0", "solve= 2x", "solve=2×", "solve=X2", "solve=+2e0 "] {
            assert_eq!(speed_up(typed), Ok(("solve".to_owned(), 2.0)), "{typed}");
        }
        assert_eq!(speed_up("Grid::operator===0.5"), Ok(("Grid::operator==".to_owned(), 0.5)));
        for typed in
            ["solve=0", "solve=-2", "solve=nan", "solve=inf", "solve=1e-9", "solve=", "solve", "=2", "solve=1,5"]
        {
            assert!(speed_up(typed).is_err(), "{typed}");
        }
    }
}
