//! Where every wrapper leads.

use rustix::io::Errno;

use super::actions::{self, Invocation};
use super::function::{Arguments, Entry};
use super::thread::{self, Thread};
use super::{library, sites};
use crate::arch::CallFrame;
use crate::os::file;
use crate::os::text::Text;
use crate::recorder::slots::Loss;
use crate::recorder::{self, state};

/// An error in every library, and `MPI_ERR_OTHER` in Open MPI.
const ABSENT: i32 = 16;

/// `MPI_X` goes on to the next `MPI_X` and `PMPI_X` to the next `PMPI_X`, so that another tool, in the program or
/// behind kymo, sees what it would have seen. Only the outermost of these calls is recorded.
///
/// # Safety
/// `frame` must be that of a live call of the entry's function.
pub unsafe extern "C" fn intercept(entry: &'static Entry, frame: *const CallFrame) -> i32 {
    // SAFETY: the caller's promise.
    let caller = unsafe { &(*frame).return_address };
    let Some(real) = entry.real.address(|| entry.function.symbol(entry.is_profiling), *caller) else {
        return refuse(entry);
    };
    // SAFETY: the caller's promise, and `real` has this function's name.
    let mut arguments = unsafe { Arguments::new(entry.function, frame, real) };
    match thread::current() {
        Some(thread) if thread.is_inside_a_call(caller) => actions::pass_on_inner(&arguments),
        Some(thread) => run(thread, &mut arguments, caller),
        None => run_first(&mut arguments, caller),
    }
}

#[inline(always)]
fn run(thread: &'static Thread, arguments: &mut Arguments, caller: &u64) -> i32 {
    let state = state::current();
    if state.is_stopped() {
        return arguments.pass_on();
    }
    thread.inside_call(
        caller,
        #[inline(always)]
        |own, log| {
            let library = library::current();
            match own.sites.site(log.image, state, arguments.function, *caller, library) {
                sites::Caller::Library => actions::pass_on_inner(arguments),
                sites::Caller::Program { site } => {
                    log.prepare(site, state.is_recording());
                    actions::perform(Invocation { arguments, log, scratch: &mut own.scratch, caller: *caller }, library)
                }
            }
        },
    )
}

#[cold]
fn run_first(arguments: &mut Arguments, caller: &u64) -> i32 {
    let Some((image, (thread, has_ended))) = recorder::image().and_then(|image| Some((image, thread::start(image)?)))
    else {
        return arguments.pass_on();
    };
    let result = run(thread, arguments, caller);
    if has_ended {
        image.live.count_loss(Loss::Events, 1, Errno::SRCH.into());
        thread::end();
    }
    result
}

/// The program looked for the function, by a weak symbol or `dlsym`, and found only kymo's.
#[cold]
fn refuse(entry: &Entry) -> i32 {
    let mut line = Text::<192>::new();
    line.push(b"kymo: the program called ").push(entry.function.symbol(entry.is_profiling).to_bytes());
    line.push(b", which no loaded library defines; it returns an error\n");
    let _ = rustix::io::write(file::standard_error(), line.as_c_str().to_bytes());
    ABSENT
}
