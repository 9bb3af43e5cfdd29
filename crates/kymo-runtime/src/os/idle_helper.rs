//! Lets the helper of a new process stay *idle*: it sleeps, with no file thread, until something needs either.
//!
//! The helper itself cannot be put off. Only a signal could start it in a process that sleeps, and that would interrupt
//! the process's system call. It also stays until the very end, for a program that can no longer open the stream.

use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

use rustix::thread::futex;

const ACTIVE: u32 = 0;
const IDLE: u32 = 1;

static STATE: AtomicU32 = AtomicU32::new(ACTIVE);

/// Before the image's first helper starts.
pub fn prepare(may_idle: bool) {
    STATE.store(if may_idle { IDLE } else { ACTIVE }, SeqCst);
}

pub fn is_active() -> bool {
    STATE.load(SeqCst) == ACTIVE
}

pub fn activate() {
    if !is_active() && STATE.swap(ACTIVE, SeqCst) == IDLE {
        let _ = futex::wake(&STATE, futex::Flags::PRIVATE, 1);
    }
}

/// On the helper: stays idle for at most this part of a second.
pub fn wait(nanoseconds: u32) {
    let timeout = futex::Timespec { tv_sec: 0, tv_nsec: nanoseconds.into() };
    let _ = futex::wait(&STATE, futex::Flags::PRIVATE, IDLE, Some(&timeout));
    STATE.store(ACTIVE, SeqCst);
}
