//! Whether a signal is ignored. Both functions may run after a fork.

use std::mem::zeroed;
use std::ptr::null_mut;

pub fn is_ignored(number: i32) -> bool {
    // SAFETY: this only reads the action, into a struct that is valid as zeros.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(number, null_mut(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

pub fn set_ignored(number: i32, ignored: bool) {
    // SAFETY: neither action runs code.
    unsafe { libc::signal(number, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}
