//! The code that every wrapper jumps to. It finds the real function, decides whether this is a call of the program's
//! own, and if so runs its action.

use kymo_format::mpi::{self, Class, Operation};
use rustix::io::Errno;

use super::actions::{self, Invocation, blocking};
use super::callbacks::{self, OpenCall};
use super::function::Role::{self, Comm, Count, Dest, RecvTag, Source, Status, Tag, Type, X};
use super::function::{Arguments, MpiFunction, Wrapper};
use super::kinds::{Action, Start};
use super::sites::Caller;
use super::thread::{self, CallState, MpiThread};
use super::{handles, library};
use crate::arch::CallFrame;
use crate::os::file;
use crate::os::text::CStrBuffer;
use crate::recorder::live_file::Loss;
use crate::recorder::{self, state};

/// An error in every library, and `MPI_ERR_OTHER` in Open MPI.
const ABSENT: i32 = 16;

/// The arguments of the functions that come in by [`intercept_send`] and [`intercept_receive`].
pub const SEND_ROLES: &[Role] = &[X, Count, Type, Dest, Tag, Comm];
pub const RECEIVE_ROLES: &[Role] = &[X, X, X, Source, RecvTag, Comm, Status];
const EXCHANGE: Action = Action::Exchange { is_synchronous: false, start: Start::Now };
const PLAIN_SEND: MpiFunction = blocking_form(Operation::Send, SEND_ROLES, false);
const LARGE_SEND: MpiFunction = blocking_form(Operation::Send, SEND_ROLES, true);
/// A receive's count is not read, so this serves its large form too.
const PLAIN_RECEIVE: MpiFunction = blocking_form(Operation::Receive, RECEIVE_ROLES, false);

const fn blocking_form(operation: Operation, roles: &[Role], is_large: bool) -> MpiFunction {
    MpiFunction::new("\0", Class { form: mpi::Form::Blocking, operation }, EXCHANGE, roles, is_large)
}

/// `MPI_X` goes on to the next `MPI_X` and `PMPI_X` to the next `PMPI_X`, so that another tool, in the program or
/// behind kymo, sees what it would have seen. Only the outermost of these calls is recorded.
///
/// # Safety
/// `frame` must be that of a live call of the wrapper's function.
#[inline(never)]
pub unsafe extern "C" fn intercept(wrapper: &'static Wrapper, frame: *const CallFrame) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { dispatch(wrapper, frame, Specialization::Any) }
}

/// The same for a blocking send, whose arguments' places are known when compiling.
///
/// # Safety
/// As for [`intercept`], and the function must have that form.
pub unsafe extern "C" fn intercept_send<const IS_LARGE: bool>(
    wrapper: &'static Wrapper,
    frame: *const CallFrame,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { dispatch(wrapper, frame, if IS_LARGE { Specialization::LargeSend } else { Specialization::PlainSend }) }
}

/// The same for a blocking receive.
///
/// # Safety
/// As for [`intercept`], and the function must have that form.
pub unsafe extern "C" fn intercept_receive(wrapper: &'static Wrapper, frame: *const CallFrame) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { dispatch(wrapper, frame, Specialization::PlainReceive) }
}

/// Blocking sends and receives get their own copies of the dispatch code, in which their arguments' positions are
/// constants.
#[derive(Clone, Copy)]
enum Specialization {
    Any,
    PlainSend,
    LargeSend,
    PlainReceive,
}

/// A call in progress. `real` is the next function that has the wrapper's name.
#[derive(Clone, Copy)]
struct Intercepted<'a> {
    wrapper: &'static Wrapper,
    frame: *const CallFrame,
    /// The return address, where it lies.
    caller: &'a u64,
    real: usize,
}

/// # Safety
/// As for [`intercept`], and the function must have this form.
#[inline(always)]
unsafe fn dispatch(wrapper: &'static Wrapper, frame: *const CallFrame, specialization: Specialization) -> i32 {
    // SAFETY: the caller's promise.
    let caller = unsafe { &(*frame).return_address };
    let Some(real) = wrapper.real.address(|| wrapper.function.symbol(wrapper.is_profiling), *caller) else {
        return report_missing(wrapper);
    };
    let call = Intercepted { wrapper, frame, caller, real };
    match thread::current() {
        Some(thread) if thread.is_inside_a_call(caller) => call.run_inside_call(thread),
        // SAFETY: the arm above has ruled out an outer call.
        Some(thread) => unsafe { call.run(thread, specialization) },
        None => call.run_first_on_thread(),
    }
}

impl Intercepted<'_> {
    #[inline(always)]
    fn arguments(self, specialization: Specialization) -> Arguments {
        let function = match specialization {
            Specialization::Any => &self.wrapper.function,
            Specialization::PlainSend => &PLAIN_SEND,
            Specialization::LargeSend => &LARGE_SEND,
            Specialization::PlainReceive => &PLAIN_RECEIVE,
        };
        // SAFETY: the promise to `dispatch`.
        unsafe { Arguments::new(function, self.frame, self.real) }
    }

    /// # Safety
    /// The thread must not be inside a call.
    #[inline(always)]
    unsafe fn run(self, thread: &'static MpiThread, specialization: Specialization) -> i32 {
        let (function, caller, state) = (&self.wrapper.function, *self.caller, state::current());
        if state.is_stopped() {
            return self.arguments(specialization).call_real();
        }
        // SAFETY: the caller's promise.
        unsafe {
            thread.inside_call(
                self.wrapper,
                self.caller,
                #[inline(always)]
                |CallState { sites, scratch }, log| {
                    let library = library::current();
                    let Caller::Program { site } = sites.site(log.image, state, function, caller, library) else {
                        return self.run_inside_call(thread);
                    };
                    let plain = Invocation { arguments: &mut self.arguments(specialization), log, scratch, caller };
                    let is_synchronous = matches!(function.action, Action::Exchange { is_synchronous: true, .. });
                    let done = match (specialization, library) {
                        (Specialization::PlainSend | Specialization::LargeSend, Some(mpi)) => {
                            blocking::send(plain, mpi, site, state.is_recording(), is_synchronous)
                        }
                        (Specialization::PlainReceive, Some(mpi)) => {
                            blocking::receive(plain, mpi, site, state.is_recording())
                        }
                        _ => None,
                    };
                    if let Some(code) = done {
                        return code;
                    }
                    log.prepare(site, state.is_recording());
                    actions::perform(
                        &mut Invocation { arguments: &mut self.arguments(Specialization::Any), log, scratch, caller },
                        library,
                    )
                },
            )
        }
    }

    /// For a call inside another, or one that returns into MPI.
    #[inline(never)]
    fn run_inside_call(self, thread: &'static MpiThread) -> i32 {
        let (arguments, caller) = (&mut self.arguments(Specialization::Any), *self.caller);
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
        actions::call_real_from_inside(arguments)
    }

    #[cold]
    fn run_first_on_thread(self) -> i32 {
        let Some((image, (thread, has_ended))) =
            recorder::image().and_then(|image| Some((image, thread::start(image)?)))
        else {
            return self.arguments(Specialization::Any).call_real();
        };
        // SAFETY: the state is new.
        let result = unsafe { self.run(thread, Specialization::Any) };
        if has_ended {
            image.live.count_loss(Loss::Events, 1, Errno::SRCH.into());
            // SAFETY: this call started the state, and has finished with it.
            unsafe { thread::end() };
        }
        result
    }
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
