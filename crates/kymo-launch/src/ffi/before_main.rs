//! What the process inherited and Rust's start-up hides: it ignores SIGPIPE, opens closed standard descriptors,
//! and swallows the first SIGSEGV or SIGBUS that another process sends.

use std::ffi::{c_char, c_int};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::disposition;

static SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);
static CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
static ARGUMENT_COUNT: AtomicUsize = AtomicUsize::new(0);
static ARGUMENTS: AtomicPtr<*mut c_char> = AtomicPtr::new(std::ptr::null_mut());

// SAFETY: glibc calls each entry of this section before `main`, with `main`'s arguments.
#[unsafe(link_section = ".init_array")]
#[used]
static CAPTURE: extern "C" fn(c_int, *mut *mut c_char) = capture;

extern "C" fn capture(count: c_int, arguments: *mut *mut c_char) {
    SIGPIPE_IGNORED.store(disposition::is_ignored(libc::SIGPIPE), Relaxed);
    // Rust leaves alone a signal that has a handler.
    for number in [libc::SIGSEGV, libc::SIGBUS].into_iter().filter(|&number| !disposition::is_ignored(number)) {
        // SAFETY: the handler makes only calls that are safe in one.
        unsafe { libc::signal(number, die_by as extern "C" fn(c_int) as libc::sighandler_t) };
    }
    for (descriptor, closed) in (0..).zip(&CLOSED) {
        // SAFETY: this only reads a descriptor's flags.
        closed.store(unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0, Relaxed);
    }
    if cfg!(target_env = "gnu") {
        ARGUMENT_COUNT.store(count as usize, Relaxed);
        ARGUMENTS.store(arguments, Relaxed);
    }
}

extern "C" fn die_by(number: c_int) {
    disposition::set_ignored(number, false);
    // SAFETY: the signal is blocked until this returns, and then ends the process.
    unsafe { libc::raise(number) };
}

pub fn sigpipe_was_ignored() -> bool {
    SIGPIPE_IGNORED.load(Relaxed)
}

pub fn closed_descriptors() -> impl Iterator<Item = c_int> {
    (0..).zip(&CLOSED).filter(|(_, closed)| closed.load(Relaxed)).map(|(descriptor, _)| descriptor)
}

/// Replaces all but the last `kept` words of the command line that `ps` shows with as much of `title` as fits.
///
/// # Safety
/// Nothing may read the arguments meanwhile.
pub unsafe fn retitle(title: &[u8], kept: usize) {
    let mut title = title.iter().copied();
    for index in 0..ARGUMENT_COUNT.load(Relaxed).saturating_sub(kept) {
        // SAFETY: `capture` saw this many writable strings, which last as long as the process.
        let word = unsafe {
            let start = *ARGUMENTS.load(Relaxed).add(index);
            std::slice::from_raw_parts_mut(start.cast::<u8>(), libc::strlen(start) + 1)
        };
        word.fill_with(|| title.next().unwrap_or(0));
    }
}
