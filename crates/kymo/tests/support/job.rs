//! Running commands so that a hang fails one test and leaves nothing behind.

use std::fmt;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use tempfile::NamedTempFile;

/// Only a hang takes this long, however loaded the machine.
const TIMEOUT: Duration = Duration::from_secs(180);
/// How long a launcher gets to end its ranks, which have process groups of their own.
const GRACE: Duration = Duration::from_secs(3);

pub trait Run {
    /// Starts the command in a new process group, with no input and its output captured.
    fn start(&mut self) -> Job;

    #[track_caller]
    fn finish(&mut self) -> Finished {
        self.start().finish()
    }

    #[track_caller]
    fn succeed(&mut self) -> Finished {
        let finished = self.finish();
        assert!(finished.status.success(), "{finished}");
        finished
    }
}

impl Run for Command {
    fn start(&mut self) -> Job {
        // Files, since a pipe fills up, and stays open while any orphan lives.
        let [stdout, stderr] = [(); 2].map(|()| tempfile::Builder::new().append(true).tempfile().unwrap());
        self.stdout(stdout.as_file().try_clone().unwrap()).stderr(stderr.as_file().try_clone().unwrap());
        let child = match self.stdin(Stdio::null()).process_group(0).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                panic!("{:?} is missing; scripts/test installs what the tests need", self.get_program())
            }
            child => child.unwrap(),
        };
        let words: Vec<_> = [self.get_program()].into_iter().chain(self.get_args()).collect();
        Job { command: format!("{words:?}"), child, is_reaped: false, stdout, stderr }
    }
}

/// A running command. Dropping it kills its process group.
pub struct Job {
    command: String,
    child: Child,
    is_reaped: bool,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Job {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(self.pid(), signal).unwrap();
    }

    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        poll(TIMEOUT, || self.stdout().contains(text) || self.has_ended());
        assert!(self.stdout().contains(text), "{} never printed {text:?}\n{}", self.command, text_of(&self.stderr));
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let has_ended = poll(TIMEOUT, || self.has_ended());
        assert!(has_ended, "{} hangs\n{}\n{}", self.command, self.stdout(), text_of(&self.stderr));
        let status = self.child.wait().unwrap();
        self.is_reaped = true;
        Finished { command: self.command.clone(), status, stdout: self.stdout(), stderr: text_of(&self.stderr) }
    }

    /// Leaves the process unreaped, so that no other can take its id and get our signals.
    fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(self.pid()), options).unwrap().is_some()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !self.is_reaped {
            let _ = kill_process_group(self.pid(), Signal::TERM);
            poll(GRACE, || self.has_ended());
            let _ = kill_process_group(self.pid(), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

pub struct Finished {
    command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn assert_ends_as(&self, unprofiled: &Self) {
        let same = (self.status, &self.stdout) == (unprofiled.status, &unprofiled.stdout);
        assert!(same, "the runs differ\n{self}\n{unprofiled}");
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}\n--- stdout\n{}--- stderr\n{}", self.command, self.status, self.stdout, self.stderr)
    }
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(TIMEOUT, condition), "waited in vain until {what}");
}

fn poll(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        sleep(Duration::from_millis(3));
    }
    true
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned()
}
