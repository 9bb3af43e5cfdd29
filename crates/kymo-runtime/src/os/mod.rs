//! The operating system, without the C library's locks, `errno` or `malloc`.

#[macro_use]
pub mod next;
#[macro_use]
pub mod thread_local;

pub mod append_list;
pub mod atomic_ref;
pub mod bare_thread;
pub mod binary;
pub mod descriptors;
pub mod file;
pub mod foreign_memory;
pub mod forwarding;
pub mod idle_helper;
pub mod list;
pub mod map;
pub mod memory;
pub mod perf;
pub mod pool;
pub mod resolve;
pub mod signal;
pub mod spin_lock;
pub mod stack;
pub mod text;
mod tid;
pub mod timer;
pub mod usage;
pub mod wrapped;

use rustix::io::Errno;
pub use tid::{AtomicTid, Tid};

/// For the calls that rustix lacks.
///
/// # Safety
/// The arguments must suit the call.
pub unsafe fn syscall<const N: usize>(number: libc::c_long, arguments: [usize; N]) -> Result<usize, Errno> {
    let padded = core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: the caller's promise.
    match unsafe { crate::arch::system_call(number, padded) } {
        error @ -4095..0 => Err(Errno::from_raw_os_error(-error as i32)),
        result => Ok(result as usize),
    }
}

pub fn pid() -> u32 {
    rustix::process::getpid().as_raw_pid() as u32
}

/// For a loop that waits for another thread.
pub fn sleep_briefly() {
    let _ = rustix::thread::nanosleep(&rustix::thread::Timespec { tv_sec: 0, tv_nsec: 20_000 });
}

/// Runs code that calls into the C library, and leaves the program's `errno` as it was.
pub fn preserving_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the location is this thread's, for as long as it lives.
    unsafe {
        let saved = *libc::__errno_location();
        let result = work();
        *libc::__errno_location() = saved;
        result
    }
}

/// Sets `errno` and returns -1, as a failing C function does.
pub fn fail_with_errno(errno: i32) -> i32 {
    // SAFETY: the location is this thread's.
    unsafe { *libc::__errno_location() = errno };
    -1
}
