//! Opening perf events.

use core::ptr::NonNull;

use rustix::fd::{AsRawFd, FromRawFd, OwnedFd};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};

use super::{Tid, memory};

pub const SOFTWARE: u32 = 1;
pub const DISABLED: u64 = 1;
/// Kernels before 5.13 refuse it. There an event ends with its mapping, just after the exec.
pub const REMOVE_ON_EXEC: u64 = 1 << 36;

/// Leaves out the kernel and the hypervisor, which takes no privilege.
pub const USER_ONLY: u64 = 1 << 5 | 1 << 6;

/// The first version of `perf_event_attr`, which every kernel takes.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Attributes {
    pub kind: u32,
    /// Set by [`open`].
    pub size: u32,
    pub config: u64,
    pub sample_period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub flags: u64,
    pub wakeup_and_breakpoint: [u64; 2],
}

/// An event on a thread, or with 0 on the calling one. It does without `newer_flags` where the kernel refuses them.
pub fn open(attributes: Attributes, newer_flags: u64, tid: Tid) -> Result<OwnedFd, Errno> {
    const CLOSE_ON_EXEC: usize = 8;
    let open = |flags| {
        let attributes = Attributes { size: size_of::<Attributes>() as u32, flags, ..attributes };
        let arguments = [&raw const attributes as usize, tid.0 as usize, usize::MAX, usize::MAX, CLOSE_ON_EXEC];
        // SAFETY: the attributes are as long as they say, and a result is a new descriptor.
        unsafe {
            super::syscall(libc::SYS_perf_event_open, arguments)
                .map(|descriptor| OwnedFd::from_raw_fd(descriptor as i32))
        }
    };
    match open(attributes.flags | newer_flags) {
        Err(Errno::INVAL) => open(attributes.flags),
        opened => opened,
    }
}

/// Has each overflow raise `signal` in a thread.
pub fn signal_overflows(event: &OwnedFd, tid: Tid, signal: i32) -> Result<(), Errno> {
    const F_SETSIG: usize = 10;
    const F_SETOWN_EX: usize = 15;
    const F_OWNER_TID: u32 = 0;
    let (descriptor, owner) = (event.as_raw_fd() as usize, [F_OWNER_TID, tid.0]);
    // SAFETY: the descriptor is the event's, and `owner` is an `f_owner_ex`.
    unsafe {
        super::syscall(libc::SYS_fcntl, [descriptor, F_SETSIG, signal as usize])?;
        super::syscall(libc::SYS_fcntl, [descriptor, F_SETOWN_EX, &raw const owner as usize])?;
        super::syscall(libc::SYS_fcntl, [descriptor, libc::F_SETFL as usize, libc::O_ASYNC as usize]).map(drop)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Overflows {
    One,
    Any,
}

/// Maps `bytes` of a disabled event, and enables it. The mapping keeps the event alive, with no descriptor for the program
/// to close or run short of.
pub fn map_and_enable(event: OwnedFd, bytes: usize, overflows: Overflows) -> Result<NonNull<u8>, Errno> {
    const IOC_ENABLE: usize = 0x2400;
    const IOC_REFRESH: usize = 0x2402;
    let (request, count) = if overflows == Overflows::One { (IOC_REFRESH, 1) } else { (IOC_ENABLE, 0) };
    // SAFETY: the descriptor is the event's, and the kernel chooses the mapping's address.
    unsafe {
        let start = rustix::mm::mmap(core::ptr::null_mut(), bytes, ProtFlags::READ, MapFlags::SHARED, &event, 0)?;
        let start = NonNull::new(start.cast()).ok_or(Errno::NOMEM)?;
        let enabled = super::syscall(libc::SYS_ioctl, [event.as_raw_fd() as usize, request, count]);
        enabled.map(|_| start).inspect_err(|_| memory::unmap(start, bytes))
    }
}
