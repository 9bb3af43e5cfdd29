//! OpenMP: parallel regions, and what each thread does in them. None of this is safe in a signal handler.
//!
//! `gomp` wraps GCC's runtime, and `ompt` listens to LLVM's. Both report to the thread's `tracker`, which follows its
//! teams and activities and has `log` write them. Barriers and locks go through `waits`, which spares most of the hot ones
//! a reading of the clock. `stacks` gives each parallel region its id. Nothing runs or is allocated until the program
//! uses OpenMP.
//!
//! A *team* is one execution of a parallel region. Its *primary* thread starts it, and the others are its *workers*.

mod activity;
mod gomp;
mod log;
mod ompt;
mod stacks;
mod tracker;
mod wait_state;
mod waits;

use super::{AnyThreadState, Source};
use crate::recorder::Image;

pub struct OpenMp;

impl Source for OpenMp {
    fn profiler_symbols(&self) -> &'static [&'static str] {
        &["ompt_start_tool"]
    }

    fn thread_state(&self) -> Option<&'static dyn AnyThreadState> {
        Some(&tracker::OPENMP_TRACKER)
    }

    fn after_fork(&self) {
        wait_state::forget();
    }

    unsafe fn end_thread(&self, _: &'static Image) {
        wait_state::forget();
    }
}
