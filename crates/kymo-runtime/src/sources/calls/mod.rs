//! Calls that the program reports itself: instrumented functions, its own regions, Flang's hooks and basic blocks.
//!
//! They share one stack of open calls a thread. It is kept up even for calls that are not recorded, so that every exit
//! finds its entry whatever was paused, throttled or excluded in between.

mod blocks;
mod budget;
mod exclusions;
mod fort;
mod functions;
mod jumps;
mod log;
mod open_calls;
mod regions;
mod shared_storage;
mod thread;

use super::Source;
use crate::recorder::Image;
use crate::recorder::threads::ThreadInfo;

pub struct Calls;

impl Source for Calls {
    fn profiler_symbols(&self) -> &'static [&'static str] {
        &["__cyg_profile_", "__fort_prof_"]
    }
    fn start_image(&self, _: &'static Image) {
        jumps::look_up_next();
        shared_storage::look_up_next();
    }

    fn after_fork(&self) {
        thread::after_fork();
    }

    fn start_thread(&self, image: &'static Image, info: ThreadInfo) {
        thread::restart(image, info);
    }

    unsafe fn end_thread(&self, image: &'static Image) {
        // SAFETY: the caller's promise.
        unsafe { thread::end(image) };
    }
}
