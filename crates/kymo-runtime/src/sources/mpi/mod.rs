//! MPI calls, through the profiling interface, for any library of a known family.
//!
//! Each end of a message records its *ordinal*: its position among the messages of its *channel*, which is one
//! communicator, sender, receiver and tag. Matching a send with its receive is then a look-up.
//!
//! | Module | Job |
//! |---|---|
//! | `table`, `function`, `kinds` | The wrapped functions, and what their arguments mean. |
//! | `intercept` | From a wrapper to the real function, once for each of the program's calls. |
//! | `actions` | What is done around each kind of call. |
//! | `callbacks` | Which calls inside another are the program's own. |
//! | `library` | kymo's own calls of MPI, all local. The families' constants are in `kymo_mpi_abi`. |
//! | `handles` | Communicators, requests and ordinals. All threads share them, and they are updated even in a pause. |
//! | `thread`, `sites`, `log` | One thread's events and counts. |
//!
//! A call from a signal handler that interrupted another counts as a callback, and is not recorded.

mod actions;
mod callbacks;
mod function;
mod handles;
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
