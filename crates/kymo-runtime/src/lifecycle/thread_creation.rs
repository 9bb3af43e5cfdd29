//! Wraps the calls that make threads, so that each starts by telling the sources.

use core::cell::Cell;
use core::ffi::{CStr, c_int, c_void};

use libc::{pthread_attr_t, pthread_t};

use super::start_cost::{self, Stopwatch};
use super::{start, threads};
use crate::os::pool::Pool;
use crate::recorder::threads::ThreadInfo;
use crate::{os, recorder, signals};

/// A C11 routine returns an `int`, in the same register.
type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

static START_REQUESTS: Pool<Cell<StartRequest>> = Pool::new();

/// What a new thread needs to know, from the call that made it.
#[derive(Clone, Copy, zerocopy::FromZeros)]
struct StartRequest {
    routine: Option<Routine>,
    argument: *mut c_void,
    number: u32,
    stack_bytes: usize,
}

next_functions! {
    fn pthread_create(*mut pthread_t, *const pthread_attr_t, Option<Routine>, *mut c_void) -> c_int;
    fn thrd_create(*mut pthread_t, Option<Routine>, *mut c_void) -> c_int;
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: Option<Routine>,
    argument: *mut c_void,
) -> c_int {
    let next = |routine, argument| call_next!(pthread_create(thread, attributes, routine, argument) else libc::ENOSYS);
    // SAFETY: the program passes null or valid attributes.
    create(unsafe { attributes.as_ref() }, routine, argument, next)
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn thrd_create(thread: *mut pthread_t, routine: Option<Routine>, argument: *mut c_void) -> c_int {
    const THRD_ERROR: c_int = 2;
    create(
        None,
        routine,
        argument,
        |routine, argument| call_next!(thrd_create(thread, routine, argument) else THRD_ERROR),
    )
}

/// The wrapper of `name` in another copy of the C library, for [`crate::os::forwarding`].
pub fn forwarding_wrapper(name: &CStr) -> Option<*const ()> {
    type Thread = *mut pthread_t;
    unsafe extern "C" fn pthread_create(
        thread: Thread,
        attributes: *const pthread_attr_t,
        routine: Option<Routine>,
        argument: *mut c_void,
        real: unsafe extern "C" fn(Thread, *const pthread_attr_t, Option<Routine>, *mut c_void) -> c_int,
    ) -> c_int {
        // SAFETY: the program's own arguments, or those that stand for them.
        unsafe { create(attributes.as_ref(), routine, argument, |run, request| real(thread, attributes, run, request)) }
    }
    unsafe extern "C" fn thrd_create(
        thread: Thread,
        routine: Option<Routine>,
        argument: *mut c_void,
        _: usize,
        real: unsafe extern "C" fn(Thread, Option<Routine>, *mut c_void) -> c_int,
    ) -> c_int {
        // SAFETY: as above.
        create(None, routine, argument, |run, request| unsafe { real(thread, run, request) })
    }
    match name.to_bytes() {
        b"pthread_create" => Some(pthread_create as *const ()),
        b"thrd_create" => Some(thrd_create as *const ()),
        _ => None,
    }
}

fn create(
    attributes: Option<&pthread_attr_t>,
    routine: Option<Routine>,
    argument: *mut c_void,
    next: impl FnOnce(Option<Routine>, *mut c_void) -> c_int,
) -> c_int {
    start::ensure_started();
    os::descriptors::note_program_thread();
    let Some(request) = recorder::own_image().and_then(|_| START_REQUESTS.take()) else {
        return next(routine, argument);
    };
    request.set(StartRequest {
        routine,
        argument,
        number: recorder::threads::next_number(),
        stack_bytes: stack_bytes(attributes),
    });
    recorder::threads::expect_new_thread();
    let result = signals::while_making_thread(|| next(Some(run), core::ptr::from_ref(request).cast_mut().cast()));
    if result != 0 {
        recorder::threads::stop_expecting_thread();
        // SAFETY: taken above, and no thread got it.
        unsafe { START_REQUESTS.give_back(request) };
    }
    result
}

fn stack_bytes(attributes: Option<&pthread_attr_t>) -> usize {
    let mut bytes = 0;
    // SAFETY: the attributes are initialised. Default ones hold nothing to destroy.
    unsafe {
        let mut defaults = core::mem::zeroed();
        libc::pthread_attr_init(&mut defaults);
        libc::pthread_attr_getstacksize(attributes.unwrap_or(&defaults), &mut bytes);
    }
    bytes
}

/// Holds nothing across the routine, so `pthread_exit` and cancellation can unwind through it.
unsafe extern "C" fn run(request: *mut c_void) -> *mut c_void {
    // SAFETY: `create` took the request for this thread alone.
    let StartRequest { routine, argument, number, stack_bytes } = unsafe {
        let request = &*request.cast::<Cell<StartRequest>>();
        let copy = request.get();
        START_REQUESTS.give_back(request);
        copy
    };
    if let Some(image) = recorder::image() {
        let timing = start_cost::weight_of_thread(image).map(|weight| (Stopwatch::start(), weight));
        os::preserving_errno(|| {
            threads::start(image, ThreadInfo { number, stack: threads::own_stack(stack_bytes as u64) })
        });
        if let Some((stopwatch, weight)) = timing {
            stopwatch.charge_times(image, weight);
        }
    }
    recorder::threads::stop_expecting_thread();
    // SAFETY: the program's routine, with its argument.
    routine.map_or(core::ptr::null_mut(), |routine| unsafe { routine(argument) })
}
