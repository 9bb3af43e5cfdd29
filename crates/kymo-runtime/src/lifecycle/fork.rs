//! Keeps a forked child out of its parent's files, which it has mapped.

use super::{helper, relay};
use crate::recorder::{self, Image, counts, state, steering};
use crate::unwind::modules;
use crate::{os, signals, sources};

// Threads may fork at once, so each has its own mask.
thread_variable!(BLOCKED_FOR_FORK: u64);

next_functions! {
    fn _Fork() -> libc::pid_t;
}

/// `_Fork` is meant for signal handlers. A failed lookup would allocate, so this goes by `close_range`, which came
/// with it in glibc 2.34.
pub fn look_up_next() {
    if weak_function!("close_range").is_some() {
        next::_Fork();
    }
}

/// Just before a fork. A signal that is sent to the child at once would run its hooks on the parent's chunks.
pub extern "C" fn hold_handlers() {
    BLOCKED_FOR_FORK.set(signals::hold_handlers());
}

pub extern "C" fn release_handlers() {
    signals::release_handlers(BLOCKED_FOR_FORK.get());
}

/// In the child. Returns the parent's image, if it had one.
pub fn after_fork() -> Option<&'static Image> {
    let parent = recorder::inherited_image()?;
    recorder::publish(None);
    state::inherit();
    os::descriptors::after_fork();
    signals::after_fork();
    sources::after_fork();
    recorder::threads::forget_all();
    counts::forget_shared();
    parent.live.disown();
    modules::after_fork();
    helper::forget();
    relay::forget();
    steering::forget_writers();
    Some(parent)
}

/// Its child gets no image: the loader's locks may be held for good there, and the stack may be a crash handler's.
#[cfg_attr(kymo_preload, unsafe(no_mangle))]
#[allow(non_snake_case)]
extern "C" fn _Fork() -> libc::pid_t {
    let held = signals::hold_handlers();
    let child = call_next!(_Fork());
    if child == 0 {
        os::preserving_errno(after_fork);
    }
    signals::release_handlers(held);
    child
}
