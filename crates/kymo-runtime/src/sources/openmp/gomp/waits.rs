//! The calls in which a thread waits for others.
//!
//! Those that never wait are left alone: `GOMP_ordered_end`, `GOMP_taskyield`, `GOMP_taskgroup_start` and unsetting a
//! lock. Where no library is loaded there is one thread, and the wrappers do nothing.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use kymo_format::openmp::Activity;

use super::super::contention;
use super::super::tracker::{self, ThreadActivity};
use super::caller;
use super::library::{self, GompFunction, OpenMpLibrary};

type Pointer = *mut c_void;

thread_variable!(IS_TESTING_OPENMP_LOCK: bool);

#[inline(always)]
fn wait<T>(library: Option<&OpenMpLibrary>, activity: Activity, caller: u64, call: impl FnOnce() -> T) -> T {
    match library.is_some_and(|library| library.is_libgomp) {
        true => tracker::during(ThreadActivity::at(activity, caller - 1), call),
        false => call(),
    }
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

#[inline(always)]
fn enter_section(library: Option<&OpenMpLibrary>, lock: u64, caller: u64, enter: impl FnOnce() -> Option<()>) {
    if library.is_some_and(|library| library.is_libgomp) && contention::claim(lock) {
        wait(library, Activity::Critical, caller, enter);
    } else {
        enter();
    }
}

#[inline(always)]
fn leave_section(library: Option<&OpenMpLibrary>, lock: u64, leave: impl FnOnce() -> Option<()>) {
    leave();
    if library.is_some_and(|library| library.is_libgomp) {
        contention::release(lock);
    }
}

wrapper!(GOMP_critical_name_start(lock: Pointer) {
    let (caller, library) = (caller(), library::of_caller(caller()));
    enter_section(library, lock as u64, caller, || call_real!(library, GOMP_critical_name_start(lock => Pointer)));
});

wrapper!(GOMP_critical_name_end(lock: Pointer) {
    let library = library::of_caller(caller());
    leave_section(library, lock as u64, || call_real!(library, GOMP_critical_name_end(lock => Pointer)));
});

/// The unnamed critical section and the atomic section each have one lock in each library. The call that ends one is
/// often a tail call, whose caller is unknown, so its library is found by which lock this thread holds.
macro_rules! unnamed_sections {
    ($($index:literal: $start:ident $end:ident;)*) => {$(
        wrapper!($start() {
            let (caller, library) = (caller(), library::of_caller(caller()));
            let Some(owner) = library.map(|library| &library.owners[$index].0) else { return };
            enter_section(library, owner.as_ptr() as u64, caller, || call_real!(library, $start()));
            owner.store(crate::arch::thread_pointer(), Relaxed);
        });

        wrapper!($end() {
            let is_held = |it: &&OpenMpLibrary| it.owners[$index].0.load(Relaxed) == crate::arch::thread_pointer();
            let likely = library::of_caller(caller());
            let library = likely.filter(is_held).or_else(|| library::all().find(is_held)).or(likely);
            let Some(owner) = library.map(|library| &library.owners[$index].0) else { return };
            owner.store(0, Relaxed);
            leave_section(library, owner.as_ptr() as u64, || call_real!(library, $end()));
        });
    )*};
}

unnamed_sections! {
    0: GOMP_critical_start GOMP_critical_end;
    1: GOMP_atomic_start GOMP_atomic_end;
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
