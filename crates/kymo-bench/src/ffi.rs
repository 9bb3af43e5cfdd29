//! The kernel's accounts of child processes.

#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// A process that has ended, with the descendants that it waited for.
pub struct Reaped {
    pub pid: u32,
    pub status: ExitStatus,
    pub cpu_s: f64,
    pub peak_bytes: f64,
}

/// Makes orphans this process's children, so that no CPU time escapes the count.
pub fn adopt_orphans() -> io::Result<()> {
    // SAFETY: this option takes one integer.
    match unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The kernel starts a child's peak of memory at its parent's. This lowers that to what the parent still uses.
pub fn forget_own_peak() -> io::Result<()> {
    // SAFETY: it only gives free pages back.
    unsafe { libc::malloc_trim(0) };
    const RESET_PEAK: &str = "5";
    std::fs::write("/proc/self/clear_refs", RESET_PEAK)
}

/// Waits for any child. `None` once there are no more.
pub fn reap() -> Option<Reaped> {
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, and both pointers are to live locals.
    let (pid, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(-1, &mut status, 0, &mut usage), usage)
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 * 1e-6;
    Some(Reaped {
        pid: pid.try_into().ok()?,
        status: ExitStatus::from_raw(status),
        cpu_s: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_bytes: usage.ru_maxrss as f64 * 1024.0,
    })
}
