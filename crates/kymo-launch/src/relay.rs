//! Passes each signal on exactly once.
//!
//! The program stays in kymo's process group. A signal sent to the group (by a terminal, `mpirun` or `timeout`) or to
//! every process (by Slurm) has reached it already, and one sent to kymo alone has not. The two look the same to their
//! receiver, so kymo asks a [`SignalProbe`] in the group whether it got the signal too.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGCONT, SIGINT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
use rustix::process::{Pid, WaitId, WaitIdOptions, getppid, waitid};

use crate::ffi::process::{self, Worker};
use crate::ffi::signal::{self, Inherited, Received, SignalSet};
use crate::ffi::signal_probe::SignalProbe;

const JOB_CONTROL_STOPS: [i32; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
const HARMLESS: [i32; 4] = [SIGCHLD, SIGCONT, SIGURG, SIGWINCH];
/// A program that handles a job-control stop may tidy up, and then stop itself with SIGSTOP.
const STOP_HANDLER_TIME: Duration = Duration::from_secs(5);

pub struct Relay {
    probe: SignalProbe,
    /// Signals that were pending before the program's exec, and are always passed on. The program may have missed them,
    /// and if it did not, it had no handler yet that could run twice.
    early: SignalSet,
    /// Signals that came again while the probe was being asked. The kernel may have merged the probe's two into one.
    repeated: SignalSet,
    asked_to_stop: Option<Instant>,
    program_stopped_by: Option<i32>,
}

impl Relay {
    /// The probe must be older than the program.
    pub fn new(probe: SignalProbe, early: SignalSet) -> Self {
        Self { probe, early, repeated: SignalSet::default(), asked_to_stop: None, program_stopped_by: None }
    }

    /// Returns when the program is a zombie.
    pub fn until_end_of(mut self, program: Pid) {
        loop {
            let received = signal::wait();
            if !received.is_caused_by_kymo() {
                self.pass_on(&received, program);
            }
            if has_ended(program) {
                return;
            }
            self.mirror_stop(program);
        }
    }

    fn pass_on(&mut self, received: &Received, program: Pid) {
        let number = received.number;
        let was_early = self.early.remove(number);
        let was_repeated = self.repeated.remove(number);
        let went_to_all = self.probe.also_got(received) || was_repeated;
        let pending = SignalSet::pending();
        if went_to_all && pending.contains(number) && number < libc::SIGRTMIN() {
            self.repeated.insert(number);
        }
        // A stop and a continue cancel each other, in the probe too: only the later one counts.
        let is_overtaken = if JOB_CONTROL_STOPS.contains(&number) {
            self.asked_to_stop = Some(Instant::now());
            pending.contains(SIGCONT)
        } else if number == SIGCONT {
            self.asked_to_stop = None;
            JOB_CONTROL_STOPS.into_iter().any(|stop| pending.contains(stop))
        } else {
            false
        };
        if received.sender == Some(program) {
            // The program signalled its parent, which without kymo is kymo's own.
            if !went_to_all && let Some(parent) = getppid() {
                received.send_to(parent);
            }
        } else if !is_overtaken && (was_early || !went_to_all || !process::is_in_own_group(program)) {
            received.send_to(program);
        }
    }

    /// A shell must see its job stop. But a debugger that stops only the program will continue only the program.
    fn mirror_stop(&mut self, program: Pid) {
        let changes = WaitIdOptions::STOPPED | WaitIdOptions::CONTINUED | WaitIdOptions::NOHANG;
        if let Ok(Some(change)) = waitid(WaitId::Pid(program), changes) {
            self.program_stopped_by = change.stopping_signal();
        }
        if let (Some(asked), Some(stop)) = (self.asked_to_stop, self.program_stopped_by)
            && (stop != SIGSTOP || asked.elapsed() < STOP_HANDLER_TIME)
            && !SignalSet::pending().contains(SIGCONT)
        {
            self.asked_to_stop = None;
            signal::take_default_action(stop);
        }
    }
}

fn has_ended(program: Pid) -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(WaitId::Pid(program), peek), Ok(None))
}

/// After the program's end. A fatal signal cuts the work short, and kymo ends at once with the program's status.
pub fn wait_for_worker(worker: Worker, inherited: &Inherited, program_status: ExitStatus) -> ExitStatus {
    loop {
        if let Some(status) = worker.try_wait() {
            return status;
        }
        let received = signal::wait();
        match received.number {
            number
                if received.is_caused_by_kymo()
                    || HARMLESS.contains(&number)
                    || inherited.blocks_or_ignores(number) => {}
            number if JOB_CONTROL_STOPS.contains(&number) => signal::take_default_action(number),
            // A shell abandons its script or loop only if Ctrl-C killed the command.
            SIGINT => process::end_as(ExitStatus::from_raw(SIGINT)),
            _ => process::end_as(program_status),
        }
    }
}
