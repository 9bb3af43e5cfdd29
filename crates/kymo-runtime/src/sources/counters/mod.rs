//! Captures the selected counters each period, on the helper thread, and once more at the image's end.

mod api;
mod built_in;
mod capture;
mod perf;
mod process;
mod user;

use super::Source;
use crate::recorder::threads::Identity;
use crate::recorder::{Image, totals};

pub struct Counters;

impl Source for Counters {
    fn start_image(&self, image: &'static Image) {
        user::define_inherited(image);
        capture::start(image);
    }

    fn leave_parent(&self) {
        user::leave_parent();
        totals::forget_all();
        perf::leave_parent();
        process::leave_parent();
    }

    fn start_thread(&self, _: &'static Image, thread: &Identity) {
        if thread.number == 0 {
            capture::wait_for_perf();
        }
    }

    fn end_thread(&self, _: &'static Image) {
        totals::end_thread();
    }

    fn do_chores(&self, image: &'static Image) -> Option<u64> {
        capture::take_if_due(image)
    }

    fn end_image(&self, image: &'static Image) {
        capture::take_last(image);
    }
}
