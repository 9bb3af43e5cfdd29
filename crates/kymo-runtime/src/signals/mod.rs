//! Shares signals with the program, which goes on seeing and getting the actions, masks and stacks that it set.
//!
//! kymo needs two signals to be handled and unblocked at all times: the sampling signal, and SIGBUS, which a store into
//! the live file raises once that file is cut or lost.
//!
//! | Module | Job |
//! |---|---|
//! | `actions` | Keeps kymo's handler installed, and remembers the program's. |
//! | `delivery` | Runs the program's handler as the kernel would have: on that stack, with that mask. |
//! | `mask` | Keeps the two signals unblocked, and holds the program's own back while it believes them blocked. |
//! | `alternate_stack` | Keeps kymo's signal stack installed, so that a sample needs no room on any stack of the program's. |
//!
//! The sampling signal is SIGURG, which is ignored by default and so cannot kill. But a signal is dropped while another
//! of its number is pending, so a sample could swallow one of the program's. When a program shows that it uses SIGURG,
//! sampling therefore moves to SIGSTKFLT, which nothing sends, and leaves SIGURG to the program.

mod actions;
mod alternate_stack;
mod delivery;
mod mask;
mod thread;

use core::ffi::c_int;
use core::sync::atomic::{AtomicI32, Ordering::SeqCst};

use crate::os::atomic_ref::AtomicRef;
use crate::os::signal::bit;
use crate::recorder;
pub use actions::{Handler, claim, hold_handlers, release_handlers, take_back_replaced};
pub use alternate_stack::on_own_stack;

const FIRST_CHOICE: c_int = libc::SIGURG;
const SECOND_CHOICE: c_int = libc::SIGSTKFLT;
/// The signals that kymo may have to keep unblocked.
const RESERVABLE: u64 = bit(FIRST_CHOICE) | bit(SECOND_CHOICE) | bit(libc::SIGBUS);

static SAMPLING_SIGNAL: AtomicI32 = AtomicI32::new(FIRST_CHOICE);
static SAMPLER: AtomicRef<Sampler> = AtomicRef::new();

/// The source that raises the sampling signal. Its functions act on the calling thread.
pub struct Sampler {
    pub on_signal: Handler,
    pub disarm: fn(),
    pub arm: fn(),
}

/// Not safe in a signal handler.
pub fn start_sampling(sampler: &'static Sampler) {
    SAMPLER.set(Some(sampler));
    mask::look_up_next();
    claim(FIRST_CHOICE, sampler.on_signal);
}

/// The calling thread's, which follows the process's at the thread's next signal or change of mask.
pub fn sampling_signal() -> Option<c_int> {
    thread::current().map(|thread| thread.sampling_signal.get())
}

/// The signals that the calling thread keeps blocked, because one of the program's own is pending.
pub fn held() -> u64 {
    thread::current().map_or(0, |thread| thread.held.get())
}

pub fn has_left_sigurg() -> bool {
    SAMPLING_SIGNAL.load(SeqCst) != FIRST_CHOICE
}

fn leave_sigurg_to_program() {
    if let Some(sampler) = SAMPLER.get().filter(|_| !has_left_sigurg() && is_in_charge()) {
        claim(SECOND_CHOICE, sampler.on_signal);
        SAMPLING_SIGNAL.store(SECOND_CHOICE, SeqCst);
    }
}

/// False before recording starts, and in a child of `vfork`, which shares this state with its parent but not the
/// actions and the mask.
fn is_in_charge() -> bool {
    SAMPLER.get().is_some() && recorder::image().is_none_or(|image| image.pid == crate::os::pid())
}

/// Before the sources start the thread.
pub fn start_thread() {
    if let Some(thread) = thread::start(SAMPLING_SIGNAL.load(SeqCst)) {
        alternate_stack::install(thread);
        mask::take_over(thread);
    }
}

/// # Safety
/// The calling thread must be ending, with all signals blocked.
pub unsafe fn end_thread() {
    // SAFETY: no handler can run, and no wrapper is under way.
    unsafe { thread::THREAD_SIGNALS.end(alternate_stack::remove) };
}

/// In a forked child, which starts over from what the program believes.
pub fn after_fork() {
    if let Some(thread) = thread::current() {
        mask::make_real(thread);
        alternate_stack::remove(thread);
    }
    thread::THREAD_SIGNALS.forget_all();
}

/// Runs a call that makes a thread, which inherits the mask that the program believes in.
pub fn while_making_thread<T>(call: impl FnOnce() -> T) -> T {
    mask::with_real(call)
}

/// The same for a call that runs a program, which inherits ignored and pending signals too.
pub fn while_running_program<T>(call: impl FnOnce() -> T) -> T {
    // A pending sample would kill the new program.
    let sampler = SAMPLER.get().filter(|_| sampling_signal() == Some(SECOND_CHOICE) && is_in_charge());
    if let Some(sampler) = sampler {
        (sampler.disarm)();
    }
    let result = actions::with_real_ignoring(|| mask::with_real(call));
    if let Some(sampler) = sampler {
        (sampler.arm)();
    }
    result
}
