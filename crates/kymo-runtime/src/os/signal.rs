//! The thread's real signal mask, as the kernel has it: bit N - 1 for signal N.

pub const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// Returns the mask before the change.
pub fn change_mask(how: i32, mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both masks are valid and of the size stated.
    let _ = unsafe {
        super::call(libc::SYS_rt_sigprocmask, [how as usize, &raw const mask as usize, &raw mut old as usize, 8])
    };
    old
}

pub fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    let old = change_mask(libc::SIG_SETMASK, u64::MAX);
    let result = work();
    change_mask(libc::SIG_SETMASK, old);
    result
}

/// The part of a C library's signal set that the kernel reads.
pub fn mask_of(set: &mut libc::sigset_t) -> &mut u64 {
    // SAFETY: a `sigset_t` is an array of words, with signals 1 to 64 in the first.
    unsafe { &mut *core::ptr::from_mut(set).cast() }
}
