//! The code that every wrapper jumps to. It finds the real function, decides whether this is a call of the program's
//! own, and if so runs its action.

use rustix::io::Errno;

use super::actions::{self, Invocation, polling};
use super::callbacks::{self, OpenCall};
use super::function::{Arguments, MpiFunction, Wrapper};
use super::sites::Caller;
use super::thread::{self, CallState, MpiThread};
use super::{handles, library};
use crate::arch::CallFrame;
use crate::os::file;
use crate::os::text::CStrBuffer;
use crate::recorder::live_file::Loss;
use crate::recorder::{self, counts, state};

/// An error in every library, and `MPI_ERR_OTHER` in Open MPI.
const ABSENT: i32 = 16;

/// `MPI_X` goes on to the next `MPI_X` and `PMPI_X` to the next `PMPI_X`, so that another tool, in the program or
/// behind kymo, sees what it would have seen. Only the outermost of these calls is recorded.
///
/// # Safety
/// `frame` must be that of a live call of the wrapper's function.
#[inline(never)]
pub unsafe extern "C" fn intercept(wrapper: &'static Wrapper, frame: *const CallFrame) -> i32 {
    // SAFETY: the caller's promise.
    let caller = unsafe { &(*frame).return_address };
    let Some(real) = wrapper.real.address(|| wrapper.function.symbol(wrapper.is_profiling), *caller) else {
        return report_missing(wrapper);
    };
    let call = Intercepted { wrapper, function: &wrapper.function, frame, caller, real };
    match thread::current() {
        Some(thread) if thread.is_inside_a_call(caller) => call.run_inside_call(thread),
        // SAFETY: the arm above has ruled out an outer call.
        Some(thread) => unsafe { call.run(thread, actions::perform_any) },
        None => call.run_first_on_thread(),
    }
}

/// The same for a function that programs call in tight loops. Each gets its own copy of this, in which its action and its
/// arguments' positions are constants.
///
/// # Safety
/// As for [`intercept`], and `function` must be the wrapper's.
#[inline(always)]
pub unsafe fn intercept_hot(wrapper: &'static Wrapper, frame: *const CallFrame, function: &'static MpiFunction) -> i32 {
    // SAFETY: the caller's promise, and the thread is in no call where it runs one.
    unsafe {
        if let Some(real) = wrapper.real.if_global()
            && let Some(thread) = thread::current()
            && thread.is_outside_calls()
        {
            let call = Intercepted { wrapper, function, frame, caller: &(*frame).return_address, real };
            if !function.is_poll() {
                return call.run(thread, actions::perform);
            } else if let Some(code) = call.run_untimed_poll(thread) {
                return code;
            }
        }
        intercept(wrapper, frame)
    }
}

/// A call in progress. `real` is the next function that has the wrapper's name.
#[derive(Clone, Copy)]
struct Intercepted<'a> {
    wrapper: &'static Wrapper,
    function: &'static MpiFunction,
    frame: *const CallFrame,
    /// The return address, where it lies.
    caller: &'a u64,
    real: usize,
}

