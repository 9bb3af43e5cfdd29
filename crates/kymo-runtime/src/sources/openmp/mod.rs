//! OpenMP: parallel regions, and what each thread does in them. None of this is safe in a signal handler.
//!
//! `gomp` wraps GCC's runtime and `ompt` listens to LLVM's. Both tell the thread's `tracker`, which keeps the books and
//! has `log` write them. Nothing runs or is allocated until the program uses OpenMP.

mod contention;
mod gomp;
mod log;
mod ompt;
mod stacks;
mod tracker;

use super::{AnyThreadState, Source};

pub struct OpenMp;

impl Source for OpenMp {
    fn profiler_symbols(&self) -> &'static [&'static str] {
        &["ompt_start_tool"]
    }

    fn thread_state(&self) -> Option<&'static dyn AnyThreadState> {
        Some(&tracker::OPENMP_TRACKER)
    }
}
