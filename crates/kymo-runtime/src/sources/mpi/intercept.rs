//! Where every wrapper leads.

use kymo_format::mpi::{self, Class, Operation};
use rustix::io::Errno;

use super::actions::{self, Invocation, blocking};
use super::callbacks::{self, OpenCall};
use super::function::Role::{self, Comm, Count, Dest, RecvTag, Source, Status, Tag, Type, X};
use super::function::{Arguments, Entry, Function};
use super::kinds::{Action, Start};
use super::sites::Caller;
use super::thread::{self, Own, Thread};
use super::{book, library};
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
const PLAIN_SEND: Function = blocking_form(Operation::Send, SEND_ROLES, false);
const LARGE_SEND: Function = blocking_form(Operation::Send, SEND_ROLES, true);
/// A receive's count is not read, so this serves its large form too.
const PLAIN_RECEIVE: Function = blocking_form(Operation::Receive, RECEIVE_ROLES, false);

const fn blocking_form(operation: Operation, roles: &[Role], is_large: bool) -> Function {
    Function::new("\0", Class { form: mpi::Form::Blocking, operation }, EXCHANGE, roles, is_large)
}

/// `MPI_X` goes on to the next `MPI_X` and `PMPI_X` to the next `PMPI_X`, so that another tool, in the program or
/// behind kymo, sees what it would have seen. Only the outermost of these calls is recorded.
///
/// # Safety
/// `frame` must be that of a live call of the entry's function.
#[inline(never)]
pub unsafe extern "C" fn intercept(entry: &'static Entry, frame: *const CallFrame) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { dispatch(entry, frame, Form::Any) }
}

/// The same for a blocking send, whose arguments' places are known when compiling.
///
/// # Safety
/// As for [`intercept`], and the function must have that form.
pub unsafe extern "C" fn intercept_send<const IS_LARGE: bool>(entry: &'static Entry, frame: *const CallFrame) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { dispatch(entry, frame, if IS_LARGE { Form::LargeSend } else { Form::PlainSend }) }
}

/// The same for a blocking receive.
///
/// # Safety
/// As for [`intercept`], and the function must have that form.
pub unsafe extern "C" fn intercept_receive(entry: &'static Entry, frame: *const CallFrame) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { dispatch(entry, frame, Form::PlainReceive) }
}

/// What is known of a function when compiling.
#[derive(Clone, Copy)]
enum Form {
    Any,
    PlainSend,
    LargeSend,
    PlainReceive,
}

/// A live call of the entry's function, which `real` has the name of.
#[derive(Clone, Copy)]
struct Intercepted<'a> {
    entry: &'static Entry,
    frame: *const CallFrame,
    /// The return address, where it lies.
    caller: &'a u64,
    real: usize,
}

/// # Safety
/// As for [`intercept`], and the function must have this form.
#[inline(always)]
unsafe fn dispatch(entry: &'static Entry, frame: *const CallFrame, form: Form) -> i32 {
    // SAFETY: the caller's promise.
    let caller = unsafe { &(*frame).return_address };
    let Some(real) = entry.real.address(|| entry.function.symbol(entry.is_profiling), *caller) else {
        return refuse(entry);
    };
    let call = Intercepted { entry, frame, caller, real };
    match thread::current() {
        Some(thread) if thread.is_inside_a_call(caller) => call.run_inner(thread),
        Some(thread) => call.run(thread, form),
        None => call.run_first(),
    }
}

impl Intercepted<'_> {
    #[inline(always)]
    fn arguments(self, form: Form) -> Arguments {
        let function = match form {
            Form::Any => self.entry.function,
            Form::PlainSend => &PLAIN_SEND,
            Form::LargeSend => &LARGE_SEND,
            Form::PlainReceive => &PLAIN_RECEIVE,
        };
        // SAFETY: the promise to `dispatch`.
        unsafe { Arguments::new(function, self.frame, self.real) }
    }

    #[inline(always)]
    fn run(self, thread: &'static Thread, form: Form) -> i32 {
        let (function, caller, state) = (self.entry.function, *self.caller, state::current());
        if state.is_stopped() {
            return self.arguments(form).pass_on();
        }
        thread.inside_call(
            self.entry,
            self.caller,
            #[inline(always)]
            |Own { sites, scratch }, log| {
                let library = library::current();
                let Caller::Program { site } = sites.site(log.image, state, function, caller, library) else {
                    return self.run_inner(thread);
                };
                let plain = Invocation { arguments: &mut self.arguments(form), log, scratch, caller };
                let is_synchronous = matches!(function.action, Action::Exchange { is_synchronous: true, .. });
                let done = match (form, library) {
                    (Form::PlainSend | Form::LargeSend, Some(mpi)) => {
                        blocking::send(plain, mpi, site, state.is_recording(), is_synchronous)
                    }
                    (Form::PlainReceive, Some(mpi)) => blocking::receive(plain, mpi, site, state.is_recording()),
                    _ => None,
                };
                if let Some(code) = done {
                    return code;
                }
                log.prepare(site, state.is_recording());
                actions::perform(
                    &mut Invocation { arguments: &mut self.arguments(Form::Any), log, scratch, caller },
                    library,
                )
            },
        )
    }

    /// For a call inside another, or one that returns into MPI.
    #[inline(never)]
    fn run_inner(self, thread: &'static Thread) -> i32 {
        let (arguments, caller) = (&mut self.arguments(Form::Any), *self.caller);
        if let Some((mpi, image)) = library::current().zip(recorder::image())
            && let Some((thread, outer)) = thread.innermost(self.caller)
            && callbacks::must_be_followed(image, mpi, outer, OpenCall { entry: self.entry, return_address: caller })
            && !book::is_open_here()
            && let Some(nested) = thread.nested(image)
        {
            return nested.inside_call(self.entry, self.caller, |Own { scratch, .. }, log| {
                actions::perform_unrecorded(&mut Invocation { arguments, log, scratch, caller }, mpi)
            });
        }
        actions::pass_on_inner(arguments)
    }

    #[cold]
    fn run_first(self) -> i32 {
        let Some((image, (thread, has_ended))) =
            recorder::image().and_then(|image| Some((image, thread::start(image)?)))
        else {
            return self.arguments(Form::Any).pass_on();
        };
        let result = self.run(thread, Form::Any);
        if has_ended {
            image.live.count_loss(Loss::Events, 1, Errno::SRCH.into());
            // SAFETY: this call started the state, and has finished with it.
            unsafe { thread::end() };
        }
        result
    }
}

/// The program looked for the function, by a weak symbol or `dlsym`, and found only kymo's.
#[cold]
fn refuse(entry: &Entry) -> i32 {
    let mut line = CStrBuffer::<192>::new();
    line.push(b"kymo: the program called ").push(entry.function.symbol(entry.is_profiling).to_bytes());
    line.push(b", which no loaded library defines; it returns an error\n");
    let _ = rustix::io::write(file::standard_error(), line.as_c_str().to_bytes());
    ABSENT
}
