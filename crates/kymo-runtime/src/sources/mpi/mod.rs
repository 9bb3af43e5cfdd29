//! MPI calls, through the profiling interface, for any library of a known family.
//!
//! | Module | Job |
//! |---|---|
//! | `table`, `function`, `kinds` | The wrapped functions, and what their arguments mean. |
//! | `intercept` | From a wrapper to the real function, once for each of the program's calls. |
//! | `actions` | What is done around each kind of call. |
//! | `callbacks` | Which calls inside another are the program's own. |
//! | `library` | The questions that kymo asks MPI. The families' constants are in `kymo_mpi_abi`. |
//! | `book` | Communicators, requests and ordinals. Shared by all threads, and kept up even while paused. |
//! | `thread`, `sites`, `log` | One thread's events and counts. |
//!
//! A call from a signal handler that interrupted another counts as a callback, and is not recorded.

mod actions;
mod book;
mod callbacks;
mod function;
#[cfg(test)]
mod header_tests;
mod intercept;
mod kinds;
mod library;
mod log;
mod sites;
mod table;
mod thread;

use super::Source;
use crate::recorder::Image;

pub struct Mpi;

impl Source for Mpi {
    /// A forked child is no rank, so whatever it calls is only timed.
    fn after_fork(&self) {
        library::publish(None);
        thread::MPI_THREAD.forget_all();
    }

    unsafe fn end_thread(&self, _: &'static Image) {
        // SAFETY: the caller's promise.
        unsafe { thread::end() };
    }
}
