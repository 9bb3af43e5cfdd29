//! Opening perf events.

use rustix::fd::{FromRawFd, OwnedFd};
use rustix::io::Errno;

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
pub fn open(attributes: Attributes, newer_flags: u64, tid: super::Tid) -> Result<OwnedFd, Errno> {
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
