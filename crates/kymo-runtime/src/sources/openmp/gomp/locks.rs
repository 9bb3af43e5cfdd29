//! OpenMP's locks and critical sections. A thread's samples say which it waits for, and which it holds.
//!
//! The call that releases one is often a tail call, whose caller is unknown. So it goes to the library that took the lock.

use core::ffi::c_int;

use kymo_format::openmp::Activity;
use kymo_format::situation::{LockId, LockKind};

use super::caller;
use super::library::{self, GompFunction, OpenMpLibrary};
use super::waits::{Pointer, wait};
use crate::recorder::situation::SharedSituation;
use crate::recorder::threads;

thread_variable!(IS_TESTING_OPENMP_LOCK: bool);
// The libraries whose unnamed critical section and atomic section the thread is in.
thread_variable!(CRITICAL_LIBRARY: Option<&'static OpenMpLibrary>);
thread_variable!(ATOMIC_LIBRARY: Option<&'static OpenMpLibrary>);
// The last two other locks that it took and still holds, each with the function that releases it.
thread_variable!(INNER_LOCK: u64);
thread_variable!(INNER_RELEASE: u64);
thread_variable!(OUTER_LOCK: u64);
thread_variable!(OUTER_RELEASE: u64);

/// Other runtimes tell of their locks through OMPT.
#[inline(always)]
fn note(library: &OpenMpLibrary, change: fn(&SharedSituation, LockId), lock: LockId) {
    if let Some(situation) = threads::own_situation().filter(|_| library.is_libgomp) {
        change(situation, lock);
    }
}

macro_rules! unnamed_sections {
    ($($index:literal $held:ident $kind:ident: $start:ident $end:ident;)*) => {$(
        wrapper!($start() {
            const LOCK: LockId = LockId::new(LockKind::$kind, 0);
            let (caller, Some(library)) = (caller(), library::of_caller(caller())) else { return };
            // As little as possible is done with the lock held, since other threads wait meanwhile.
            let outer = $held.get();
            $held.set(Some(library));
            note(library, SharedSituation::await_lock, LOCK);
            wait(Some(library), Activity::Critical, caller, || call_real!(Some(library), $start()));
            note(library, SharedSituation::take_lock, LOCK);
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
            note(library, SharedSituation::release_lock, const { LockId::new(LockKind::$kind, 0) });
            call_real!(Some(library), $end());
        });
    )*};
}

unnamed_sections! {
    0 CRITICAL_LIBRARY OpenMpCritical: GOMP_critical_start GOMP_critical_end;
    1 ATOMIC_LIBRARY OpenMpAtomic: GOMP_atomic_start GOMP_atomic_end;
}

/// One call on a lock that has an address.
#[derive(Clone, Copy)]
struct LockCall {
    library: &'static OpenMpLibrary,
    lock: Pointer,
    kind: LockKind,
    /// Whether the caller was linked to OpenMP 2's version of the functions.
    is_old: bool,
}

impl LockCall {
    #[inline(always)]
    fn new(lock: Pointer, kind: LockKind, has_versions: bool) -> Option<Self> {
        let library = library::of_caller(caller())?;
        Some(Self { library, lock, kind, is_old: has_versions && library::has_old_locks(caller()) })
    }

    #[inline(always)]
    fn address_of(self, function: GompFunction) -> Option<usize> {
        self.is_old.then(|| self.library.old_function(function)).flatten().or(self.library.function(function))
    }

    /// For a `void` function the result means nothing.
    #[inline(always)]
    fn call(self, function: GompFunction) -> Option<c_int> {
        // SAFETY: only lock functions get here, with the program's argument.
        self.address_of(function).map(|address| unsafe { call_at(address, self.lock) })
    }

    #[inline(always)]
    fn wait_in(self, function: GompFunction, activity: Activity, caller: u64) {
        note(self.library, SharedSituation::await_lock, LockId::new(self.kind, self.lock as u64));
        wait(Some(self.library), activity, caller, || self.call(function));
    }

    #[inline(always)]
    fn note_taken(self, release: GompFunction) {
        note(self.library, SharedSituation::take_lock, LockId::new(self.kind, self.lock as u64));
        OUTER_LOCK.set(INNER_LOCK.get());
        OUTER_RELEASE.set(INNER_RELEASE.get());
        INNER_LOCK.set(self.lock as u64);
        INNER_RELEASE.set(self.address_of(release).unwrap_or(0) as u64);
    }
}

/// # Safety
/// `address` must be that of a lock function, and `lock` the program's argument to it.
#[inline(always)]
unsafe fn call_at(address: usize, lock: Pointer) -> c_int {
    // SAFETY: all lock functions take the program's pointer, and return an `int` or leave its register undefined.
    unsafe { core::mem::transmute::<usize, unsafe extern "C" fn(Pointer) -> c_int>(address)(lock) }
}

#[inline(always)]
fn release(function: GompFunction, lock: Pointer, kind: LockKind, has_versions: bool) {
    let remembered = if INNER_LOCK.get() == lock as u64 {
        let address = INNER_RELEASE.get();
        INNER_LOCK.set(OUTER_LOCK.get());
        INNER_RELEASE.set(OUTER_RELEASE.get());
        OUTER_LOCK.set(0);
        address
    } else if OUTER_LOCK.get() == lock as u64 {
        OUTER_LOCK.set(0);
        OUTER_RELEASE.get()
    } else {
        0
    };
    if let Some(situation) = threads::own_situation() {
        situation.release_lock(LockId::new(kind, lock as u64));
    }
    match remembered {
        0 => _ = LockCall::new(lock, kind, has_versions).and_then(|call| call.call(function)),
        // SAFETY: `note_taken` stored it for this lock.
        address => _ = unsafe { call_at(address as usize, lock) },
    }
}

wrapper!(GOMP_critical_name_start(lock: Pointer) {
    let (caller, Some(call)) = (caller(), LockCall::new(lock, LockKind::OpenMpCritical, false)) else { return };
    call.wait_in(GompFunction::GOMP_critical_name_start, Activity::Critical, caller);
    call.note_taken(GompFunction::GOMP_critical_name_end);
});

wrapper!(GOMP_critical_name_end(lock: Pointer) {
    release(GompFunction::GOMP_critical_name_end, lock, LockKind::OpenMpCritical, false);
});

pub fn is_testing_a_lock() -> bool {
    IS_TESTING_OPENMP_LOCK.get()
}

macro_rules! locks {
    ($($set:ident $test:ident $unset:ident $has_versions:literal;)*) => {$(
        wrapper!($set(lock: Pointer) {
            let (caller, Some(call)) = (caller(), LockCall::new(lock, LockKind::OpenMpLock, $has_versions)) else { return };
            // Trying the lock first takes a free one without reading the clock.
            if !call.library.is_libgomp || call.call(GompFunction::$test).unwrap_or(0) == 0 {
                call.wait_in(GompFunction::$set, Activity::Lock, caller);
            }
            call.note_taken(GompFunction::$unset);
        });

        wrapper!($test(lock: Pointer) -> c_int {
            let Some(call) = LockCall::new(lock, LockKind::OpenMpLock, $has_versions) else { return 1 };
            IS_TESTING_OPENMP_LOCK.set(true);
            let result = call.call(GompFunction::$test).unwrap_or(1);
            IS_TESTING_OPENMP_LOCK.set(false);
            if result != 0 {
                call.note_taken(GompFunction::$unset);
            }
            result
        });

        wrapper!($unset(lock: Pointer) {
            release(GompFunction::$unset, lock, LockKind::OpenMpLock, $has_versions);
        });
    )*};
}

locks! {
    omp_set_lock omp_test_lock omp_unset_lock false;
    omp_set_lock_ omp_test_lock_ omp_unset_lock_ false;
    omp_set_nest_lock omp_test_nest_lock omp_unset_nest_lock true;
    omp_set_nest_lock_ omp_test_nest_lock_ omp_unset_nest_lock_ true;
}
