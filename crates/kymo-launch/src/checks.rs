//! Tries what recording needs, on this machine and in this directory.

use std::fs;
use std::io;
use std::process::{Command, Stdio};

use kymo_format::layout;
use kymo_format::rank::Launcher;
use kymo_format::read::Launch;
use kymo_format::settings::Settings;

use crate::cache::Cache;
use crate::environment;
use crate::ffi::kernel_features;
use crate::job::Job;

pub struct Check {
    pub name: String,
    pub status: Status,
    pub detail: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    /// Works, and is the one in use of several.
    Chosen,
    /// Not on this machine, and not needed.
    Unavailable,
    /// Recording works, with less detail or more cost.
    Warning,
    Failed,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Chosen => "chosen",
            Self::Unavailable => "unavailable",
            Self::Warning => "warning",
            Self::Failed => "failed",
        }
    }
}

impl Check {
    fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status: Status::Ok, detail: detail.into(), remedy: None }
    }

    fn warning(name: &str, detail: impl Into<String>, remedy: &str) -> Self {
        Self { status: Status::Warning, remedy: Some(remedy.into()), ..Self::ok(name, detail) }
    }

    fn failed(name: &str, detail: impl Into<String>, remedy: &str) -> Self {
        Self { status: Status::Failed, ..Self::warning(name, detail, remedy) }
    }
}

/// Starts the current executable once, with `--version`, to see the runtime record it.
pub fn check_machine() -> Vec<Check> {
    let mut checks = vec![perf_events(), cpu_timer()];
    match Cache::unpack() {
        Ok(unpacked) => checks.extend([cache(&unpacked), runtime(&unpacked)]),
        Err(error) => checks.push(Check::failed("cache", error.to_string(), "set KYMO_CACHE")),
    }
    checks.extend([directory(), free_space(), scheduler_statistics(), load(), launcher()]);
    checks
}

/// Why this machine cannot read a built-in counter, if it cannot.
pub fn why_unavailable(counter: u32) -> Option<&'static str> {
    let event = kymo_format::counters::PERF_EVENTS.iter().find(|event| event.id == counter)?;
    let error = kernel_features::perf_event(event.kind, event.config, 0).err()?;
    Some(kymo_format::counters::perf_refusal(error.raw_os_error().unwrap_or(0)))
}

fn perf_events() -> Check {
    const NAME: &str = "perf events";
    /// The highest level at which an ordinary user may sample their own code.
    const MAX_PARANOIA: i32 = 2;
    let paranoia: Option<i32> = first_word("/proc/sys/kernel/perf_event_paranoid");
    let level = paranoia.map_or("the kernel has none".into(), |level| format!("perf_event_paranoid is {level}"));
    let Err(error) = kernel_features::perf_cpu_clock() else {
        return Check::ok(NAME, format!("a CPU clock opens; {level}"));
    };
    let remedy = if paranoia.is_some_and(|level| level > MAX_PARANOIA) {
        "ask for `sysctl kernel.perf_event_paranoid=2`"
    } else {
        "allow perf_event_open in the container, and raise `ulimit -l`"
    };
    Check::warning(NAME, format!("{error}, so the CPU timer samples; {level}"), remedy)
}

fn cpu_timer() -> Check {
    const NAME: &str = "cpu timer";
    match kernel_features::thread_cpu_timer() {
        Ok(()) => Check::ok(NAME, "samples where perf events cannot, at most once a kernel tick"),
        Err(error) => Check::failed(NAME, error.to_string(), "raise `ulimit -i`, and allow timer_create"),
    }
}

fn cache(cache: &Cache) -> Check {
    const NAME: &str = "cache";
    let place = format!("{} ({})", cache.directory.display(), cache.origin);
    if cache.passed_over.is_empty() {
        return Check::ok(NAME, place);
    }
    let detail = format!("{place}; passed over {}", cache.passed_over.join(", "));
    Check::warning(NAME, detail, "set KYMO_CACHE to a directory of your own that all hosts see")
}

fn runtime(cache: &Cache) -> Check {
    const NAME: &str = "runtime";
    match record_self(cache) {
        Ok(()) => Check::ok(NAME, "loads and records"),
        Err(error) => Check::failed(NAME, error.to_string(), "build kymo on this machine, or move KYMO_CACHE"),
    }
}

