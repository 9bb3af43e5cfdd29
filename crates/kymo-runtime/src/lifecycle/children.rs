//! Notes the children that a signal killed, since they cannot say so themselves.

use core::ffi::c_int;

use kymo_format::fact::ChildEnd;
use libc::{pid_t, rusage};

use crate::recorder;

next_functions! {
    fn wait4(pid_t, *mut c_int, c_int, *mut rusage) -> pid_t;
    fn waitpid(pid_t, *mut c_int, c_int) -> pid_t;
    fn waitid(libc::idtype_t, libc::id_t, *mut libc::siginfo_t, c_int) -> c_int;
}

pub fn look_up_next() {
    let _ = (next::wait4(), next::waitpid(), next::waitid());
}

fn record_if_killed(pid: pid_t, wait_status: c_int) {
    if libc::WIFSIGNALED(wait_status)
        && let Some(image) = recorder::own_image()
    {
        let realtime_ns = image.clock.read().realtime_ns;
        image.write(ChildEnd { pid: pid as u32, realtime_ns, wait_status: wait_status as u32, ..ChildEnd::default() });
    }
}

/// # Safety
/// `status` must be null or valid for writing.
unsafe fn reap(status: *mut c_int, next: impl FnOnce(*mut c_int) -> pid_t) -> pid_t {
    let mut unwanted = 0;
    let status = if status.is_null() { &raw mut unwanted } else { status };
    let pid = next(status);
    if pid > 0 {
        // SAFETY: the call has just written it.
        record_if_killed(pid, unsafe { *status });
    }
    pid
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn waitpid(pid: pid_t, status: *mut c_int, options: c_int) -> pid_t {
    let next = |status| call_next!(waitpid(pid, status, options));
    // SAFETY: the program's own arguments.
    unsafe { reap(status, next) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn wait4(pid: pid_t, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
    let next = |status| call_next!(wait4(pid, status, options, usage));
    // SAFETY: the program's own arguments.
    unsafe { reap(status, next) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn wait(status: *mut c_int) -> pid_t {
    // SAFETY: the program's own argument.
    unsafe { waitpid(-1, status, 0) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn wait3(status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
    // SAFETY: the program's own arguments.
    unsafe { wait4(-1, status, options, usage) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn waitid(kind: libc::idtype_t, id: libc::id_t, info: *mut libc::siginfo_t, options: c_int) -> c_int {
    let result = call_next!(waitid(kind, id, info, options));
    // SAFETY: on success the call has filled it in, for a child.
    unsafe {
        if let Some(info) =
            info.as_ref().filter(|info| result == 0 && matches!(info.si_code, libc::CLD_KILLED | libc::CLD_DUMPED))
        {
            record_if_killed(info.si_pid(), info.si_status());
        }
    }
    result
}
