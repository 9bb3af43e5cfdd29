//! Keeps the sampling signal and SIGBUS unblocked, while the program sees the mask that it set.
//!
//! The *real* mask is the kernel's. The *program's* mask is that plus the *hidden* signals: those that it has blocked,
//! and that kymo has not.
//!
//! A program can also set its mask by a raw system call, `siglongjmp` or `setcontext`, which no wrapper sees. kymo
//! notices when a signal that was blocked along with the hidden ones no longer is, and then takes the real mask for the
//! program's.

use core::ffi::c_int;
use core::sync::atomic::Ordering::SeqCst;

use kymo_format::fact::Notice;
use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, sigset_t};

use super::thread::{self, ThreadSignals};
use super::{SAMPLER, SAMPLING_SIGNAL, USUAL_SAMPLING_SIGNAL};
use crate::os::signal::{self, ALL_BUT_SIGBUS, Target, bit, change_mask, mask_of};
use crate::recorder;

/// The kernel takes the first two out of every mask, and the C library the others.
const UNBLOCKABLE: u64 = bit(libc::SIGKILL) | bit(libc::SIGSTOP) | bit(32) | bit(33);
/// A program that blocks SIGURG among fewer signals than this uses it. With more, it is just blocking everything.
const MAX_DELIBERATE_SIGNALS: u32 = 32;

next_functions! {
    fn sigprocmask(c_int, *const sigset_t, *mut sigset_t) -> c_int;
    fn pthread_sigmask(c_int, *const sigset_t, *mut sigset_t) -> c_int;
}

pub fn look_up_next() {
    let _ = (next::sigprocmask(), next::pthread_sigmask());
}

impl ThreadSignals {
    /// The signals to keep unblocked.
    pub fn needed(&self) -> u64 {
        (bit(self.sampling_signal.get()) | bit(libc::SIGBUS)) & !self.held.get()
    }

    /// The program's mask, given the real one.
    pub fn programs_mask(&self, real: u64) -> u64 {
        let is_current = self.blocked_with_hidden.get() & !real == 0;
        if is_current { real | self.hidden.get() } else { real }
    }

    /// Stores the program's mask, and returns the real one that goes with it.
    fn set_programs_mask(&self, programs_mask: u64) -> u64 {
        self.hidden.set(programs_mask & self.needed());
        self.blocked_with_hidden.set(programs_mask & !self.needed() & !UNBLOCKABLE);
        programs_mask & !self.needed()
    }

    fn has_stale_sampling_signal(&self) -> bool {
        self.sampling_signal.get() != SAMPLING_SIGNAL.load(SeqCst) && super::manages_signals()
    }

    /// Switches this thread to the process's sampling signal. All signals must be blocked, and `real` is the mask that
    /// will be restored.
    pub fn switch_sampling_signal(&self, real: &mut u64) {
        if let Some(sampler) = SAMPLER.get().filter(|_| self.has_stale_sampling_signal()) {
            (sampler.disarm)();
            let programs_mask = self.programs_mask(*real);
            self.sampling_signal.set(SAMPLING_SIGNAL.load(SeqCst));
            *real = self.set_programs_mask(programs_mask);
            (sampler.arm)();
        }
    }

    /// For a signal of the program's own that has arrived although its mask blocks it. The signal is *held*: really
    /// blocked, and sent again, so that it stays pending. `real` is the mask that the handler returns to.
    pub fn hold_if_blocked(&self, info: &libc::siginfo_t, real: &mut u64) -> bool {
        let signal = bit(info.si_signo);
        // One that arrives although it is really blocked was let in by a call such as `sigsuspend`.
        if *real & signal != 0 || self.programs_mask(*real) & signal == 0 {
            self.stop_holding(signal & !*real);
            return false;
        }
        self.hidden.set(self.hidden.get() & !signal);
        self.held.set(self.held.get() | signal);
        *real |= signal;
        if info.si_signo == self.sampling_signal.get()
            && info.si_signo != USUAL_SAMPLING_SIGNAL
            && let Some((sampler, image)) = SAMPLER.get().zip(recorder::image())
        {
            (sampler.disarm)();
            image.notice(Notice::SIGNAL_HELD, None);
        }
        // Otherwise this handler would get it again at once.
        change_mask(SIG_BLOCK, signal);
        signal::send_again(info, if info.si_code == libc::SI_TKILL { Target::ThisThread } else { Target::Process });
        true
    }

