//! `kymo ctl`: steer a running job.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use kymo_analysis::{Table, Value, counters};
use kymo_format::capture::{self, Capture};
use kymo_format::counters::Backend;
use kymo_format::fact::Name;
use kymo_format::read::Experiment;
use kymo_launch::control::{self, Action, Answer, Changes, Process, State};

use crate::capture_options::CaptureOptions;
use crate::complaint::complain;
use crate::experiments::newest_experiment;
use crate::render::{self, Format};
use crate::units;

/// In text, a larger job shows only this many processes, the silent ones first.
const TEXT_ROWS: usize = 40;
const COLUMNS: [&str; 10] =
    ["rank", "pid", "host", "command", "acknowledged", "state", "rate_hz", "period_us", "backends", "counters"];

#[derive(clap::Args)]
#[command(subcommand_value_name = "ACTION", subcommand_help_heading = "Actions", subcommand_precedence_over_arg = true)]
pub struct Args {
    /// An experiment directory [default: the newest one here]
    #[arg(value_name = "EXP")]
    experiment: Option<PathBuf>,
    #[command(subcommand)]
    action: Verb,
    /// How to print the processes' answers
    #[arg(long, global = true, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// How long to wait for answers [default: 5s]
    #[arg(long, global = true, value_name = "TIME", value_parser = units::duration)]
    wait: Option<Duration>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show each process's settings
    Status,
    /// Pause the recording
    Pause,
    /// Resume the recording
    Resume,
    /// Take a mark in every process
    Mark {
        #[arg(value_name = "LABEL")]
        label: OsString,
    },
    /// End the recording for good; the job runs on
    Stop,
    /// Change the settings that are named, and leave the others
    Set(Box<Set>),
}

#[derive(clap::Args)]
struct Set {
    /// Samples a CPU-second a thread; 0 is off, and `auto` falls as the run lengthens
    #[arg(long, value_name = "auto|HZ", value_parser = units::rate, allow_negative_numbers = true)]
    rate: Option<kymo_format::settings::Rate>,
    #[command(flatten)]
    capture: CaptureOptions,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let path = args.experiment.map_or_else(newest_experiment, Ok)?;
    let action = match args.action {
        Verb::Status => Action::Status,
        Verb::Pause => Action::Pause,
        Verb::Resume => Action::Resume,
        Verb::Stop => Action::Stop,
        Verb::Mark { label } => {
            let most = Name::MAX_TEXT_BYTES;
            ensure!((1..=most).contains(&label.len()), "the label has {} bytes; give from 1 to {most}", label.len());
            Action::Mark(label.into_vec())
        }
        Verb::Set(set) => Action::Set(Box::new(set.into_changes(&path)?)),
    };
    let mut outcome = control::post(&path, &action, args.wait.unwrap_or(control::PATIENCE))?;
    if let Some(file) = &outcome.replaced {
        complain(format_args!("{} was damaged, so the job ignored it; it is now replaced", file.display()));
    }
    let count = |is_it: fn(&Answer) -> bool| outcome.processes.iter().filter(|process| is_it(&process.answer)).count();
    let (acknowledged, silent) = (count(|it| matches!(it, Answer::Acknowledged(_))), count(|it| *it == Answer::Silent));
    let stopped = count(|answer| matches!(answer, Answer::Acknowledged(state) if state.is_stopped));
    let total = outcome.processes.len();
    if args.format == Format::Text && total > TEXT_ROWS {
        outcome.processes.sort_by_key(|process| process.answer != Answer::Silent);
        outcome.processes.truncate(TEXT_ROWS);
    }
    let (mut table, mut out) = (Table::new(&COLUMNS), std::io::stdout().lock());
    outcome.processes.into_iter().for_each(|process| table.push(row(process)));
    render::table(&mut out, &table, args.format)?;
    if args.format == Format::Text {
        let rest = if total > TEXT_ROWS { "; --format csv lists them all" } else { "" };
        std::io::Write::write_fmt(&mut out, format_args!("{acknowledged} of {total} processes acknowledged{rest}.\n"))?;
    }
    if silent > 0 {
        complain(format_args!(
            "{silent} of {total} processes have not answered; one that is suspended takes the change when it goes on"
        ));
    }
    if stopped > 0 && !matches!(action, Action::Stop | Action::Status) {
        complain(format_args!(
            "recording has stopped for good in {stopped} of {total} processes, so nothing changed there"
        ));
    }
    Ok(())
}

impl Set {
    fn into_changes(self, path: &Path) -> anyhow::Result<Changes> {
        let (rate, CaptureOptions { period: period_us, backends, .. }) = (self.rate, &self.capture);
        // Finding the program's own counters reads every stream, so it is done only if one may be meant.
        let mut names = self.capture.counters.iter().flat_map(|list| capture::items(list.as_bytes()));
        let experiment = names.any(|name| capture::built_in(name).is_none()).then(|| Experiment::open(path));
        let known = counters::directory(experiment.transpose()?.as_ref());
        let counters = self.capture.selection(&known, |_| false).map_err(|cause| anyhow!(cause))?;
        let words = [
            rate.map(|rate| format!("--rate {rate}")),
            period_us.map(|us| format!("--period {:?}", Duration::from_micros(us.into()))),
            counters.map(|it| format!("--counters {}", or_all(String::from_utf8_lossy(it.names()).into_owned()))),
            backends.as_ref().map(Capture::backends).map(|it| format!("--backends {}", list(it))),
        ];
        let words: Vec<String> = words.into_iter().flatten().collect();
        ensure!(!words.is_empty(), "nothing to set; give --rate, --period, --counters or --backends");
        let label = format!("set {}", words.join(" "));
        Ok(Changes { rate, period_us: *period_us, counters, backends: *backends, label })
    }
}

fn list(backends: impl Iterator<Item = Backend>) -> String {
    backends.map(Backend::name).collect::<Vec<_>>().join(",")
}

fn or_all(names: String) -> String {
    if names.is_empty() { "all".into() } else { names }
}

fn row(Process { rank, host, pid, command, answer }: Process) -> Vec<Value> {
    let state = match &answer {
        Answer::Acknowledged(State { is_stopped: true, .. }) => "stopped",
        Answer::Acknowledged(State { is_paused: true, .. }) => "paused",
        Answer::Acknowledged(_) => "recording",
        Answer::Ended => "ended",
        Answer::Silent => "silent",
    };
    let name = command.rsplit('/').next().unwrap_or_default();
    let mut row = vec![rank.into(), pid.into(), host.into(), name.into()];
    row.extend([matches!(answer, Answer::Acknowledged(_)).into(), state.into()]);
    if let Answer::Acknowledged(State { rate_hz, period_us, backends, counters, .. }) = answer {
        row.extend([rate_hz.into(), period_us.into(), list(backends.into_iter()).into(), or_all(counters).into()]);
    }
    row.resize(COLUMNS.len(), Value::Null);
    row
}
