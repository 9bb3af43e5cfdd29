//! What the kernel has counted for the process or the calling thread.

pub struct Usage {
    pub user_ns: u64,
    pub system_ns: u64,
    pub max_rss_bytes: u64,
    pub minor_faults: u64,
    pub major_faults: u64,
    pub voluntary_switches: u64,
    pub involuntary_switches: u64,
}

/// A thread's user and system time, exactly. `None` if it has ended.
pub fn cpu_ns(tid: super::Tid) -> Option<u64> {
    clock_ns(tid.cpu_clock())
}

pub fn clock_ns(clock: i32) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { super::syscall(libc::SYS_clock_gettime, [clock as usize, &raw mut time as usize]) }.ok()?;
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The calling thread's user and system time.
pub fn own_cpu_ns() -> u64 {
    cpu_ns(super::Tid(0)).unwrap_or(0)
}

/// The time between two of the kernel's ticks.
pub fn tick_ns() -> u64 {
    const LONGEST_NS: i64 = 10_000_000;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: LONGEST_NS };
    let clock = super::Tid(0).ticked_clock();
    // SAFETY: `time` is valid for writing.
    let _ = unsafe { super::syscall(libc::SYS_clock_getres, [clock as usize, &raw mut time as usize]) };
    time.tv_nsec as u64
}

/// `who` is `RUSAGE_SELF` or `RUSAGE_THREAD`.
pub fn of(who: i32) -> Usage {
    // SAFETY: all zeros is a valid `rusage`, and the kernel fills one in.
    let usage = unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        let _ = super::syscall(libc::SYS_getrusage, [who as usize, &raw mut usage as usize]);
        usage
    };
    let nanoseconds = |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
    Usage {
        user_ns: nanoseconds(usage.ru_utime),
        system_ns: nanoseconds(usage.ru_stime),
        max_rss_bytes: usage.ru_maxrss as u64 * 1024,
        minor_faults: usage.ru_minflt as u64,
        major_faults: usage.ru_majflt as u64,
        voluntary_switches: usage.ru_nvcsw as u64,
        involuntary_switches: usage.ru_nivcsw as u64,
    }
}