impl Intercepted<'_> {
    #[inline(always)]
    fn arguments(self) -> Arguments {
        // SAFETY: the promise to `intercept`.
        unsafe { Arguments::new(self.function, self.frame, self.real) }
    }

    /// # Safety
    /// The thread must not be inside a call.
    #[inline(always)]
    unsafe fn run(self, thread: &'static MpiThread, perform: fn(&mut Invocation) -> i32) -> i32 {
        let (caller, state) = (*self.caller, state::current());
        if state.is_stopped() {
            return self.arguments().call_real();
        }
        // SAFETY: the caller's promise.
        unsafe {
            thread.inside_call(
                self.wrapper,
                self.caller,
                #[inline(always)]
                |CallState { sites, scratch }, log| {
                    let Caller::Program(site) = sites.site(log, state, self.function, self.caller) else {
                        let Self { wrapper, frame, real, .. } = self;
                        return run_for_library(wrapper, frame, real, thread);
                    };
                    log.prepare(site, state, self.function.is_poll());
                    let code = perform(&mut Invocation { arguments: self.arguments(), log, scratch, caller });
                    log.finish();
                    code
                },
            )
        }
    }

    /// `None`, with no call made, unless the poll may skip the clock.
    ///
    /// # Safety
    /// The thread must not be inside a call.
    #[inline(always)]
    unsafe fn run_untimed_poll(self, thread: &'static MpiThread) -> Option<i32> {
        // SAFETY: the caller's promise.
        unsafe {
            thread.inside_call(
                self.wrapper,
                self.caller,
                #[inline(always)]
                |CallState { sites, scratch }, log| {
                    let (site, mpi) = (sites.known_site(self.function, self.caller)?, library::current()?);
                    let before = polling::prepare(self.arguments(), scratch, mpi)?;
                    let counter = log.skip_poll(site)?;
                    let code = self.arguments().call_real();
                    if self.arguments().found_nothing(code) {
                        counts::add(counter, 1);
                    } else {
                        let arguments = Arguments::new(&self.wrapper.function, self.frame, 0);
                        let call = &mut Invocation { arguments, log, scratch, caller: *self.caller };
                        call.log.resume_poll(site);
                        polling::end(call, mpi, before, code);
                        call.log.finish();
                    }
                    Some(code)
                },
            )
        }
    }

    /// For a call inside another, or one that returns into MPI.
    #[inline(never)]
    fn run_inside_call(self, thread: &'static MpiThread) -> i32 {
        let (arguments, caller) = (self.arguments(), *self.caller);
        if let Some((mpi, image)) = library::current().zip(recorder::image())
            && let Some((thread, outer)) = thread.innermost(self.caller)
            && callbacks::must_be_tracked(image, mpi, outer, OpenCall { wrapper: self.wrapper, return_address: caller })
            && !handles::is_locked_by_this_thread()
            && let Some(nested) = thread.nested(image)
        {
            let work = |CallState { scratch, .. }: &mut CallState, log: &mut _| {
                actions::perform_unrecorded(&mut Invocation { arguments, log, scratch, caller }, mpi)
            };
            // SAFETY: `innermost` gave the last state that is inside a call, and this is the one after it.
            return unsafe { nested.inside_call(self.wrapper, self.caller, work) };
        }
        actions::call_real_from_inside(&arguments)
    }

    #[cold]
    fn run_first_on_thread(self) -> i32 {
        let Some((image, (thread, has_ended))) =
            recorder::image().and_then(|image| Some((image, thread::start(image)?)))
        else {
            return self.arguments().call_real();
        };
        // SAFETY: the state is new.
        let result = unsafe { self.run(thread, actions::perform_any) };
        if has_ended {
            image.live.count_loss(Loss::Events, 1, Errno::SRCH.into());
            // SAFETY: this call started the state, and has finished with it.
            unsafe { thread::end() };
        }
        result
    }
}

/// It takes the call in parts, so that a hot function need not build it in memory.
///
/// # Safety
/// As for [`intercept`].
#[cold]
#[inline(never)]
unsafe fn run_for_library(
    wrapper: &'static Wrapper,
    frame: *const CallFrame,
    real: usize,
    thread: &'static MpiThread,
) -> i32 {
    // SAFETY: the caller's promise.
    let caller = unsafe { &(*frame).return_address };
    Intercepted { wrapper, function: &wrapper.function, frame, caller, real }.run_inside_call(thread)
}

/// For a function that only kymo defines, which the program found by a weak symbol or `dlsym`.
#[cold]
fn report_missing(wrapper: &'static Wrapper) -> i32 {
    let mut line = CStrBuffer::<192>::new();
    line.push(b"kymo: the program called ").push(wrapper.function.symbol(wrapper.is_profiling).to_bytes());
    line.push(b", which no loaded library defines; it returns an error\n");
    let _ = rustix::io::write(file::standard_error(), line.as_c_str().to_bytes());
    ABSENT
}
