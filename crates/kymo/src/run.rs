//! `kymo run`: record a program.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use kymo_clock::Component;
use kymo_format::settings::Settings;
use kymo_launch::{Message, Request};

use crate::{complain, report, units};

#[derive(clap::Args)]
#[command(override_usage = "kymo run [OPTIONS] [--] PROGRAM [ARGS]...", args_override_self = true)]
pub struct Args {
    /// Where to record [default: PROGRAM.N.kymo]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace another job's experiment in DIR; other files are never touched
    #[arg(long)]
    force: bool,
    /// No summary and no analysis
    #[arg(short, long)]
    quiet: bool,
    /// Leave child processes alone
    #[arg(long)]
    no_follow: bool,
    /// Keep no copy of the binaries
    #[arg(long)]
    no_archive: bool,
    /// Samples a CPU-second a thread; 0 is off
    #[arg(long, value_name = "HZ", value_parser = units::rate, allow_negative_numbers = true)]
    #[arg(default_value_t = Settings::default().rate_hz)]
    rate: u32,
    /// What raises a sample
    #[arg(long, value_enum, ignore_case = true, default_value_t = Sampler::Auto)]
    sampler: Sampler,
    /// Force a timer component; `kymo doctor` lists them [default: the best]
    #[arg(long, value_name = "NAME", value_parser = usable_clock)]
    clock: Option<Component>,
    /// Bytes a process, past which samples are only counted [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size, allow_negative_numbers = true)]
    max_size: Option<u64>,
    /// The program to record, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Sampler {
    /// Perf events where the kernel allows them, else the CPU-time timer
    Auto,
    /// Always the CPU-time timer
    Timer,
}

/// Returns only if the program could not be started.
pub fn run(args: Args) -> ExitCode {
    let settings = args.settings();
    let request =
        Request { command: args.command, output: args.output, force: args.force, summary: !args.quiet, settings };
    let Err(error) = kymo_launch::record(&request, print);
    complain(&error);
    ExitCode::from(error.exit_code())
}

impl Args {
    fn settings(&self) -> Settings {
        let mut settings = Settings { rate_hz: self.rate, ..Settings::default() };
        settings.max_size = self.max_size.unwrap_or(settings.max_size);
        settings.set(Settings::NO_FOLLOW, self.no_follow);
        settings.set(Settings::NO_ARCHIVE, self.no_archive);
        settings.set(Settings::TIMER_ONLY, self.sampler == Sampler::Timer);
        settings.set_clock_name(self.clock.map_or("", Component::name));
        settings
    }
}

fn usable_clock(name: &str) -> Result<Component, String> {
    let refuse = |cause: &str| {
        let usable = Component::ALL.into_iter().filter(|component| component.check().is_ok());
        format!("{cause}; choose from {}", usable.map(Component::name).collect::<Vec<_>>().join(", "))
    };
    let component = Component::from_name(name).ok_or_else(|| refuse("there is no such clock"))?;
    component.check().map(|()| component).map_err(refuse)
}

fn print(message: Message) {
    match message {
        Message::Warning(text) => complain(text),
        Message::SummaryDue(experiment) => match report::summary(experiment) {
            Ok(summary) => drop(std::io::stderr().write_all(summary.as_bytes())),
            Err(error) => complain(format_args!("no summary: {error:#}")),
        },
        Message::TooManyRanks(experiment) => {
            let path = experiment.to_string_lossy();
            let word = shlex::try_quote(&path).unwrap_or_default();
            complain(format_args!("too many ranks to summarise here; when the job has ended, run: kymo report {word}"));
        }
    }
}
