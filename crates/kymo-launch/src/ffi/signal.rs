//! Blocking signals and taking them one at a time. Nothing here allocates, so all of it may run after a fork.

use std::mem::zeroed;
use std::ptr::null;
use std::time::Duration;

use rustix::process::{Pid, getpid};

use super::before_main;
use super::disposition::{is_ignored, set_ignored};

#[derive(Clone, Copy)]
pub struct SignalSet(libc::sigset_t);

impl Default for SignalSet {
    fn default() -> Self {
        // SAFETY: all zeros is the empty set.
        Self(unsafe { zeroed() })
    }
}

impl SignalSet {
    fn all() -> Self {
        let mut set = Self::default();
        // SAFETY: the set is valid.
        unsafe { libc::sigfillset(&mut set.0) };
        set
    }

    pub(super) fn only(number: i32) -> Self {
        let mut set = Self::default();
        set.insert(number);
        set
    }

    pub fn pending() -> Self {
        let mut set = Self::default();
        // SAFETY: the set is valid.
        unsafe { libc::sigpending(&mut set.0) };
        set
    }

    pub fn contains(&self, number: i32) -> bool {
        // SAFETY: the set is valid, and the call checks the number.
        unsafe { libc::sigismember(&self.0, number) == 1 }
    }

    pub fn insert(&mut self, number: i32) {
        // SAFETY: the set is valid, and the call checks the number.
        unsafe { libc::sigaddset(&mut self.0, number) };
    }

    /// Whether it was there.
    pub fn remove(&mut self, number: i32) -> bool {
        let was_there = self.contains(number);
        // SAFETY: the set is valid, and the call checks the number.
        unsafe { libc::sigdelset(&mut self.0, number) };
        was_there
    }

    /// Takes one of these blocked signals. `None` after the timeout, or if the process was stopped meanwhile.
    pub(super) fn take(&self, timeout: Option<Duration>) -> Option<Received> {
        let timeout =
            timeout.map(|time| libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() });
        // SAFETY: every pointer is to a live value, and each field that is read is an integer of a zeroed struct.
        unsafe {
            let mut info: libc::siginfo_t = zeroed();
            let number = libc::sigtimedwait(&self.0, &mut info, timeout.as_ref().map_or(null(), |time| time));
            let code = info.si_code;
            let from_process = matches!(code, libc::SI_USER | libc::SI_QUEUE | libc::SI_TKILL);
            let sender = from_process.then(|| Pid::from_raw(info.si_pid().max(0))).flatten();
            (number > 0).then(|| Received { number, code, sender, value: info.si_value().sival_ptr as usize })
        }
    }

    /// Returns the mask before.
    fn apply(&self, how: i32) -> Self {
        let mut before = Self::default();
        // SAFETY: both sets are valid.
        unsafe { libc::sigprocmask(how, &self.0, &mut before.0) };
        before
    }
}

pub struct Received {
    pub number: i32,
    pub code: i32,
    pub sender: Option<Pid>,
    value: usize,
}

impl Received {
    /// A child changed its state, or one of this process's own writes raised it.
    pub fn is_caused_by_kymo(&self) -> bool {
        self.number == libc::SIGCHLD && self.code > 0 || self.sender == Some(getpid())
    }

    pub fn send_to(&self, process: Pid) {
        let (pid, value) = (process.as_raw_pid(), libc::sigval { sival_ptr: self.value as *mut _ });
        // SAFETY: the value is only copied, never followed.
        unsafe {
            if self.code != libc::SI_QUEUE || libc::sigqueue(pid, self.number, value) != 0 {
                libc::kill(pid, self.number);
            }
        }
    }
}

/// The signal state that kymo was started with, and that the program gets in its turn.
#[derive(Clone, Copy)]
pub struct Inherited {
    mask: SignalSet,
    sigchld_ignored: bool,
}

impl Inherited {
    pub fn block_all() -> Self {
        let mask = SignalSet::all().apply(libc::SIG_BLOCK);
        let sigchld_ignored = is_ignored(libc::SIGCHLD);
        // While SIGCHLD is ignored, the kernel throws a child's status away.
        set_ignored(libc::SIGCHLD, false);
        Self { mask, sigchld_ignored }
    }

    /// A signal that is meant for the runtime must wait until that has a handler for it. 0 stands for none.
    pub fn also_blocking(mut self, numbers: [u16; 2]) -> Self {
        for number in numbers.into_iter().filter(|number| *number != 0) {
            self.mask.insert(number.into());
        }
        self
    }

    /// Whether whoever started kymo meant a signal to have no effect, as `nohup` does.
    pub fn blocks_or_ignores(&self, number: i32) -> bool {
        self.mask.contains(number) || is_ignored(number)
    }

    pub(super) fn restore(&self) {
        set_ignored(libc::SIGCHLD, self.sigchld_ignored);
        set_ignored(libc::SIGPIPE, before_main::sigpipe_was_ignored());
        self.mask.apply(libc::SIG_SETMASK);
    }
}

pub fn wait() -> Received {
    loop {
        if let Some(received) = SignalSet::all().take(None) {
            return received;
        }
    }
}

pub fn discard_pending() {
    while SignalSet::all().take(Some(Duration::ZERO)).is_some() {}
}

/// Stops or ends this process by a signal that is otherwise blocked.
pub fn take_default_action(number: i32) {
    set_ignored(number, false);
    // SAFETY: no handler runs. Unlike `raise`, `kill` also takes the two signals that glibc reserves.
    unsafe { libc::kill(getpid().as_raw_pid(), number) };
    SignalSet::only(number).apply(libc::SIG_UNBLOCK).apply(libc::SIG_SETMASK);
}
