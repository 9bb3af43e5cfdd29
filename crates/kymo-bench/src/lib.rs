//! The benchmark that `scripts/bench` runs. `docs/performance.md` gives each case's method.

mod bench;
mod cases;
mod corpus;
mod experiment;
mod ffi;
mod figure;
mod hardware;
pub mod jobs;
mod run;
mod statistics;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;

use bench::Bench;
use cases::Case;

/// Measures kymo against its targets and its peers
#[derive(clap::Parser)]
#[command(bin_name = "scripts/bench")]
pub struct Options {
    /// What to measure [default: all]
    #[arg(value_name = "CASE", ignore_case = true)]
    cases: Vec<Case>,
    /// Only check that the cases run: small sizes, two rounds, no verdicts
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    accuracy: cases::accuracy::Options,
    #[arg(long, hide = true)]
    kymo: PathBuf,
    /// For the `matching` case, which starts this program again.
    #[arg(long = "match", hide = true)]
    to_match: Option<PathBuf>,
    /// Added by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

/// Fails if a case could not be measured. A missed target is a result, not a failure.
pub fn run(options: Options) -> ExitCode {
    if let Some(experiment) = &options.to_match {
        let matched = cases::matching::only_match(experiment).inspect_err(|error| eprintln!("{error:#}"));
        return if matched.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let cases = if options.cases.is_empty() { Case::value_variants() } else { &options.cases };
    let hardware = hardware::describe();
    let mut results = Vec::new();
    let mut status = ExitCode::SUCCESS;
    for &case in cases {
        eprintln!("Measuring {case}");
        match Bench::new(&options.kymo, options.quick).and_then(|bench| case.measure(&bench, &options.accuracy)) {
            Ok(figures) => results.extend(figures.into_iter().map(|figure| (case, figure))),
            Err(error) => {
                eprintln!("{case} could not be measured: {error:#}");
                status = ExitCode::FAILURE;
            }
        }
    }
    println!("{hardware}\n\n{}", figure::table(&results, !options.quick));
    if options.quick {
        println!("These runs were too short to judge by: leave out --quick.");
    }
    status
}
