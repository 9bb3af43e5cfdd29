//! The `kymo` command: one file a verb, parsing and printing only.

#![forbid(unsafe_code)]

mod analyze;
mod capture_options;
mod complaint;
mod completions;
mod config;
mod counters;
mod ctl;
mod diff;
mod doctor;
mod experiments;
mod export;
mod live_subject;
mod man;
mod names;
mod progress;
mod render;
mod report;
mod row_limit;
mod run;
mod scope;
mod split;
mod sql;
mod stacks;
mod top;
mod units;
mod view;
mod whatif;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use complaint::complain;

/// How every verb but `run` fails.
const FAILURE: u8 = 2;
/// Where the part of a usage error that names its cause ends.
const BOILERPLATE: [&str; 3] = ["tip: to pass", "Usage:", "For more information"];

/// A profiler and tracer for parallel programs
#[derive(Parser)]
#[command(name = "kymo", version, arg_required_else_help = true)]
struct Command {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Record a program, then print a summary on standard error
    Run(Box<run::Args>),
    /// Print an experiment's summary, or one of its tables
    Report(Box<report::Args>),
    /// Predict the run's length with a function faster, gone or balanced, or on another network
    Whatif(Box<whatif::Args>),
    /// Store an experiment's summary and tables; under mpirun, the ranks share the work
    Analyze(Box<analyze::Args>),
    /// Query an experiment's tables, samples, spans and messages
    Sql(Box<sql::Args>),
    /// Write an experiment in another tool's format
    Export(Box<export::Args>),
    /// Show what changed between runs, in seconds, and fail on a regression
    Diff(Box<diff::Args>),
    /// Show an experiment in a browser, or save that as one page
    View(view::Args),
    /// Watch a running job: hot functions, and each rank's state and counters
    Top(top::Args),
    /// Print where every rank is now and whom it waits for, and name a deadlock
    Stacks(stacks::Args),
    /// Steer a running job: pause, resume, mark, stop, or change its settings
    Ctl(ctl::Args),
    /// List the counters that can be captured
    Counters(counters::Args),
    /// Print the flags for programs that call the API, or install its files
    Config(config::Args),
    /// Show what works on this machine, and how to mend what does not
    Doctor(doctor::Args),
    /// Print the script with which a shell completes verbs and options
    Completions(completions::Args),
    /// Print a manual page, or write them all
    Man(man::Args),
}

fn main() -> ExitCode {
    if let Some(worker) = kymo_launch::SpawnedWorker::from_arguments() {
        return run::run_spawned(worker);
    }
    let verb = Command::try_parse().map(|command| command.verb);
    // `top` has the screen to itself.
    if !matches!(verb, Ok(Verb::Top(_))) {
        progress::switch_on();
    }
    let outcome = match verb {
        Err(error) => return refuse_usage(&error),
        Ok(Verb::Run(args)) => return run::run(*args),
        Ok(Verb::Report(args)) => report::run(*args),
        Ok(Verb::Whatif(args)) => whatif::run(*args),
        Ok(Verb::Analyze(args)) => analyze::run(*args),
        Ok(Verb::Sql(args)) => sql::run(*args),
        Ok(Verb::Export(args)) => export::run(*args),
        Ok(Verb::Diff(args)) => match diff::run(*args) {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Ok(Verb::View(args)) => view::run(args),
        Ok(Verb::Top(args)) => top::run(args),
        Ok(Verb::Stacks(args)) => stacks::run(args),
        Ok(Verb::Ctl(args)) => ctl::run(args),
        Ok(Verb::Counters(args)) => counters::run(args),
        Ok(Verb::Config(args)) => config::run(args),
        Ok(Verb::Doctor(args)) => doctor::run(args),
        Ok(Verb::Completions(args)) => completions::run(args, Command::command()),
        Ok(Verb::Man(args)) => man::run(args, Command::command()),
    };
    match outcome {
        Err(error) if !reader_left(&error) => {
            complain(format_args!("{error:#}"));
            ExitCode::from(FAILURE)
        }
        _ => ExitCode::SUCCESS,
    }
}

/// `kymo report | head` is no failure.
fn reader_left(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

fn refuse_usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let is_boilerplate = |line: &&str| BOILERPLATE.iter().any(|start| line.starts_with(start));
    let lines = text.trim_start_matches("error: ").lines().map(str::trim);
    let words: Vec<_> = lines.take_while(|line| !is_boilerplate(line)).filter(|line| !line.is_empty()).collect();
    let cause = words.join(" ").replace(" tip:", ";");
    let verb = std::env::args_os().nth(1).and_then(|verb| verb.into_string().ok());
    let verb = verb.filter(|verb| Verb::has_subcommand(verb));
    let help = verb.as_ref().map_or("kymo --help".into(), |verb| format!("kymo {verb} --help"));
    complain(format_args!("{cause}; see `{help}`"));
    ExitCode::from(if verb.as_deref() == Some("run") { kymo_launch::OWN_FAILURE } else { FAILURE })
}
