//! A tiny process in the program's group that tells whether a signal went to more than kymo alone.

use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::before_main;
use super::process::{Worker, close_all_but};
use super::signal::{Received, SignalSet};

/// What `ps` shows. It lacks "kymo", because `pkill kymo` does not signal the program and so must not signal the probe.
const NAME: &std::ffi::CStr = c"witness";
/// How long a sender that signals each process in turn may take to reach the probe.
const SENDER_DELAY: Duration = Duration::from_millis(20);
const ANSWER_PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
const MAX_UNMATCHED: usize = 1024;

/// A signal's number, code and sender. All zeros is "none".
type SignalIdentity = [[u8; 4]; 3];

pub struct SignalProbe {
    worker: Worker,
    questions: PipeWriter,
    answers: PipeReader,
    /// Signals that the probe reported from other senders than the one asked about. kymo may receive those next.
    unmatched: VecDeque<SignalIdentity>,
}

impl SignalProbe {
    /// The probe keeps the program's part of the command line, which is the last `command_words`, so that `pkill -f`
    /// matches both or neither.
    pub fn start(command_words: usize) -> io::Result<Self> {
        let ((question_reader, questions), (answers, answer_writer)) = (io::pipe()?, io::pipe()?);
        let worker = Worker::start(|| {
            // Hides the path of its executable, by which `pidof` and `killall` also match.
            let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
            // SAFETY: this copy has one thread, and from here on it uses only the two pipes and never returns.
            unsafe {
                before_main::retitle(NAME.to_bytes(), command_words);
                close_all_but([question_reader.as_raw_fd(), answer_writer.as_raw_fd()]);
            }
            let _ = rustix::thread::set_name(NAME);
            serve(&question_reader, &answer_writer);
        })?;
        Ok(Self { worker, questions, answers, unmatched: VecDeque::new() })
    }

    /// Whether the probe got this signal too. False if the probe is gone, since a repeated signal does less harm than a
    /// lost one.
    pub fn also_got(&mut self, received: &Received) -> bool {
        let wanted = identity_of(received);
        loop {
            if let Some(index) = self.unmatched.iter().position(|seen| *seen == wanted) {
                self.unmatched.remove(index);
                return true;
            }
            let Some(seen) = self.ask(received.number) else { return false };
            if self.unmatched.len() == MAX_UNMATCHED {
                self.unmatched.pop_front();
            }
            self.unmatched.push_back(seen);
        }
    }

    fn ask(&mut self, number: i32) -> Option<SignalIdentity> {
        self.questions.write_all(&[number as u8]).ok()?;
        while poll(&mut [PollFd::new(&self.answers, PollFlags::IN)], Some(&ANSWER_PAUSE)) == Ok(0) {
            // The group may have been stopped, and then kymo alone continued.
            let is_stopped = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
            if let Ok(Some(_)) = process::waitid(WaitId::Pid(self.worker.pid), is_stopped) {
                process::kill_process(self.worker.pid, Signal::CONT).ok()?;
            }
        }
        let mut answer = SignalIdentity::default();
        self.answers.read_exact(answer.as_flattened_mut()).ok()?;
        (answer != SignalIdentity::default()).then_some(answer)
    }
}

impl Drop for SignalProbe {
    fn drop(&mut self) {
        let _ = process::kill_process(self.worker.pid, Signal::KILL);
        let _ = process::waitpid(Some(self.worker.pid), WaitOptions::empty());
    }
}

fn serve(mut questions: &PipeReader, mut answers: &PipeWriter) {
    let mut number = [0];
    while questions.read_exact(&mut number).is_ok() {
        let seen = SignalSet::only(number[0].into()).take(Some(SENDER_DELAY));
        let _ = answers.write_all(seen.as_ref().map(identity_of).unwrap_or_default().as_flattened());
    }
}

fn identity_of(received: &Received) -> SignalIdentity {
    [received.number, received.code, Pid::as_raw(received.sender)].map(i32::to_ne_bytes)
}