    fn stop_holding(&self, signals: u64) {
        let released = self.held.replace(self.held.get() & !signals) & signals;
        if let Some(sampler) = SAMPLER.get().filter(|_| released & bit(self.sampling_signal.get()) != 0) {
            (sampler.arm)();
        }
    }
}

/// Takes over the mask that a thread inherited.
pub fn adopt_inherited_mask(thread: &ThreadSignals) {
    thread.set_programs_mask(change_mask(SIG_BLOCK, 0));
    if thread.hidden.get() != 0 {
        change_mask(SIG_UNBLOCK, thread.hidden.get());
    }
}

/// Outside a handler, once the process's sampling signal may have changed.
pub fn update_sampling_signal() {
    if let Some(thread) = thread::current().filter(|thread| thread.has_stale_sampling_signal()) {
        let mut real = change_mask(SIG_BLOCK, ALL_BUT_SIGBUS);
        thread.switch_sampling_signal(&mut real);
        change_mask(SIG_SETMASK, real);
    }
}

/// Makes the program's mask the real one, and returns the signals that this blocked.
pub fn apply_programs_mask(thread: &ThreadSignals) -> u64 {
    if thread.hidden.get() == 0 {
        return 0;
    }
    let real = change_mask(SIG_BLOCK, 0);
    let added = thread.programs_mask(real) & !real;
    change_mask(SIG_BLOCK, added);
    added
}

pub fn with_programs_mask<T>(call: impl FnOnce() -> T) -> T {
    let added = thread::current().map_or(0, apply_programs_mask);
    let result = call();
    if added != 0 {
        change_mask(SIG_UNBLOCK, added);
    }
    result
}

/// For signals that kymo itself had blocked for a while.
pub fn unblock(signals: u64) {
    if let Some(thread) = thread::current() {
        thread.blocked_with_hidden.set(thread.blocked_with_hidden.get() & !signals);
    }
    change_mask(SIG_UNBLOCK, signals);
}

/// # Safety
/// The pointers must be null or valid.
unsafe fn change(
    how: c_int,
    set: *const sigset_t,
    old: *mut sigset_t,
    next: impl Fn(*const sigset_t, *mut sigset_t) -> c_int,
) -> c_int {
    let Some(thread) = thread::current() else { return next(set, old) };
    // SAFETY: the caller's promise.
    let mut wanted = unsafe { set.as_ref() }.copied();
    let named = wanted.as_mut().map(|set| *mask_of(set));
    let applied_to = |mask: u64| match (named, how) {
        (Some(named), SIG_SETMASK) => named,
        (Some(named), SIG_BLOCK) => mask | named,
        (Some(named), SIG_UNBLOCK) => mask & !named,
        _ => mask,
    };
    if applied_to(0) & bit(USUAL_SAMPLING_SIGNAL) != 0 && applied_to(0).count_ones() < MAX_DELIBERATE_SIGNALS {
        super::leave_sigurg_to_program();
    }
    update_sampling_signal();
    let emulated = thread.hidden.get() | thread.held.get();
    if applied_to(emulated) & (thread.needed() | emulated) != emulated && !super::manages_signals() {
        return next(set, old);
    }
    if let Some(set) = wanted.as_mut().filter(|_| how != SIG_UNBLOCK) {
        *mask_of(set) &= !thread.needed();
    }
    // SAFETY: all zeros is a valid set.
    let mut previous: sigset_t = unsafe { core::mem::zeroed() };
    let result = next(wanted.as_ref().map_or(core::ptr::null(), core::ptr::from_ref), &mut previous);
    if result != 0 {
        return result;
    }
    let real_before = *mask_of(&mut previous);
    let before = thread.programs_mask(real_before);
    let after = applied_to(before);
    thread.stop_holding(!after);
    if after & thread.needed() == thread.hidden.get() && before & thread.hidden.get() == thread.hidden.get() {
        // Signals are only removed here. This may be a handler, whose return unblocks some of those that are blocked
        // now.
        thread.blocked_with_hidden.set(thread.blocked_with_hidden.get() & after);
    } else {
        thread.set_programs_mask(after);
    }
    // SAFETY: the caller's promise.
    if let Some(old) = unsafe { old.as_mut() } {
        *mask_of(old) = before;
    }
    0
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn sigprocmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    let next = |set, old| call_next!(sigprocmask(how, set, old));
    // SAFETY: the program's own arguments.
    unsafe { change(how, set, old, next) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn pthread_sigmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    let next = |set, old| call_next!(pthread_sigmask(how, set, old) else libc::ENOSYS);
    // SAFETY: the program's own arguments.
    unsafe { change(how, set, old, next) }
}
