//! Keeps the sampling signal unblocked, while the program sees the mask that it set.

use core::ffi::c_int;

use kymo_format::fact::Notice;
use libc::sigset_t;

use super::thread::{self, Thread};
use super::trigger::SIGNAL;
use crate::os::signal::{bit, change_mask, mask_of};
use crate::{os, recorder};

next_functions! {
    fn sigprocmask(c_int, *const sigset_t, *mut sigset_t) -> c_int;
    fn pthread_sigmask(c_int, *const sigset_t, *mut sigset_t) -> c_int;
}

pub fn look_up_next() {
    let _ = (next::sigprocmask(), next::pthread_sigmask());
}

/// Takes over a mask that the thread inherited.
pub fn make_virtual(thread: &Thread) {
    // Set before the unblocking, which may deliver one of the program's own.
    thread.program_blocks.set(change_mask(libc::SIG_BLOCK, 0) & bit(SIGNAL) != 0);
    unblock_again();
}

/// Blocks the signal if the program believes that it is, so that a new thread or program inherits that.
pub fn make_real() {
    if thread::current().is_some_and(|thread| thread.program_blocks.get()) {
        change_mask(libc::SIG_BLOCK, bit(SIGNAL));
    }
}

pub fn unblock_again() {
    if thread::current().is_some_and(|thread| thread.program_blocks.get() && !thread.is_holding.get()) {
        change_mask(libc::SIG_UNBLOCK, bit(SIGNAL));
    }
}

/// Leaves one of the program's own signals pending if the program has it blocked. That takes really blocking it, so
/// this thread goes unsampled until the program unblocks it.
pub fn hold_if_blocked(info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) -> bool {
    let Some(thread) = thread::current().filter(|thread| thread.program_blocks.get()) else { return false };
    // If it arrives although it is really blocked, a call like `sigsuspend` has let it in.
    if thread.is_holding.replace(true) {
        return false;
    }
    thread.trigger.disarm();
    *mask_of(&mut context.uc_sigmask) |= bit(SIGNAL);
    if let Some(image) = recorder::image() {
        image.notice(Notice::SIGNAL_HELD, None);
    }
    let (pid, signal, is_for_thread) = (os::pid() as usize, SIGNAL as usize, info.si_code == libc::SI_TKILL);
    let info = core::ptr::from_mut(info) as usize;
    // SAFETY: each call only sends the signal again, to where it was meant for.
    let _ = unsafe {
        match is_for_thread {
            true => os::call(libc::SYS_rt_tgsigqueueinfo, [pid, os::tid() as usize, signal, info]),
            false => os::call(libc::SYS_rt_sigqueueinfo, [pid, signal, info])
                .or_else(|_| os::call(libc::SYS_kill, [pid, signal])),
        }
    };
    true
}

unsafe fn change(
    how: c_int,
    set: *const sigset_t,
    old: *mut sigset_t,
    next: impl Fn(*const sigset_t) -> c_int,
) -> c_int {
    let Some(thread) = thread::current() else { return next(set) };
    let blocked_before = thread.program_blocks.get();
    // SAFETY: the program passes null or a valid set.
    let mut wanted = unsafe { set.as_ref() }.copied();
    let blocks = match (wanted.as_mut().map(|set| *mask_of(set) & bit(SIGNAL) != 0), how) {
        (Some(named), libc::SIG_SETMASK) => named,
        (Some(true), libc::SIG_BLOCK) => true,
        (Some(true), libc::SIG_UNBLOCK) => false,
        _ => blocked_before,
    };
    if blocks != blocked_before {
        // A child of `vfork` shares this state with its parent, but not the mask.
        let Some(image) = recorder::own_image() else { return next(set) };
        thread.program_blocks.set(blocks);
        if !blocks && thread.is_holding.replace(false) {
            thread.trigger.arm(image);
        }
    }
    if let Some(set) = wanted.as_mut().filter(|_| how != libc::SIG_UNBLOCK && !thread.is_holding.get()) {
        *mask_of(set) &= !bit(SIGNAL);
    }
    let result = next(wanted.as_ref().map_or(core::ptr::null(), core::ptr::from_ref));
    // SAFETY: the program passes null or a valid set, which the call has just filled in.
    if let Some(old) = unsafe { old.as_mut() }.filter(|_| result == 0 && blocked_before) {
        *mask_of(old) |= bit(SIGNAL);
    }
    result
}

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
unsafe extern "C" fn sigprocmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    let next = |set| call_next!(sigprocmask(how, set, old));
    // SAFETY: the program's own arguments.
    unsafe { change(how, set, old, next) }
}

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
unsafe extern "C" fn pthread_sigmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    let next = |set| call_next!(pthread_sigmask(how, set, old) else libc::ENOSYS);
    // SAFETY: the program's own arguments.
    unsafe { change(how, set, old, next) }
}
