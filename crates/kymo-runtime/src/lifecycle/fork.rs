//! Keeps a forked child out of its parent's files, which it has mapped.

use super::{helper, relay};
use crate::recorder::{self, Image, counts, state, steering};
use crate::unwind::modules;
use crate::{os, regions, signals, sources};

// Threads may fork at once, so each has its own mask.
thread_variable!(BLOCKED_FOR_FORK: u64);

next_functions! {
    fn _Fork() -> libc::pid_t;
}

/// `_Fork` may be called in a signal handler, so it is looked up now. A look-up that fails would allocate, so
/// `close_range` is checked first: both came in glibc 2.34.
pub fn look_up_next() {
    if weak_function!("close_range").is_some() {
        next::_Fork();
    }
}

/// Runs just before a fork. Otherwise a signal that is sent to the new child at once would run a handler, whose hooks
/// would write into the parent's chunks.
pub extern "C" fn block_handled_signals() {
    BLOCKED_FOR_FORK.set(signals::block_handled_signals());
}

pub extern "C" fn unblock_handled_signals() {
    signals::unblock_handled_signals(BLOCKED_FOR_FORK.get());
}

/// In the child. Returns the parent's image, if it had one.
pub fn after_fork() -> Option<&'static Image> {
    let parent = recorder::inherited_image()?;
    recorder::publish(None);
    state::inherit();
    os::bare_thread::after_fork();
    os::descriptors::after_fork();
    signals::after_fork();
    sources::after_fork();
    regions::thread::after_fork();
    recorder::threads::forget_all();
    counts::forget_shared();
    parent.live.disown();
    modules::after_fork();
    helper::forget();
    relay::forget();
    steering::forget_writers();
    Some(parent)
}

/// The child of `_Fork` is not recorded. The loader's locks may be held for good there, and the stack may be a crash
/// handler's small one.
#[cfg_attr(not(test), unsafe(no_mangle))]
#[allow(non_snake_case)]
extern "C" fn _Fork() -> libc::pid_t {
    let held = signals::block_handled_signals();
    let child = call_next!(_Fork());
    if child == 0 {
        os::preserving_errno(after_fork);
    }
    signals::unblock_handled_signals(held);
    child
}
