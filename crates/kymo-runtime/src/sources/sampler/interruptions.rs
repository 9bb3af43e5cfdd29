//! Keeps the kernel timer from interrupting system calls.
//!
//! Recent kernels expire a CPU-time timer only as its thread returns to user mode. Older ones do so at the tick, when the
//! signal would be pending inside a call. And `io_uring_enter` does that pending work itself, before it waits.

use core::ffi::c_long;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use kymo_format::fact::Notice;

use crate::arch::register::{COUNT, RETURN_ADDRESS};
use crate::arch::{self, SYSTEM_CALL_CODE};
use crate::os::binary::{self, Binary};
use crate::os::pool::Pool;
use crate::os::text::CStrBuffer;
use crate::os::timer::SharedTimer;
use crate::os::{self, foreign_memory, text};
use crate::recorder::{self, Image};

/// The first release with `POSIX_CPU_TIMERS_TASK_WORK`, which cannot be configured away.
const FIRST_SAFE_KERNEL: (u64, u64) = if cfg!(target_arch = "x86_64") { (5, 9) } else { (5, 16) };

/// Each belongs to one `KernelTimer` for good, and passes with it from thread to thread.
pub static KERNEL_TIMERS: Pool<SharedTimer> = Pool::new();
/// 0 until it is known, then 1 for an old kernel and 2 for a safe one.
static KERNEL: AtomicU8 = AtomicU8::new(0);
static ARE_EXPECTED: AtomicBool = AtomicBool::new(false);
static BINARIES_SEEN: AtomicUsize = AtomicUsize::new(0);
static IS_SYSCALL_FOUND: AtomicBool = AtomicBool::new(false);

next_functions! {
    fn syscall(c_long, usize, usize, usize, usize, usize, usize) -> c_long;
}

/// Not safe in a signal handler.
pub fn prepare() {
    IS_SYSCALL_FOUND.store(next::syscall().is_some(), Relaxed);
}

pub fn can_be_avoided(image: &Image) -> bool {
    if KERNEL.load(Relaxed) == 0 {
        KERNEL.store(1 + u8::from(is_safe(rustix::system::uname().release().to_bytes())), Relaxed);
    }
    let obstacle = if KERNEL.load(Relaxed) == 1 { Notice::KERNEL_TOO_OLD } else { Notice::KERNEL_UNSAFE };
    let is_possible = obstacle == Notice::KERNEL_UNSAFE && !are_expected();
    if !is_possible {
        image.notice(obstacle, None);
    }
    is_possible
}

fn is_safe(release: &[u8]) -> bool {
    let mut numbers = release.split(|byte| !byte.is_ascii_digit()).map(|digits| text::number(digits, 10));
    numbers.next().flatten().zip(numbers.next().flatten()).is_some_and(|version| version >= FIRST_SAFE_KERNEL)
}

pub fn are_expected() -> bool {
    ARE_EXPECTED.load(SeqCst)
}

fn expect() {
    // The timers of a child of `vfork` are not those of its parent, whose memory it has.
    if let Some(image) = recorder::own_image()
        && !ARE_EXPECTED.swap(true, SeqCst)
    {
        KERNEL_TIMERS.in_use().for_each(|timer| timer.replace(None));
        image.notice(Notice::KERNEL_UNSAFE, None);
    }
}

/// liburing makes its system calls itself.
pub fn check_new_libraries() {
    let count = binary::count();
    // After an unloading, the list's places have moved.
    let first = Some(BINARIES_SEEN.swap(count, Relaxed)).filter(|&seen| seen <= count).unwrap_or(0);
    let mut has_liburing = false;
    Binary::for_each_from(first, |binary| has_liburing |= binary.stem() == b"liburing");
    if has_liburing {
        expect();
    }
}

/// For a ring that was made unseen, and whatever else runs the timer's work early: the first signal that may have cut a call
/// short is the last.
pub fn check_call(registers: &[u64; COUNT]) {
    let ([result, ..], Some(address)) = (*registers, registers.get(usize::from(RETURN_ADDRESS))) else { return };
    if foreign_memory::read(address.wrapping_sub(SYSTEM_CALL_CODE.len() as u64)) == Some(SYSTEM_CALL_CODE)
        && (result as i64 == -i64::from(libc::EINTR) && is_no_signal_pending() || is_call_on_ring(registers))
    {
        expect();
    }
}

fn is_no_signal_pending() -> bool {
    let mut pending = 0u64;
    // SAFETY: the set is valid for writing, and of the size stated.
    unsafe { os::syscall(libc::SYS_rt_sigpending, [&raw mut pending as usize, size_of::<u64>()]) }.is_ok()
        && pending == 0
}

/// One that has submitted something returns no error when its wait is interrupted.
fn is_call_on_ring(registers: &[u64; COUNT]) -> bool {
    let kept = |register: Option<usize>| registers.get(register?).copied();
    let is_ring = |descriptor: i32| {
        let (mut link, mut room) = (CStrBuffer::<40>::new(), [MaybeUninit::uninit(); 32]);
        let link = link.format(format_args!("/proc/thread-self/fd/{descriptor}")).as_c_str();
        rustix::fs::readlinkat_raw(rustix::fs::CWD, link, &mut room).is_ok_and(|(it, _)| it == b"anon_inode:[io_uring]")
    };
    kept(arch::KEPT_CALL_NUMBER) == Some(libc::SYS_io_uring_enter as u64)
        || kept(arch::KEPT_FIRST_ARGUMENT).and_then(|it| it.try_into().ok()).is_some_and(is_ring)
}

/// The C library has no other function for io_uring.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
    if number == libc::SYS_io_uring_setup {
        expect();
    }
    // An allocator may get here before it can serve `dlsym`.
    match IS_SYSCALL_FOUND.load(Relaxed).then(next::syscall).flatten() {
        // SAFETY: the program's own arguments.
        Some(next) => unsafe { next(number, a, b, c, d, e, f) },
        // SAFETY: the same.
        None => match unsafe { os::syscall(number, [a, b, c, d, e, f]) } {
            Ok(result) => result as c_long,
            Err(errno) => os::fail_with_errno(errno.raw_os_error()).into(),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_compared_by_number() {
        let releases = ["4.18.0-553.el8_10.x86_64", "5.4.0-200-generic", "5.16", "6.1.0-28-amd64", "10.0.1", "odd", ""];
        assert_eq!(releases.map(|it| is_safe(it.as_bytes())), [false, false, true, true, true, false, false]);
    }
}
