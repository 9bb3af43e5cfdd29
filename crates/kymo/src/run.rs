//! `kymo run`: record a program.

mod gprofng;
mod signal;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use kymo_clock::Component;
use kymo_format::capture::Capture;
use kymo_format::counters::Backend;
use kymo_format::event::{Event, MOST_EVENTS};
use kymo_format::filters::Filters;
use kymo_format::settings::{Flag, Rate, Settings};
use kymo_launch::{ArmnnExtent, Message, Request, SpawnedWorker};

use crate::capture_options::CaptureOptions;
use crate::complaint::complain;
use crate::names::nearest;
use crate::units::Window;
use crate::{report, units};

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
    /// Samples a CPU-second a thread; 0 is off, and `auto` starts at up to 499 and falls as the run lengthens
    #[arg(long, value_name = "auto|HZ", value_parser = units::rate, allow_negative_numbers = true)]
    #[arg(default_value_t = Rate::Auto)]
    rate: Rate,
    /// Also sample on this perf event, such as page-faults or cache-misses; may be repeated
    #[arg(long, value_name = "NAME", value_parser = event, value_delimiter = ',')]
    event: Vec<Event>,
    /// What raises a sample
    #[arg(long, value_enum, ignore_case = true, default_value_t = Sampler::Auto)]
    sampler: Sampler,
    /// Force a timer component; `kymo doctor` lists them [default: the best]
    #[arg(long, value_name = "NAME", value_parser = usable_clock)]
    clock: Option<Component>,
    /// Bytes a process; samples and events are thinned to stay within it [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size, allow_negative_numbers = true)]
    max_size: Option<u64>,
    /// Start paused, until the program, a signal or `kymo ctl` resumes the recording
    #[arg(long)]
    paused: bool,
    /// A signal that pauses and resumes the recording, such as USR1
    #[arg(long, value_name = "SIG", value_parser = signal::number, allow_negative_numbers = true)]
    signal: Option<u16>,
    /// Record only in this range of time after the launch, such as 10s-1m
    #[arg(long, value_name = "[START-]END", value_parser = units::window, allow_hyphen_values = true)]
    window: Option<Window>,
    /// The share of a thread's time that recording may take; `off` records every event [default: 5]
    #[arg(long, value_name = "PERCENT", value_parser = units::budget, allow_negative_numbers = true)]
    budget: Option<u32>,
    /// Record only the instrumented functions whose names match; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    include: Vec<String>,
    /// Leave out the instrumented functions whose names match; may be repeated, and wins over --include
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    exclude: Vec<String>,
    /// Record allocations, bytes, peak and leaks by site
    #[arg(long)]
    heap: bool,
    /// Record calls, bytes and time by file
    #[arg(long)]
    io: bool,
    /// Record the device's times for CUDA's kernels and copies, through CUPTI, which is otherwise left alone
    #[arg(long)]
    cuda: bool,
    #[command(flatten)]
    capture: CaptureOptions,
    /// Record the inferences, layers and counters of an Arm NN application that has profiling enabled
    #[arg(long)]
    armnn: bool,
    /// The same, but only its counters, with Arm NN's timeline off
    #[arg(long)]
    armnn_counters: bool,
    /// The program to record, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    gprofng: gprofng::Options,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Sampler {
    /// Perf events where the kernel allows them, else the CPU-time timer
    Auto,
    /// Always the CPU-time timer
    Timer,
}

/// Returns only if the program could not be started.
pub fn run(mut args: Args) -> ExitCode {
    args.capture.period = args.capture.period.or(args.gprofng.capture_period_us());
    args.event =
        Vec::from_iter((0..).zip(&args.event).filter(|&(at, it)| !args.event[..at].contains(it)).map(|it| *it.1));
    if let Some(cause) = args.why_events_are_refused() {
        complain(cause);
        return ExitCode::from(kymo_launch::OWN_FAILURE);
    }
    let request = match args.capture.at_launch() {
        Ok(capture) => args.into_request(capture),
        Err(cause) => {
            complain(cause);
            return ExitCode::from(kymo_launch::OWN_FAILURE);
        }
    };
    if request.settings.toggle_signal != 0 && request.settings.toggle_signal == request.settings.mark_signal {
        complain("one signal cannot both pause the recording and take a mark; give -l another");
        return ExitCode::from(kymo_launch::OWN_FAILURE);
    }
    let Err(error) = kymo_launch::record(&request, print);
    complain(&error);
    ExitCode::from(error.exit_code())
}

