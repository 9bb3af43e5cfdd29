//! What is recorded. A source is one folder that implements [`Source`], and it enrols here: its `mod`, and a line in
//! [`ALL`].
//!
//! Its hooks are `extern "C"` functions marked `#[cfg_attr(not(test), unsafe(no_mangle))]`. Each starts with
//! `recorder::image()`, which is `None` where the process is not being recorded. Spans that have a name and nest go to
//! `regions`, and `recorder` lists the ways to store anything else.

mod armnn;
mod calls;
mod control;
mod counters;
mod device;
mod heap;
mod io;
mod mpi;
mod openmp;
mod pacing;
mod sampler;
mod sleepers;

use crate::recorder::Image;
use crate::recorder::thread_state::AnyThreadState;
use crate::recorder::threads::ThreadInfo;

pub const ALL: &[&dyn Source] = &[
    &control::Control,
    &counters::Counters,
    &sampler::Sampler,
    &sleepers::Sleepers,
    &mpi::Mpi,
    &openmp::OpenMp,
    &device::Devices,
    &calls::Calls,
    &heap::Heap,
    // Last, since the others charge a thread's budget until they have ended.
    &pacing::Pacing,
];

/// What a source tells the rest of the runtime about itself, and the moments at which it can act. All are optional.
pub trait Source: Sync {
    /// How the names begin that it exports for programs to find a profiler by. These stay visible. Every other export
    /// is taken for a wrapper, and hidden while the function that it wraps is absent.
    fn profiler_symbols(&self) -> &'static [&'static str] {
        &[]
    }

    /// Its state for each thread, which is then ended with the thread and dropped in a forked child.
    fn thread_state(&self) -> Option<&'static dyn AnyThreadState> {
        None
    }

    /// Before any thread starts. In a forked child, the source's statics are still the parent's.
    fn start_image(&self, _image: &'static Image) {}

    /// In a forked child, before all else: forget the parent's threads and files.
    fn after_fork(&self) {}

    fn start_thread(&self, _image: &'static Image, _thread: ThreadInfo) {}

    /// For state that [`Self::thread_state`] does not cover.
    ///
    /// # Safety
    /// The calling thread must be ending, with all signals blocked, so that no hook that is under way ever goes on.
    unsafe fn end_thread(&self, _image: &'static Image) {}

    /// Before an exit or an exec, on the thread that asked for it. If the exec fails, the image goes on.
    fn end_image(&self, _image: &'static Image) {}

    /// Before the constructors of the library that has code at this address.
    fn start_library(&self, _code: u64) {}

    /// For a library that is bound to a function `name` that no wrapper leads to, as after `dlmopen`: what it should call
    /// instead. `real` gives that function's address. See [`crate::os::forwarding`].
    fn replacement(&self, _name: &core::ffi::CStr, _real: &dyn Fn() -> Option<u64>) -> Option<u64> {
        None
    }

    /// Before a call that runs another program, in this process or in a child.
    fn before_running_program(&self) {}

    fn after_running_program(&self) {}

    /// On the helper thread, each time it wakes. That thread has no thread-local storage of its own. Returns the most
    /// nanoseconds that may pass before the next call.
    fn poll(&self, _image: &'static Image) -> Option<u64> {
        None
    }

    /// On the helper thread, when a live view has asked: write what shows the process as it is now. The open chunks are
    /// copied to the stream afterwards, and then the request is acknowledged.
    fn write_snapshot(&self, _image: &'static Image) {}
}

pub fn after_fork() {
    for source in ALL {
        if let Some(state) = source.thread_state() {
            state.after_fork();
        }
        source.after_fork();
    }
}

/// # Safety
/// As for [`Source::end_thread`].
pub unsafe fn end_thread(image: &'static Image) {
    for source in ALL {
        // SAFETY: the caller's promise.
        unsafe {
            source.end_thread(image);
            if let Some(state) = source.thread_state() {
                state.end_thread(image);
            }
        }
    }
}

/// Wraps an exec or a spawn.
pub fn while_running_program<T>(call: impl FnOnce() -> T) -> T {
    ALL.iter().for_each(|source| source.before_running_program());
    let result = call();
    ALL.iter().for_each(|source| source.after_running_program());
    result
}

pub fn replacement(name: &core::ffi::CStr, real: &dyn Fn() -> Option<u64>) -> Option<u64> {
    ALL.iter().find_map(|source| source.replacement(name, real))
}

pub fn is_profiler_symbol(name: &[u8]) -> bool {
    ALL.iter().flat_map(|source| source.profiler_symbols()).any(|start| name.starts_with(start.as_bytes()))
}
