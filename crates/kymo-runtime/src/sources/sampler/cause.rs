//! Tells the sampler's signals from one another, and from the program's.

use crate::{os, signals};

/// What kymo's timers pass with their signals.
pub const USER_TIMER_MARK: u64 = u64::from_le_bytes(*b"kymotick");
pub const KERNEL_TIMER_MARK: u64 = u64::from_le_bytes(*b"kymokern");
pub const RATE_CHANGE_MARK: u64 = u64::from_le_bytes(*b"kymorate");
const POLL_IN: i32 = 1;
const POLL_HUP: i32 = 6;
const F_GETSIG: usize = 11;

#[derive(Clone, Copy)]
pub enum Cause {
    UserTimer {
        periods: u64,
    },
    KernelTimer,
    /// Of the CPU clock, or of one of the settings' events.
    PerfOverflow,
    RateChange,
}

/// The fields of `siginfo_t` that timers and descriptors fill in.
#[repr(C)]
struct SignalInfo {
    signal: i32,
    _errno: i32,
    code: i32,
    _padding: i32,
    _timer: i32,
    overruns: i32,
    /// A descriptor's number, or a timer's mark.
    value: u64,
}

/// `None` if the signal is the program's own.
pub fn of(info: &libc::siginfo_t) -> Option<Cause> {
    // SAFETY: `SignalInfo` is a prefix of `siginfo_t`.
    let info = unsafe { &*core::ptr::from_ref(info).cast::<SignalInfo>() };
    let periods = 1 + info.overruns.max(0) as u64;
    match (info.code, info.value) {
        (libc::SI_TIMER, USER_TIMER_MARK) => Some(Cause::UserTimer { periods }),
        (libc::SI_TIMER, KERNEL_TIMER_MARK) => Some(Cause::KernelTimer),
        (libc::SI_TIMER, RATE_CHANGE_MARK) => Some(Cause::RateChange),
        (POLL_IN | POLL_HUP, _) if !is_from_programs_descriptor(info) => Some(Cause::PerfOverflow),
        _ => None,
    }
}

/// A program's own descriptors can raise SIGURG too. Such a program has a handler for it, so by then sampling has moved
/// to the other signal.
fn is_from_programs_descriptor(info: &SignalInfo) -> bool {
    // SAFETY: the command takes no pointer.
    let signal_of = |descriptor: u32| unsafe { os::syscall(libc::SYS_fcntl, [descriptor as usize, F_GETSIG]) };
    info.signal == libc::SIGURG
        && signals::has_left_sigurg()
        && signal_of(info.value as u32) == Ok(info.signal as usize)
}