/// The same for a worker of `MPI_Comm_spawn`, in front of which the runtime has put kymo.
pub fn run_spawned(worker: SpawnedWorker) -> ExitCode {
    let error = worker.record(kymo_analysis::excluded_functions, print);
    complain(&error);
    ExitCode::from(error.exit_code())
}

impl Args {
    fn into_request(mut self, capture: Capture) -> Request {
        self.window = self.window.or(self.gprofng.duration);
        let armnn = self.armnn_extent();
        let mut request = Request {
            settings: self.settings(capture),
            command: self.command,
            output: self.output,
            force: self.force,
            summary: !self.quiet,
            armnn,
            filters: Filters { include: self.include, exclude: self.exclude, follow: None },
            find_excluded: kymo_analysis::excluded_functions,
        };
        self.gprofng.apply_to(&mut request);
        request
    }

    fn why_events_are_refused(&self) -> Option<String> {
        if self.event.len() > MOST_EVENTS {
            Some(format!("a run samples at most {MOST_EVENTS} events; leave some for another"))
        } else {
            (!self.event.is_empty() && self.rate.hertz() == 0)
                .then(|| "--rate 0 takes no samples; leave it or --event out".into())
        }
    }

    fn armnn_extent(&self) -> Option<ArmnnExtent> {
        self.armnn_counters.then_some(ArmnnExtent::Counters).or(self.armnn.then_some(ArmnnExtent::Everything))
    }

    fn settings(&self, capture: Capture) -> Settings {
        let mut settings = Settings { capture, ..Settings::default() };
        settings.set_rate(self.rate);
        settings.events.iter_mut().zip(&self.event).for_each(|(place, &event)| *place = event);
        settings.max_size = self.max_size.unwrap_or(settings.max_size);
        settings.budget_ppm = self.budget.unwrap_or(settings.budget_ppm);
        settings.toggle_signal = self.signal.unwrap_or_default();
        settings.window = self.window.map(from_now).unwrap_or_default();
        settings.set(Flag::START_PAUSED, self.paused);
        settings.set(Flag::HEAP, self.heap);
        settings.set(Flag::IO, self.io);
        settings.set(Flag::CUDA, self.cuda);
        settings.set(Flag::NO_FOLLOW, self.no_follow);
        settings.set(Flag::NO_ARCHIVE, self.no_archive);
        settings.set(Flag::TIMER_ONLY, self.sampler == Sampler::Timer);
        if self.armnn_extent().is_some() && self.capture.backends.is_none() {
            settings.capture.activate(Backend::Armnn);
        }
        settings.set_clock_name(self.clock.map_or("", Component::name));
        settings
    }
}

/// The bounds in nanoseconds of realtime, and 0 for none.
fn from_now(window: Window) -> [u64; 2] {
    let now = kymo_launch::true_time::since_epoch();
    let realtime = |after| u64::try_from(now.saturating_add(after).as_nanos()).unwrap_or(u64::MAX);
    [window.start, window.end].map(|bound| bound.map_or(0, realtime))
}

fn event(typed: &str) -> Result<Event, String> {
    Event::from_name(typed).ok_or_else(|| {
        let all = Vec::from_iter(Event::names()).join(", ");
        format!("no such event; the nearest is {}, of {all}, or r and a raw code", nearest(typed, Event::names())[0])
    })
}

fn glob(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("write a function's name, in which * and ? are wild") } else { Ok(text.into()) }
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
            complain(format_args!(
                "too many ranks to summarise here; when the job has ended, run: kymo analyze {word}"
            ));
        }
    }
}
