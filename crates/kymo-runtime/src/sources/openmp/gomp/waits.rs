//! The calls in which a thread waits for others.
//!
//! Those that never wait are left alone: `GOMP_ordered_end`, `GOMP_critical_name_end`, `GOMP_taskyield`, `GOMP_taskgroup_start` and unsetting a
//! lock. Where no library is loaded there is one thread, and the wrappers do nothing.

use core::ffi::{c_int, c_void};

use kymo_format::openmp::Activity;

use super::super::activity::ThreadActivity;
use super::super::wait_state::WaitKind;
use super::super::{tracker, waits};
use super::caller;
use super::library::{self, GompFunction, OpenMpLibrary};

type Pointer = *mut c_void;

thread_variable!(IS_TESTING_OPENMP_LOCK: bool);
// The libraries whose unnamed critical section and atomic section the thread is in.
thread_variable!(CRITICAL_LIBRARY: Option<&'static OpenMpLibrary>);
thread_variable!(ATOMIC_LIBRARY: Option<&'static OpenMpLibrary>);

#[inline(always)]
fn wait<T>(library: Option<&OpenMpLibrary>, activity: Activity, caller: u64, call: impl FnOnce() -> T) -> T {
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
    Critical: GOMP_critical_name_start(lock: Pointer);
    Ordered: GOMP_ordered_start();
    Taskwait: GOMP_taskwait();
    Taskwait: GOMP_taskwait_depend(dependences: Pointer);
    Taskwait: GOMP_taskgroup_end();
}

/// The unnamed critical section and the atomic section each have one lock in each library. The call that ends one is
/// often a tail call, whose caller is unknown, so its library is that of the call that began it.
macro_rules! unnamed_sections {
    ($($index:literal $held:ident: $start:ident $end:ident;)*) => {$(
        wrapper!($start() {
            let (caller, Some(library)) = (caller(), library::of_caller(caller())) else { return };
            // As little as possible is done with the lock held, since other threads wait meanwhile.
            let outer = $held.get();
            $held.set(Some(library));
            wait(Some(library), Activity::Critical, caller, || call_real!(Some(library), $start()));
            // A thread may be in the sections of several libraries. Only a section's holder touches its link.
            if outer.is_some() {
                library.outer_sections[$index].set(outer);
            }
        });

        wrapper!($end() {
            let Some(library) = $held.get().or_else(|| library::of_caller(caller())) else { return };
            let outer = library.outer_sections[$index].get();
            if outer.is_some() {
                library.outer_sections[$index].set(None);
            }
            $held.set(outer);
            call_real!(Some(library), $end());
        });
    )*};
}

unnamed_sections! {
    0 CRITICAL_LIBRARY: GOMP_critical_start GOMP_critical_end;
    1 ATOMIC_LIBRARY: GOMP_atomic_start GOMP_atomic_end;
}

/// Calls a lock function, in the version that the caller was linked to. For a `void` function the result means nothing.
///
/// # Safety
/// `function` must be a lock function, and `lock` the program's argument to it.
#[inline(always)]
unsafe fn call_on_lock(library: &OpenMpLibrary, function: GompFunction, is_old: bool, lock: Pointer) -> Option<c_int> {
    let address = is_old.then(|| library.old_function(function)).flatten().or(library.function(function))?;
    // SAFETY: all lock functions take the program's pointer, and return an `int` or leave its register undefined.
    Some(unsafe { core::mem::transmute::<usize, unsafe extern "C" fn(Pointer) -> c_int>(address)(lock) })
}

pub fn is_testing_a_lock() -> bool {
    IS_TESTING_OPENMP_LOCK.get()
}

macro_rules! locks {
    ($($set:ident $test:ident $has_versions:literal;)*) => {$(
        wrapper!($set(lock: Pointer) {
            let (caller, Some(library)) = (caller(), library::of_caller(caller())) else { return };
            let is_old = $has_versions && library::has_old_locks(caller);
            // SAFETY: the program's own argument.
            let call = |function| unsafe { call_on_lock(library, function, is_old, lock) };
            // Trying the lock first takes a free one without reading the clock.
            if !library.is_libgomp || call(GompFunction::$test).unwrap_or(0) == 0 {
                wait(Some(library), Activity::Lock, caller, || call(GompFunction::$set));
            }
        });

        wrapper!($test(lock: Pointer) -> c_int {
            let (caller, Some(library)) = (caller(), library::of_caller(caller())) else { return 1 };
            IS_TESTING_OPENMP_LOCK.set(true);
            let is_old = $has_versions && library::has_old_locks(caller);
            // SAFETY: the program's own argument.
            let result = unsafe { call_on_lock(library, GompFunction::$test, is_old, lock) };
            IS_TESTING_OPENMP_LOCK.set(false);
            result.unwrap_or(1)
        });
    )*};
}

locks! {
    omp_set_lock omp_test_lock false;
    omp_set_lock_ omp_test_lock_ false;
    omp_set_nest_lock omp_test_nest_lock true;
    omp_set_nest_lock_ omp_test_nest_lock_ true;
}
