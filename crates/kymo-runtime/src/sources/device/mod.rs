//! Accelerators. None of this is safe in a signal handler, and none of it runs until the program uses a device.
//!
//! | Module | Reports |
//! |---|---|
//! | `openacc` | Constructs and launches, and whatever else the runtime raises events for. |
//! | `libgomp` | The transfers, allocations and waits that GCC's runtime leaves out. |
//! | `cupti` | Under `--cuda`: when kernels and copies ran on the device, and the calls of programs that have no OpenACC. |
//!
//! One operation may be reported by several of them. All three report to the thread's `tracker`, which knows what
//! encloses what, so that nothing is counted twice.

mod allocations;
mod cupti;
mod libgomp;
mod log;
mod openacc;
mod registration;
mod runtime_text;
mod sites;
mod tracker;

use super::{AnyThreadState, Source};
use crate::recorder::Image;

pub struct Devices;

impl Source for Devices {
    fn start_image(&self, image: &'static Image) {
        if image.fork_depth == 0 {
            registration::register_when_ready();
            cupti::look_for_driver_at_exit();
        }
    }

    fn start_library(&self, code: u64) {
        cupti::sharing::library_loaded(code);
    }

    fn after_fork(&self) {
        // SAFETY: this is a forked child.
        unsafe { allocations::forget() };
        cupti::forget();
    }

    fn thread_state(&self) -> Option<&'static dyn AnyThreadState> {
        Some(&tracker::DEVICE_TRACKER)
    }
}
