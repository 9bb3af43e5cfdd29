//! Shares signals with the program, which goes on seeing and getting the actions, masks and stacks that it set.
//!
//! kymo needs two signals to be handled and unblocked at all times: the sampling signal, and SIGBUS, which a store into
//! the live file raises once that file is cut or lost.
//!
//! | Module | Job |
//! |---|---|
//! | `actions` | Keeps kymo's handler installed, and remembers the program's. |
//! | `delivery` | Runs the program's handler as the kernel would have: on that stack, with that mask. |
//! | `mask` | Keeps the two signals unblocked, and defers the program's own while its mask has them blocked. |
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
pub use actions::{Handler, block_handled_signals, claim, reinstall_handlers, unblock_handled_signals};
pub use alternate_stack::{is_on_programs_stack, on_own_stack};

const USUAL_SAMPLING_SIGNAL: c_int = libc::SIGURG;
const FALLBACK_SAMPLING_SIGNAL: c_int = libc::SIGSTKFLT;
/// The signals that kymo may have to keep unblocked.
const RESERVABLE: u64 = bit(USUAL_SAMPLING_SIGNAL) | bit(FALLBACK_SAMPLING_SIGNAL) | bit(libc::SIGBUS);

static SAMPLING_SIGNAL: AtomicI32 = AtomicI32::new(USUAL_SAMPLING_SIGNAL);
static SAMPLER: AtomicRef<SamplerHooks> = AtomicRef::new();

/// The source that raises the sampling signal. Its functions act on the calling thread.
pub struct SamplerHooks {
    pub on_signal: Handler,
    pub disarm: fn(),
    pub arm: fn(),
}

/// Not safe in a signal handler.
pub fn start_sampling(sampler: &'static SamplerHooks) {
    SAMPLER.set(Some(sampler));
    mask::look_up_next();
    claim(USUAL_SAMPLING_SIGNAL, sampler.on_signal);
}

/// The calling thread's sampling signal. After the process has changed to the other one, each thread follows at its
/// next signal or change of mask.
pub fn sampling_signal() -> Option<c_int> {
    thread::current().map(|thread| thread.sampling_signal.get())
}

/// The signals that the calling thread keeps blocked, because one of the program's own is pending.
pub fn held() -> u64 {
    thread::current().map_or(0, |thread| thread.held.get())
}

pub fn has_left_sigurg() -> bool {
    SAMPLING_SIGNAL.load(SeqCst) != USUAL_SAMPLING_SIGNAL
}

fn leave_sigurg_to_program() {
    if let Some(sampler) = SAMPLER.get().filter(|_| !has_left_sigurg() && manages_signals()) {
        claim(FALLBACK_SAMPLING_SIGNAL, sampler.on_signal);
        SAMPLING_SIGNAL.store(FALLBACK_SAMPLING_SIGNAL, SeqCst);
    }
}

/// False before recording starts, and in a child of `vfork`. That shares this memory with its parent, but has its own
/// actions and mask.
fn manages_signals() -> bool {
    SAMPLER.get().is_some() && recorder::image().is_none_or(|image| image.pid == crate::os::pid())
}

/// Before the sources start the thread.
pub fn start_thread() {
    if let Some(thread) = thread::start(SAMPLING_SIGNAL.load(SeqCst)) {
        alternate_stack::install(thread);
        mask::adopt_inherited_mask(thread);
    }
}

/// # Safety
/// The calling thread must be ending, with all signals blocked.
pub unsafe fn end_thread() {
    // SAFETY: no handler can run, and no wrapper is under way.
    unsafe { thread::THREAD_SIGNALS.end(alternate_stack::remove) };
}

/// In a forked child: gives the kernel the program's own mask and stack, from which the new image starts again.
pub fn after_fork() {
    if let Some(thread) = thread::current() {
        mask::apply_programs_mask(thread);
        alternate_stack::remove(thread);
    }
    thread::THREAD_SIGNALS.forget_all();
}

/// Runs a call that makes a thread, which must inherit the program's mask and not kymo's.
pub fn while_making_thread<T>(call: impl FnOnce() -> T) -> T {
    mask::with_programs_mask(call)
}

/// The same for a call that runs a program, which inherits ignored and pending signals too.
pub fn while_running_program<T>(call: impl FnOnce() -> T) -> T {
    // A pending sample would kill the new program.
    let sampler = SAMPLER.get().filter(|_| sampling_signal() == Some(FALLBACK_SAMPLING_SIGNAL) && manages_signals());
    if let Some(sampler) = sampler {
        (sampler.disarm)();
    }
    let result = actions::with_programs_ignored_signals(|| mask::with_programs_mask(call));
    if let Some(sampler) = sampler {
        (sampler.arm)();
    }
    result
}
