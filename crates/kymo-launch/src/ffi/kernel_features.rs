//! Asks the kernel for what the runtime will ask for, and gives it back.

use std::io;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// The first version of `perf_event_attr`, which every kernel takes.
#[repr(C)]
#[derive(Default)]
struct PerfAttributes {
    /// Its `type`. The `config` of 0 is then the CPU clock.
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    rest: [u64; 2],
}

pub fn perf_cpu_clock() -> io::Result<()> {
    const SOFTWARE: u32 = 1;
    shared_mapping(perf_event(SOFTWARE, 0, 1_000_000)?, rustix::param::page_size())
}

pub fn perf_event(kind: u32, config: u64, sample_period: u64) -> io::Result<OwnedFd> {
    const DISABLED: u64 = 1;
    const EXCLUDE_KERNEL: u64 = 1 << 5;
    const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
    let attributes = PerfAttributes {
        kind,
        size: size_of::<PerfAttributes>() as u32,
        config,
        sample_period,
        flags: DISABLED | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR,
        ..PerfAttributes::default()
    };
    let (this_thread, any_core, no_group, no_flags) = (0i64, -1i64, -1i64, 0i64);
    // SAFETY: the attributes are as long as they say, and a descriptor that comes back has no other owner.
    unsafe {
        match libc::syscall(libc::SYS_perf_event_open, &attributes, this_thread, any_core, no_group, no_flags) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor as i32)),
        }
    }
}

pub fn thread_cpu_timer() -> io::Result<()> {
    let mut timer = null_mut();
    // SAFETY: the timer is never armed, and is deleted only if it was made.
    unsafe {
        if libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, null_mut(), &mut timer) != 0 {
            return Err(io::Error::last_os_error());
        }
        libc::timer_delete(timer);
    }
    Ok(())
}

pub fn shared_mapping(file: impl AsFd, bytes: usize) -> io::Result<()> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel picks a free address, and the mapping is removed untouched.
    Ok(unsafe { munmap(mmap(null_mut(), bytes, access, MapFlags::SHARED, file, 0)?, bytes) }?)
}

/// Of the whole machine, like its load, and not only those that this process may use.
pub fn online_cores() -> i64 {
    // SAFETY: this only reads a setting.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }
}
