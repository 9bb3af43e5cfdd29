//! The calls in which a thread waits for others, but for `locks`.
//!
//! Those that never wait are left alone: `GOMP_ordered_end`, `GOMP_taskyield` and `GOMP_taskgroup_start`.
//! Where no library is loaded there is one thread, and the wrappers do nothing.

use core::ffi::c_void;

use kymo_format::openmp::Activity;

use super::super::activity::ThreadActivity;
use super::super::wait_state::WaitKind;
use super::super::{tracker, waits};
use super::caller;
use super::library::{self, GompFunction, OpenMpLibrary};

pub type Pointer = *mut c_void;

#[inline(always)]
pub fn wait<T>(library: Option<&OpenMpLibrary>, activity: Activity, caller: u64, call: impl FnOnce() -> T) -> T {
    let kind = match activity {
        _ if !library.is_some_and(|library| library.is_libgomp) => return call(),
        Activity::Taskwait => return tracker::during(ThreadActivity::at(activity, caller - 1), call),
        Activity::Barrier => WaitKind::Barrier,
        // The runtime offers no way to try a critical section.
        Activity::Critical => WaitKind::AnyLock,
        _ => WaitKind::HeldLock,
    };
    waits::during(kind, activity, caller - 1, call)
}

macro_rules! waits {
    ($($activity:ident: $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        wrapper!($name($($argument: $type),*) $(-> $result)? {
            let (caller, library) = (caller(), library::of_caller(caller()));
            wait(library, Activity::$activity, caller, || {
                call_real!(library, $name($($argument => $type),*) $(-> $result)?).unwrap_or_default()
            })
        });
    )*};
}

waits! {
    Barrier: GOMP_barrier();
    Barrier: GOMP_barrier_cancel() -> bool;
    Barrier: GOMP_loop_end();
    Barrier: GOMP_loop_end_cancel() -> bool;
    Barrier: GOMP_sections_end();
    Barrier: GOMP_sections_end_cancel() -> bool;
    Barrier: GOMP_single_copy_start() -> Pointer;
    Barrier: GOMP_single_copy_end(data: Pointer);
    Barrier: GOMP_workshare_task_reduction_unregister(is_cancelled: bool);
    Ordered: GOMP_ordered_start();
    Taskwait: GOMP_taskwait();
    Taskwait: GOMP_taskwait_depend(dependences: Pointer);
    Taskwait: GOMP_taskgroup_end();
}
