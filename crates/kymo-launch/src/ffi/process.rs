//! Starting the program and workers, and ending as the program did.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{IntoRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::ExitStatus;

use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};

use super::before_main;
use super::signal::{self, Inherited, SignalSet};

/// A shell's status for a command that a signal ended is this plus the signal's number.
const SIGNALED: i32 = 128;

/// Starts the program with all that this process inherited. Also returns the signals that it may have missed: those
/// that were pending here at a moment between its fork and its exec.
pub fn spawn(
    path: &Path,
    command: &[OsString],
    environment: &[(OsString, OsString)],
    inherited: &Inherited,
) -> io::Result<(Worker, SignalSet)> {
    let file = CString::new(path.as_os_str().as_bytes())?;
    let arguments = StringArray::new(command.iter().cloned())?;
    let assignment = |(name, value): &(OsString, OsString)| [name.as_os_str(), value].join(OsStr::new("="));
    let environment = StringArray::new(environment.iter().map(assignment))?;
    let ((mut gate, mut gate_opener), (mut failure, mut failure_writer)) = (io::pipe()?, io::pipe()?);
    let program = Worker::start(move || {
        let _ = gate.read_exact(&mut [0]);
        for descriptor in before_main::closed_descriptors() {
            // SAFETY: it is Rust's stand-in for a closed stream, and nothing uses it before the exec.
            unsafe { libc::close(descriptor) };
        }
        inherited.restore();
        // SAFETY: the arrays end with a null, and own their strings.
        unsafe { libc::execvpe(file.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
        let cause = io::Error::last_os_error().raw_os_error().unwrap_or_default();
        let _ = failure_writer.write_all(&cause.to_ne_bytes());
    })?;
    let missed = SignalSet::pending();
    let _ = gate_opener.write_all(&[0]);
    let mut cause = [0; 4];
    if failure.read_exact(&mut cause).is_ok() {
        program.wait();
        return Err(io::Error::from_raw_os_error(i32::from_ne_bytes(cause)));
    }
    Ok((program, missed))
}

/// Becomes the program, with all that this process inherited. Returns only if that fails.
pub fn exec(file: &OsStr, command: &[OsString], inherited: &Inherited) -> io::Error {
    let (Ok(file), Ok(arguments)) = (CString::new(file.as_bytes()), StringArray::new(command.iter().cloned())) else {
        return io::ErrorKind::InvalidInput.into();
    };
    inherited.restore();
    // SAFETY: the array ends with a null, and owns its strings.
    unsafe { libc::execvp(file.as_ptr(), arguments.as_ptr()) };
    io::Error::last_os_error()
}

/// Through the C library, since rustix cannot hold the 0 of a group whose leader is outside this container.
pub fn is_in_own_group(process: Pid) -> bool {
    // SAFETY: both calls only return a number.
    unsafe { libc::getpgid(process.as_raw_pid()) == libc::getpgrp() }
}

/// C's `argv`.
struct StringArray {
    _strings: Vec<CString>,
    addresses: Vec<usize>,
}

impl StringArray {
    fn new(words: impl Iterator<Item = OsString>) -> io::Result<Self> {
        let strings = words.map(|word| CString::new(word.into_encoded_bytes())).collect::<Result<Vec<_>, _>>()?;
        let addresses = strings.iter().map(|string| string.as_ptr().expose_provenance()).chain([0]).collect();
        Ok(Self { _strings: strings, addresses })
    }

    fn as_ptr(&self) -> *const *const libc::c_char {
        self.addresses.as_ptr().cast()
    }
}

/// So that the other end of a pipe sees it close when the program closes it.
pub fn release_input_and_output() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = rustix::stdio::dup2_stdin(&null);
        let _ = rustix::stdio::dup2_stdout(&null);
    }
}

/// A forked copy of this process that runs one closure, with all signals blocked, and never outlives its parent.
pub struct Worker {
    pub pid: Pid,
}

impl Worker {
    pub fn start(work: impl FnOnce()) -> io::Result<Self> {
        let parent = process::getpid();
        // SAFETY: `record` requires a process of one thread, so the copy holds no other thread's lock.
        let pid = unsafe { libc::fork() };
        if pid < 0 {
            return Err(io::Error::last_os_error());
        }
        if let Some(pid) = Pid::from_raw(pid) {
            return Ok(Self { pid });
        }
        die_with(parent);
        exit_now(catch_unwind(AssertUnwindSafe(work)).is_err().into())
    }

    pub fn wait(self) -> Option<ExitStatus> {
        let (_, status) = process::waitpid(Some(self.pid), WaitOptions::empty()).ok()??;
        Some(ExitStatus::from_raw(status.as_raw()))
    }

    pub fn try_wait(&self) -> Option<ExitStatus> {
        match process::waitpid(Some(self.pid), WaitOptions::NOHANG) {
            Ok(ended) => ended.map(|(_, status)| ExitStatus::from_raw(status.as_raw())),
            Err(_) => Some(ExitStatus::default()),
        }
    }
}

/// Runs the Arm NN server in a worker that outlives this process, and holds nothing of it that a launcher waits for.
pub fn start_server(server: kymo_armnn::Server) -> io::Result<()> {
    let work = move || {
        let _ = process::setsid();
        let _ = process::set_parent_process_death_signal(None);
        let _ = std::env::set_current_dir("/");
        // SAFETY: this copy has one thread, and from here on it uses only the server and never returns.
        unsafe { close_all_but(server.descriptors()) };
        // So that no connection becomes a standard stream.
        for _ in 0..3 {
            let _ = File::options().read(true).write(true).open("/dev/null").map(IntoRawFd::into_raw_fd);
        }
        server.run();
    };
    Worker::start(work).map(drop)
}

/// # Safety
/// The owners of the other descriptors must never use or drop them again.
pub(super) unsafe fn close_all_but(kept: [RawFd; 2]) {
    let names = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten().map(|entry| entry.file_name());
    let open: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| !kept.contains(descriptor)) {
        // SAFETY: the caller vouches for it.
        unsafe { libc::close(descriptor) };
    }
}

pub fn end_as(status: ExitStatus) -> ! {
    let Some(number) = status.signal() else { exit_now(status.code().unwrap_or_default()) };
    // A core of kymo would overwrite the program's.
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    signal::take_default_action(number);
    // The first process of a container cannot signal itself.
    exit_now(SIGNALED + number)
}

/// SIGKILL cannot be passed on, so the kernel is asked to do it.
fn die_with(parent: Pid) {
    let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    if process::getppid() != Some(parent) {
        exit_now(SIGNALED + libc::SIGKILL);
    }
}

fn exit_now(code: i32) -> ! {
    // SAFETY: always sound. Nothing is buffered, and a fork must not run its parent's exit handlers.
    unsafe { libc::_exit(code) }
}
