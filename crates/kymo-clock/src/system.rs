//! The operating system's clocks.

use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

type GetTime = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> i32;

static GET_TIME: AtomicPtr<()> = AtomicPtr::new(libc::clock_gettime as *mut ());

impl crate::Clock {
    /// Has every clock call this in place of whatever the process calls `clock_gettime`.
    ///
    /// # Safety
    /// It must be the address of a function that does that one's job, and that stays loaded.
    pub unsafe fn read_system_clocks_with(clock_gettime: *const ()) {
        GET_TIME.store(clock_gettime.cast_mut(), Relaxed);
    }
}

pub fn monotonic_ns() -> u64 {
    nanoseconds(libc::CLOCK_MONOTONIC)
}

pub fn realtime_ns() -> u64 {
    nanoseconds(libc::CLOCK_REALTIME)
}

fn nanoseconds(clock: libc::clockid_t) -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: only such a function is stored, and `now` is valid for writing.
    unsafe { core::mem::transmute::<*mut (), GetTime>(GET_TIME.load(Relaxed))(clock, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

pub fn time_of_day_us() -> u64 {
    let mut now = libc::timeval { tv_sec: 0, tv_usec: 0 };
    // SAFETY: `now` is valid for writing, and the zone may be null.
    unsafe { libc::gettimeofday(&mut now, core::ptr::null_mut()) };
    now.tv_sec as u64 * 1_000_000 + now.tv_usec as u64
}

pub fn sleep_until(monotonic_ns: u64) {
    let until =
        libc::timespec { tv_sec: (monotonic_ns / 1_000_000_000) as _, tv_nsec: (monotonic_ns % 1_000_000_000) as _ };
    // SAFETY: `until` is valid, and an absolute sleep needs no remainder.
    while unsafe { libc::clock_nanosleep(libc::CLOCK_MONOTONIC, libc::TIMER_ABSTIME, &until, core::ptr::null_mut()) }
        == libc::EINTR
    {}
}

/// The kernel drops the TSC as its clock source when cores disagree, which no processor flag tells.
pub fn kernel_uses_tsc() -> bool {
    let path = c"/sys/devices/system/clocksource/clocksource0/current_clocksource";
    let mut name = [0u8; 8];
    // SAFETY: the path ends in a NUL and the buffer is as long as stated. Plain system calls keep this usable
    // inside a process that interposes on `open` and `read`.
    unsafe {
        let file = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        if file >= 0 {
            libc::syscall(libc::SYS_read, file, name.as_mut_ptr(), name.len());
            libc::syscall(libc::SYS_close, file);
        }
    }
    name.starts_with(b"tsc\n")
}
