//! What is recorded. A source is one folder, and one line in [`ALL`].

mod armnn;
mod calls;
mod control;
mod counters;
mod device;
mod heap;
mod io;
mod mpi;
mod openmp;
mod sampler;
mod sleepers;

use crate::recorder::Image;
use crate::recorder::threads::Identity;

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
];

/// The moments of a process's life that a source can act on.
pub trait Source: Sync {
    /// Before any thread starts. In a forked child the source's state is still the parent's.
    fn start_image(&self, _image: &'static Image) {}

    /// In a forked child, first of all: forget the parent's threads and files.
    fn leave_parent(&self) {}

    fn start_thread(&self, _image: &'static Image, _thread: &Identity) {}

    /// With all signals blocked.
    fn end_thread(&self, _image: &'static Image) {}

    /// Before an exit or an exec, on the thread that asked for it. If the exec fails, the image goes on.
    fn end_image(&self, _image: &'static Image) {}

    /// Before the constructors of the library that has code at this address.
    fn start_library(&self, _code: u64) {}

    /// Before a call that runs another program, in this process or in a child.
    fn before_handover(&self) {}

    fn after_handover(&self) {}

    /// On the helper thread, whenever it wakes. It has no thread-local storage of its own. Returns how many
    /// nanoseconds from now it should wake again at the latest.
    fn do_chores(&self, _image: &'static Image) -> Option<u64> {
        None
    }

    /// On the helper thread, when a live view has asked: write what shows the process as it is now. The open chunks are
    /// copied to the stream afterwards, and then the request is acknowledged.
    fn write_snapshot(&self, _image: &'static Image) {}
}

/// Runs a call that runs another program.
pub fn handing_over<T>(call: impl FnOnce() -> T) -> T {
    ALL.iter().for_each(|source| source.before_handover());
    let result = call();
    ALL.iter().for_each(|source| source.after_handover());
    result
}
