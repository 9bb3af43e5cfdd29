//! Signal masks and actions by raw system calls, which bypass the C library and every wrapper. In a mask, bit N - 1
//! stands for signal N.

use core::ffi::c_int;

/// What kymo blocks when it must not be interrupted. A store into the live file may raise SIGBUS, which kills if it is
/// blocked.
pub const ALL_BUT_SIGBUS: u64 = !bit(libc::SIGBUS);

pub const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// Returns the mask before the change.
pub fn change_mask(how: c_int, mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both masks are valid and of the size stated.
    let _ = unsafe {
        super::syscall(libc::SYS_rt_sigprocmask, [how as usize, &raw const mask as usize, &raw mut old as usize, 8])
    };
    old
}

/// Blocks [`ALL_BUT_SIGBUS`].
pub fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    let old = change_mask(libc::SIG_BLOCK, ALL_BUT_SIGBUS);
    let result = work();
    change_mask(libc::SIG_SETMASK, old);
    result
}

/// The part of a C library's signal set that the kernel reads.
pub fn mask_of(set: &mut libc::sigset_t) -> &mut u64 {
    // SAFETY: a `sigset_t` is an array of words, with signals 1 to 64 in the first.
    unsafe { &mut *core::ptr::from_mut(set).cast() }
}

/// The kernel's `struct sigaction`. All zeros is the default action.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SignalAction {
    pub handler: libc::sighandler_t,
    pub flags: u64,
    pub restorer: usize,
    pub mask: u64,
}

impl SignalAction {
    pub fn has(&self, flag: c_int) -> bool {
        self.flags & u64::from(flag as u32) != 0
    }

    pub fn has_handler(&self) -> bool {
        self.handler > libc::SIG_IGN
    }
}

/// Returns the action before the change.
///
/// # Safety
/// A handler must suit its flags, and come with the C library's restorer.
pub unsafe fn exchange_action(signal: c_int, new: Option<&SignalAction>) -> SignalAction {
    let (new, mut old) = (new.map_or(core::ptr::null(), core::ptr::from_ref), SignalAction::default());
    // SAFETY: the caller's promise; both pointers are valid or null.
    let _ =
        unsafe { super::syscall(libc::SYS_rt_sigaction, [signal as usize, new as usize, &raw mut old as usize, 8]) };
    old
}

pub fn action(signal: c_int) -> SignalAction {
    // SAFETY: it sets none.
    unsafe { exchange_action(signal, None) }
}

#[derive(PartialEq)]
pub enum Target {
    ThisThread,
    Process,
}

/// Sends a signal that has just arrived once more, with the same details where the kernel allows that.
pub fn send_again(info: &libc::siginfo_t, target: Target) {
    let (pid, signal, info) = (super::pid() as usize, info.si_signo as usize, core::ptr::from_ref(info) as usize);
    // SAFETY: `info` is a whole `siginfo_t`.
    let _ = unsafe {
        match target {
            Target::ThisThread => {
                super::syscall(libc::SYS_rt_tgsigqueueinfo, [pid, super::Tid::current().0 as usize, signal, info])
            }
            Target::Process => super::syscall(libc::SYS_rt_sigqueueinfo, [pid, signal, info])
                .or_else(|_| super::syscall(libc::SYS_kill, [pid, signal])),
        }
    };
}
