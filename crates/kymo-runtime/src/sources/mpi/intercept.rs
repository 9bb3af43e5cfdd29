//! Where every wrapper leads.

use rustix::io::Errno;

use super::actions::{self, Action, Invocation, blocking};
use super::function::{Arguments, Entry};
use super::table::{PLAIN_RECEIVE, PLAIN_SEND};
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
#[inline(never)]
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

/// The same for a plain blocking send or receive, whose arguments' places are known when compiling.
///
/// # Safety
/// As for [`intercept`], and the function must have that form.
pub unsafe extern "C" fn intercept_blocking<const IS_SEND: bool>(
    entry: &'static Entry,
    frame: *const CallFrame,
) -> i32 {
    // SAFETY: the caller's promise.
    let caller = unsafe { &(*frame).return_address };
    if let Some(real) = entry.real.address(|| entry.function.symbol(entry.is_profiling), *caller)
        && let Some((thread, mpi)) = thread::current().zip(library::current())
        && let state = state::current()
        && !(state.is_stopped() || thread.is_inside_a_call(caller))
        // SAFETY: the caller's promise, and `real` has this function's name.
        && let arguments = &mut unsafe { Arguments::new(if IS_SEND { &PLAIN_SEND } else { &PLAIN_RECEIVE }, frame, real) }
        && blocking::peer_and_tag(arguments).is_some()
        && let Some(code) = thread.inside_call(
            caller,
            #[inline(always)]
            |own, log| {
                let sites::Caller::Program { site } = own.sites.site(log.image, state, entry.function, *caller, Some(mpi)) else {
                    return None;
                };
                let call = Invocation { arguments, log, scratch: &mut own.scratch, caller: *caller };
                let is_synchronous = matches!(entry.function.action, Action::Exchange { is_synchronous: true, .. });
                match IS_SEND {
                    true => blocking::send(call, mpi, site, state.is_recording(), is_synchronous),
                    false => blocking::receive(call, mpi, site, state.is_recording()),
                }
            },
        )
    {
        return code;
    }
    // SAFETY: the caller's promise.
    unsafe { intercept(entry, frame) }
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
                    let scratch = &mut own.scratch;
                    actions::perform(&mut Invocation { arguments, log, scratch, caller: *caller }, library)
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
