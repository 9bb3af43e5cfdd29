//! What pauses, resumes and marks the recording: gprofng's collector API, signals, and the clock.

mod collector;
mod generated_code;
mod schedule;
mod signals;

use super::Source;
use crate::recorder::Image;

pub struct Control;

impl Source for Control {
    fn profiler_symbols(&self) -> &'static [&'static str] {
        &["collector", "__collector_"]
    }
    fn start_image(&self, image: &'static Image) {
        schedule::start(image);
        signals::claim(image);
    }

    fn before_running_program(&self) {
        signals::block();
    }

    fn after_running_program(&self) {
        signals::unblock();
    }

    fn poll(&self, image: &'static Image) -> Option<u64> {
        schedule::run_due_events(image)
    }
}
