//! The calls that make tasks.
//!
//! The runtime copies a task's data and writes into it, so the data is passed on untouched. Only the body is replaced,
//! by a numbered stub that stands for it.

use core::ffi::{c_int, c_long, c_uint, c_ulong, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kymo_format::fact::Notice;
use kymo_format::openmp::Activity;

use super::super::activity::ThreadActivity;
use super::super::tracker;
use super::library::{self, GompFunction, OpenMpLibrary};
use super::regions::fail_to_link;
use super::{Body, caller};
use crate::{arch, recorder};

const STUB_BITS: u32 = 11;
const STUBS: usize = 1 << STUB_BITS;
const MAX_PROBES: usize = 32;

/// A hash table: the body that each stub stands for, or 0.
#[unsafe(link_section = ".bss.tables")]
static BODIES: [AtomicUsize; STUBS] = [const { AtomicUsize::new(0) }; STUBS];

#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    numbered_stubs!(STUBS, run_task)
}

unsafe extern "C" fn run_task(data: *mut c_void, stub: usize) {
    let address = BODIES.get(stub).map_or(0, |body| body.load(Relaxed));
    // SAFETY: a stub is given out only once it has a body, which gets the data that the runtime made for it.
    tracker::during(ThreadActivity::at(Activity::Task, address as u64), || unsafe {
        core::mem::transmute::<usize, Body>(address)(data)
    });
}

/// The library of a task's body, and what to give it in the body's place.
#[inline(always)]
fn prepare(body: usize) -> (Option<&'static OpenMpLibrary>, usize) {
    let library = library::of_caller(body as u64);
    let Some(image) = recorder::image().filter(|_| library.is_some_and(|library| library.is_libgomp)) else {
        return (library, body);
    };
    let first = (kymo_format::scatter(body as u64) >> (u64::BITS - STUB_BITS)) as usize;
    let is_its_own = |place: &AtomicUsize| match place.load(Relaxed) {
        0 => place.compare_exchange(0, body, Relaxed, Relaxed).err().is_none_or(|other| other == body),
        other => other == body,
    };
    match (first..first + MAX_PROBES).map(|stub| stub % STUBS).find(|&stub| BODIES.get(stub).is_some_and(is_its_own)) {
        Some(stub) => (library, stubs as *const () as usize + stub * arch::STUB_BYTES),
        None => {
            image.notice(Notice::OPENMP_TOO_MANY_TASK_BODIES, None);
            (library, body)
        }
    }
}

type Pointer = *mut c_void;

// Older compilers pass fewer arguments. The flags say so, and the runtime then ignores the rest.
wrapper!(GOMP_task(
    body: usize, data: Pointer, copy: Pointer, size: c_long, alignment: c_long, is_deferrable: u8, flags: c_uint,
    dependences: Pointer, priority: c_int, detach: Pointer
) {
    const HAS_DEPENDENCES: c_uint = 8;
    let (caller, (library, stub)) = (caller(), prepare(body));
    let make = || call_real!(library, GOMP_task(
        stub => usize, data => Pointer, copy => Pointer, size => c_long, alignment => c_long, is_deferrable => u8,
        flags => c_uint, dependences => Pointer, priority => c_int, detach => Pointer
    ));
    let waits = stub != body && is_deferrable == 0 && flags & HAS_DEPENDENCES != 0;
    if waits { tracker::during(ThreadActivity::at(Activity::Taskwait, caller - 1), make) } else { make() }
        .unwrap_or_else(|| fail_to_link())
});

macro_rules! task_loops {
    ($($name:ident)*) => {$(
        wrapper!($name(
            body: usize, data: Pointer, copy: Pointer, size: c_long, alignment: c_long, flags: c_uint, tasks: c_ulong,
            priority: c_int, start: u64, end: u64, step: u64
        ) {
            const NO_GROUP: c_uint = 1 << 11;
            let (caller, (library, stub)) = (caller(), prepare(body));
            let make = || call_real!(library, $name(
                stub => usize, data => Pointer, copy => Pointer, size => c_long, alignment => c_long, flags => c_uint,
                tasks => c_ulong, priority => c_int, start => u64, end => u64, step => u64
            ));
            let waits = stub != body && flags & NO_GROUP == 0;
            if waits { tracker::during(ThreadActivity::at(Activity::Taskwait, caller - 1), make) } else { make() }
                .unwrap_or_else(|| fail_to_link())
        });
    )*};
}

task_loops!(GOMP_taskloop GOMP_taskloop_ull);
