//! Counters. A *capture* reads all the selected ones: each period on the helper thread, and once more at the image's
//! end.

mod api;
mod built_in;
mod capture;
mod perf;
mod process;
mod user;

use super::Source;
use crate::recorder::threads::ThreadInfo;
use crate::recorder::{Image, totals};

pub struct Counters;

impl Source for Counters {
    fn start_image(&self, image: &'static Image) {
        user::define_inherited(image);
        capture::start(image);
    }

    fn after_fork(&self) {
        user::after_fork();
        totals::forget_all();
        perf::after_fork();
        process::after_fork();
    }

    fn start_thread(&self, _: &'static Image, thread: ThreadInfo) {
        if thread.number == 0 {
            capture::wait_for_perf();
        }
    }

    unsafe fn end_thread(&self, _: &'static Image) {
        totals::end_thread();
    }

    fn poll(&self, image: &'static Image) -> Option<u64> {
        capture::take_if_due(image)
    }

    fn end_image(&self, image: &'static Image) {
        capture::take_final(image);
    }
}
