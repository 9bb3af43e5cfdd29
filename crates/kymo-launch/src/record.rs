//! One `kymo run`, from start to end.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use kymo_format::fact::ChildEnd;
use kymo_format::filters::Filters;
use kymo_format::layout;
use kymo_format::settings::{Flag, Settings};

use crate::armnn::Service;
use crate::cache::Cache;
use crate::directory::Claim;
use crate::ending::{self, SummaryTask};
use crate::exclusions::{self, FindExcluded};
use crate::ffi::process::{self, Worker};
use crate::ffi::signal::{self, Inherited};
use crate::ffi::signal_probe::SignalProbe;
use crate::job::Job;
use crate::process_stat::ProcessStat;
use crate::program::Program;
use crate::relay::{self, Relay};
use crate::{Error, OWN_FAILURE, archive, environment, files, rendezvous};

pub struct Request {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub output: Option<PathBuf>,
    pub force: bool,
    /// Whether this rank may be elected to print the summary.
    pub summary: bool,
    /// Whether to serve Arm NN's profiling protocol.
    pub armnn: Option<kymo_armnn::Extent>,
    pub settings: Settings,
    pub filters: Filters,
    /// Runs in a worker process.
    pub find_excluded: FindExcluded,
}

/// What there is to print once the program has ended. The paths are the experiment's.
pub enum Message<'a> {
    Warning(String),
    SummaryDue(&'a Path),
    TooManyRanks(&'a Path),
}

/// Ends this process as the program ended, or returns why the program was not started.
///
/// The process must have no other thread, because it forks. `tell` runs in a worker process, so it may fail in any way.
pub fn record(request: &Request, tell: impl Fn(Message)) -> Result<Infallible, Error> {
    // From here on, a signal waits for the program.
    let inherited = Inherited::block_all();
    let name = request.command.first().map(OsString::as_os_str).unwrap_or_default();
    let program = Program::find(name)?;
    let cache = Cache::unpack()?;
    let job = Job::current();
    let claim = match &request.output {
        Some(experiment) => rendezvous::claim_named(experiment, request.force, &job, &cache)?,
        None => rendezvous::claim_numbered(name, &job, &cache)?,
    };
    Err(supervise(request, &program, &cache, &job, claim, inherited, tell))
}

/// The rest of [`record`], once there is a place to record in.
pub(crate) fn supervise(
    request: &Request,
    program: &Program,
    cache: &Cache,
    job: &Job,
    claim: Claim,
    inherited: Inherited,
    tell: impl Fn(Message),
) -> Error {
    let inherited = inherited.also_blocking([request.settings.toggle_signal, request.settings.mark_signal]);
    let warn = |text| drop(Worker::start(|| tell(Message::Warning(text))).map(Worker::wait));
    if claim.is_guess {
        let path = claim.experiment.display();
        warn(format!(
            "joining {path} as a rank of an unknown launcher; if this is another run, give it an -o of its own"
        ));
    }
    let armnn =
        request.armnn.and_then(|extent| Service::begin(&claim.launch, &request.settings, extent).map_err(warn).ok());
    let (child, relay) = match start(request, program, cache, job, &claim, &inherited) {
        Ok(started) => started,
        Err(error) => {
            claim.abandon();
            return error;
        }
    };

    process::release_input_and_output();
    crate::ffi::embedded_pages::release_embedded_files();
    let early_worker = start_early_work(request, program, &claim);
    relay.until_end_of(child.pid);
    let (status, end) = reap(child);
    // Before the end is written, since another rank may then print the summary.
    let armnn = armnn.and_then(Service::end_soon);
    let end_written = ending::write_end(&claim.launch, end);

    // What is still pending was meant for the program.
    signal::discard_pending();
    let finish = |worker| relay::wait_for_worker(worker, &inherited, status);
    if let Some(worker) = early_worker {
        finish(worker);
    }
    let last_work = || {
        if let Some(service) = &armnn {
            service.end();
        }
        if job.launcher.is_some() && claim.is_first() {
            rendezvous::tidy(cache);
        }
        after_program(request, program, job, &claim, &end_written, &tell);
    };
    match Worker::start(last_work).map(finish) {
        Ok(outcome) if outcome.success() => {}
        Ok(outcome) => {
            let path = claim.experiment.display();
            let warning = format!("the work after the run failed ({outcome}); the recording is in {path}");
            let _ = Worker::start(|| tell(Message::Warning(warning))).map(finish);
        }
        Err(_) => drop(std::panic::catch_unwind(std::panic::AssertUnwindSafe(last_work))),
    }
    process::end_as(status)
}

fn start(
    request: &Request,
    program: &Program,
    cache: &Cache,
    job: &Job,
    claim: &Claim,
    inherited: &Inherited,
) -> Result<(Worker, Relay), Error> {
    let unwritable = |cause| Error::Unwritable(claim.experiment.clone(), cause);
    let has_lists = exclusions::prepare(claim, &request.command, &request.filters, request.find_excluded);
    let mut settings = request.settings;
    settings.set(Flag::HAS_FILTERS, has_lists.map_err(unwritable)?);
    settings.set(Flag::SUMMARY, request.summary);
    files::create(&claim.launch.join(layout::SETTINGS), &settings.to_file()).map_err(unwritable)?;
    let launch = std::path::absolute(&claim.launch).map_err(unwritable)?;
    let environment = environment::for_recording(cache, &settings, &launch, job, &request.command);
    let cannot_start = |cause| Error::CannotStart(program.path.clone(), cause);
    let probe = SignalProbe::start(request.command.len()).map_err(cannot_start)?;
    let (child, missed) =
        process::spawn(&program.path, &request.command, &environment, inherited).map_err(cannot_start)?;
    Ok((child, Relay::new(probe, missed)))
}

/// A copy that fails now is tried again at the end.
fn start_early_work(request: &Request, program: &Program, claim: &Claim) -> Option<Worker> {
    let to_keep = archive::program_worth_keeping(&program.binary).filter(|_| !request.settings.has(Flag::NO_ARCHIVE));
    if to_keep.is_none() && claim.replaced_runs.is_empty() {
        return None;
    }
    let work = || {
        if let Some(binary) = &to_keep {
            _ = archive::keep_program(&claim.run, binary);
        }
        for run in &claim.replaced_runs {
            _ = fs::remove_dir_all(run);
        }
    };
    Worker::start(work).ok()
}

/// The zombie's own times are read first, because `wait4` would add its children's.
fn reap(child: Worker) -> (ExitStatus, ChildEnd) {
    let pid = child.pid.as_raw_pid() as u32;
    let realtime_ns = crate::true_time::since_epoch().as_nanos() as u64;
    let (user_ns, system_ns) = ProcessStat::read(pid).map_or((0, 0), |stat| (stat.user_ns, stat.system_ns));
    let status = child.wait().unwrap_or(ExitStatus::from_raw(i32::from(OWN_FAILURE) << 8));
    (status, ChildEnd { pid, realtime_ns, wait_status: status.into_raw() as u32, user_ns, system_ns })
}

fn after_program(
    request: &Request,
    program: &Program,
    job: &Job,
    claim: &Claim,
    end_written: &io::Result<()>,
    tell: &impl Fn(Message),
) {
    let warn = |text| tell(Message::Warning(text));
    crate::control::remove_relay(&claim.run);
    let experiment = claim.experiment.display();
    let launch = match ending::finish(&claim.launch) {
        Ok(launch) => launch,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return warn(format!("{experiment} was removed or replaced during the run, so the recording is lost"));
        }
        Err(error) => return warn(format!("cannot read {experiment}: {error}; check its permissions")),
    };
    if let Err(error) = end_written {
        warn(format!("cannot write {experiment}: {error}; the recording is incomplete, so free some space or use -o"));
    } else if launch.images.is_empty() {
        warn(format!(
            "no process was recorded in {experiment}: the program is static, privileged or built with \
             the thread or memory sanitizer, ended before kymo's library loaded, or could not write there; see `kymo doctor`"
        ));
    }
    for (binary, error) in archive::complete(&claim.run, &launch, &program.binary) {
        warn(format!("cannot keep a copy of {}: {error}; run `kymo report` before a rebuild", binary.display()));
    }
    match request.summary.then(|| ending::elect(claim, job)).flatten() {
        Some(SummaryTask::Summarise) => tell(Message::SummaryDue(&claim.experiment)),
        Some(SummaryTask::SuggestReport) => tell(Message::TooManyRanks(&claim.experiment)),
        None => {}
    }
}