fn record_self(cache: &Cache) -> io::Result<()> {
    let launch = tempfile::tempdir().or_else(|_| tempfile::tempdir_in(&cache.directory))?;
    fs::write(launch.path().join(layout::SETTINGS), Settings::default().to_file())?;
    let output = Command::new(std::env::current_exe()?)
        .arg("--version")
        .envs(environment::for_recording(cache, &Settings::default(), launch.path(), &Job::current(), &[]))
        .stdin(Stdio::null())
        .output()?;
    if output.status.success() && !Launch::open(launch.path())?.images.is_empty() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!("a trial recorded nothing ({}) {}", output.status, complaint.trim()).trim()))
}

fn directory() -> Check {
    const NAME: &str = "directory";
    const REMEDY: &str = "record on another file system with -o";
    const PROBE_BYTES: usize = 4096;
    let file = match tempfile::tempfile_in(".") {
        Ok(file) => file,
        Err(error) => return Check::failed(NAME, format!("not writable: {error}"), "record elsewhere with -o"),
    };
    match file.set_len(PROBE_BYTES as u64).and_then(|()| kernel_features::shared_mapping(&file, PROBE_BYTES)) {
        Ok(()) => Check::ok(NAME, "takes shared mappings"),
        Err(error) => Check::warning(
            NAME,
            format!("shared mappings refused ({error}), so a kill may lose the last second"),
            REMEDY,
        ),
    }
}

fn free_space() -> Check {
    const NAME: &str = "free space";
    const REMEDY: &str = "record elsewhere with -o, or lower --max-size";
    match rustix::fs::statvfs(".").map(|found| found.f_bavail.saturating_mul(found.f_frsize)) {
        Ok(bytes) => {
            let detail = format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30));
            if bytes < Settings::default().max_size {
                Check::warning(NAME, format!("{detail}, less than one process may record"), REMEDY)
            } else {
                Check::ok(NAME, detail)
            }
        }
        Err(error) => Check::warning(NAME, format!("unknown: {error}"), REMEDY),
    }
}

fn scheduler_statistics() -> Check {
    const NAME: &str = "scheduler statistics";
    // The kernel adds up a thread's time when it leaves its core, and shows zeros where it keeps no account.
    std::thread::sleep(std::time::Duration::from_millis(1));
    if first_word::<u64>("/proc/thread-self/schedstat").is_some_and(|running_ns| running_ns > 0) {
        Check::ok(NAME, "tell preempted time from blocked time")
    } else {
        Check::warning(NAME, "missing, so preempted time counts as blocked", "use a kernel with CONFIG_SCHED_INFO")
    }
}

fn load() -> Check {
    const NAME: &str = "load";
    let Some(load) = first_word::<f64>("/proc/loadavg") else { return Check::warning(NAME, "unknown", "mount /proc") };
    let cores = kernel_features::online_cores();
    let detail = format!("{load:.2} over the last minute, on {cores} cores");
    if load > cores as f64 / 2.0 {
        Check::warning(NAME, detail, "wall times need idle cores: wait, or use a node of your own")
    } else {
        Check::ok(NAME, detail)
    }
}

fn launcher() -> Check {
    const NAME: &str = "launcher";
    let job = Job::current();
    let launcher = match job.launcher {
        None => return Check::ok(NAME, "none: not a rank of a parallel job"),
        Some(Launcher::OpenMpi) => "Open MPI",
        Some(Launcher::Pmi) => "Hydra or another PMI launcher",
        Some(Launcher::Pmix) => "PMIx",
        Some(Launcher::Slurm) => "Slurm",
        Some(Launcher::Pals) => "PALS",
        Some(Launcher::Flux) => "Flux",
        Some(Launcher::Torchrun) => "torchrun",
    };
    let size = job.ranks.map(|ranks| format!(" of {ranks}")).unwrap_or_default();
    Check::ok(NAME, format!("{launcher}, rank {}{size}", job.rank))
}

fn first_word<T: std::str::FromStr>(path: &str) -> Option<T> {
    fs::read_to_string(path).ok()?.split_whitespace().next()?.parse().ok()
}
