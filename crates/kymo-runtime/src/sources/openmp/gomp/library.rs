//! Finds the OpenMP library that a call would have reached without the wrapper.
//!
//! A process can hold several, each private to the binaries that were opened with it. A binary's calls that are not
//! wrapped go straight to its own, so the wrapped ones must go there too.

use core::ffi::{CStr, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::imports::{self, Binary};
use crate::os::atomic_ref::AtomicRef;
use crate::os::{self, append_list::AppendList};
use crate::unwind::modules;

macro_rules! functions {
    ($($name:ident)*) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names, reason = "the symbols' own names")]
        #[derive(Clone, Copy)]
        pub enum GompFunction { $($name,)* }
        const NAMES: &[&str] = &[$(concat!(stringify!($name), "\0"),)*];
    };
}

functions! {
    GOMP_parallel GOMP_parallel_reductions GOMP_parallel_sections GOMP_teams_reg
    GOMP_parallel_loop_static GOMP_parallel_loop_dynamic GOMP_parallel_loop_guided GOMP_parallel_loop_runtime
    GOMP_parallel_loop_nonmonotonic_dynamic GOMP_parallel_loop_nonmonotonic_guided
    GOMP_parallel_loop_nonmonotonic_runtime GOMP_parallel_loop_maybe_nonmonotonic_runtime
    GOMP_parallel_start GOMP_parallel_sections_start GOMP_parallel_loop_static_start GOMP_parallel_loop_dynamic_start
    GOMP_parallel_loop_guided_start GOMP_parallel_loop_runtime_start GOMP_parallel_end
    GOMP_barrier GOMP_barrier_cancel GOMP_loop_end GOMP_loop_end_cancel GOMP_sections_end GOMP_sections_end_cancel
    GOMP_single_copy_start GOMP_single_copy_end GOMP_workshare_task_reduction_unregister
    GOMP_critical_start GOMP_critical_end GOMP_critical_name_start GOMP_critical_name_end
    GOMP_atomic_start GOMP_atomic_end GOMP_ordered_start
    GOMP_task GOMP_taskloop GOMP_taskloop_ull GOMP_taskwait GOMP_taskwait_depend GOMP_taskgroup_end
    omp_set_lock omp_set_lock_ omp_test_lock omp_test_lock_
    omp_set_nest_lock omp_set_nest_lock_ omp_test_nest_lock omp_test_nest_lock_
    omp_unset_lock omp_unset_lock_ omp_unset_nest_lock omp_unset_nest_lock_ omp_get_thread_num
}

static LIBRARIES: AppendList<OpenMpLibrary> = AppendList::new();
static CALLERS: AppendList<CallingBinary> = AppendList::new();
// The library whose team the thread is working in.
thread_variable!(TEAM_LIBRARY: Option<&'static OpenMpLibrary>);
thread_variable!(LAST_CALLER: Option<&'static CallingBinary>);

/// It stays loaded from its first use on.
pub struct OpenMpLibrary {
    start: u64,
    functions: [usize; NAMES.len()],
    /// The same, as version OMP_1.0 has them.
    old_functions: [usize; NAMES.len()],
    /// False for a runtime with OMPT, and for stubs.
    pub is_libgomp: bool,
    /// For its unnamed critical section and its atomic one: the library whose section the holder was in before.
    pub outer_sections: [AtomicRef<OpenMpLibrary>; 2],
}

/// A binary that calls come from.
struct CallingBinary {
    addresses: core::ops::Range<u64>,
    /// The modules' generation when the other fields were filled in.
    generation: AtomicU64,
    /// `None` if it has no references to OpenMP. Its address is then seen only because a function that it called ended
    /// in a tail call.
    library: AtomicRef<OpenMpLibrary>,
    /// Whether `library` is merely that of the team in which it was first seen.
    is_guess: AtomicBool,
    has_old_locks: AtomicBool,
}

/// For a call that starts a team, by its outlined body.
#[inline(always)]
pub fn of_body(body: u64) -> Option<&'static OpenMpLibrary> {
    let caller = known_caller(body).filter(|caller| !caller.is_guess.load(Relaxed));
    caller.or_else(|| inspect_caller(body, None)).and_then(|caller| caller.library.get()).or_else(best_guess)
}

/// For any other call, by an address in the code that made it.
#[inline(always)]
pub fn of_caller(address: u64) -> Option<&'static OpenMpLibrary> {
    match LAST_CALLER.get().filter(|caller| caller.holds(address)).and_then(|caller| caller.library.get()) {
        None => of_another_caller(address),
        library => library,
    }
}

#[inline(never)]
fn of_another_caller(address: u64) -> Option<&'static OpenMpLibrary> {
    let caller = known_caller(address).or_else(|| inspect_caller(address, TEAM_LIBRARY.get()));
    LAST_CALLER.set(caller);
    caller.and_then(|caller| caller.library.get()).or_else(best_guess)
}

/// Whether the caller was linked to OpenMP 2's nestable locks. Call it after [`of_caller`]. After a tail call the
/// answer is no.
#[inline(always)]
pub fn has_old_locks(address: u64) -> bool {
    known_caller(address).is_some_and(|caller| caller.has_old_locks.load(Relaxed))
}

/// Returns the previous one.
#[inline(always)]
pub fn set_for_team(library: Option<&'static OpenMpLibrary>) -> Option<&'static OpenMpLibrary> {
    let previous = TEAM_LIBRARY.get();
    TEAM_LIBRARY.set(library);
    previous
}

#[inline(always)]
fn known_caller(address: u64) -> Option<&'static CallingBinary> {
    CALLERS.iter().find(|caller| caller.holds(address))
}

impl CallingBinary {
    /// False too if a library has been unloaded since it was inspected.
    #[inline(always)]
    fn holds(&self, address: u64) -> bool {
        self.addresses.contains(&address)
            && modules::generation().is_none_or(|now| now.get() == self.generation.load(Acquire))
    }
}

fn best_guess() -> Option<&'static OpenMpLibrary> {
    TEAM_LIBRARY.get().or_else(|| LIBRARIES.iter().next()).or_else(|| {
        let is_user = |binary: &Binary| binary.openmp_references().any(imports::is_own);
        with_loader(|| {
            Binary::find(is_user).and_then(|user| OpenMpLibrary::used_by(&user, None)).or_else(OpenMpLibrary::global)
        })
    })
}

/// Finds out which library the binary at `address` uses. A thread in a team passes that team's library as a `guess`,
/// and does not call the loader: the team may belong to a constructor, whose thread holds the loader's lock.
#[cold]
fn inspect_caller(address: u64, guess: Option<&'static OpenMpLibrary>) -> Option<&'static CallingBinary> {
    let generation = modules::generation().map_or(0, |generation| generation.get());
    let binary = Binary::at(address)?;
    let is_user = !imports::is_own(address) && binary.openmp_references().next().is_some();
    let library = match guess {
        _ if !is_user => None,
        Some(_) => OpenMpLibrary::used_by(&binary, guess),
        None => with_loader(|| OpenMpLibrary::used_by(&binary, None)),
    };
    let is_this = |caller: &CallingBinary| caller.addresses == binary.addresses;
    let caller = CALLERS.iter().find(|caller| is_this(caller)).or_else(|| {
        let (generation, is_guess, has_old_locks) = Default::default();
        let addresses = binary.addresses.clone();
        CALLERS
            .add(CallingBinary { addresses, generation, library: AtomicRef::new(), is_guess, has_old_locks }, is_this)
    })?;
    caller.is_guess.store(guess.is_some(), Relaxed);
    caller.has_old_locks.store(is_user && binary.has_old_locks(), Relaxed);
    caller.library.set(library);
    caller.generation.store(generation, Release);
    Some(caller)
}

/// Leaves no trace of failed look-ups in `errno` or `dlerror`.
fn with_loader<T>(work: impl FnOnce() -> T) -> T {
    os::preserving_errno(|| {
        let result = work();
        // SAFETY: no preconditions.
        unsafe { libc::dlerror() };
        result
    })
}

/// An address in the first library of a scope that has OpenMP's functions. That may be a library of serial stubs.
///
/// # Safety
/// `scope` must be one of the loader's constants, or the handle of an open library.
unsafe fn provider(scope: *mut c_void) -> Option<u64> {
    // SAFETY: the caller's promise, and names that end in a NUL.
    let look_up = |name: &CStr| unsafe { libc::dlsym(scope, name.as_ptr()) } as u64;
    let mut found = [c"GOMP_single_start", c"omp_unset_lock", c"omp_unset_lock_"].into_iter().map(look_up);
    found.find(|&address| address != 0)
}

/// A handle on a loaded binary and those that it needs.
fn open(binary: &Binary) -> Option<*mut c_void> {
    // SAFETY: the loader's own name for it.
    Some(unsafe { libc::dlopen(binary.path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) }).filter(|handle| !handle.is_null())
}

next_functions! {
    fn dlclose(*mut c_void) -> core::ffi::c_int;
}

impl OpenMpLibrary {
    #[inline(always)]
    pub fn function(&self, function: GompFunction) -> Option<usize> {
        self.functions.get(function as usize).copied().filter(|&address| address != 0)
    }

    #[inline(always)]
    pub fn old_function(&self, function: GompFunction) -> Option<usize> {
        self.old_functions.get(function as usize).copied().filter(|&address| address != 0)
    }

    fn global() -> Option<&'static Self> {
        // SAFETY: it is one of the loader's constants.
        Self::at(unsafe { provider(libc::RTLD_NEXT) }?, true)
    }

    /// The one that the loader has bound the binary to, else the one that it would.
    fn used_by(binary: &Binary, guess: Option<&'static Self>) -> Option<&'static Self> {
        let is_bound =
            |address: &u64| *address != 0 && !binary.addresses.contains(address) && !imports::is_own(*address);
        let mut bound = binary.openmp_references().filter(is_bound);
        bound.find_map(|address| Self::at(address, guess.is_none())).or(guess).or_else(Self::global).or_else(|| {
            let handle = open(binary)?;
            // SAFETY: it was just opened.
            let library = unsafe { provider(handle) }.and_then(|address| Self::at(address, true));
            call_next!(dlclose(handle) else 0);
            library
        })
    }

    fn at(address: u64, may_use_loader: bool) -> Option<&'static Self> {
        let binary = Binary::at(address)?;
        let is_this = |library: &Self| library.start == binary.addresses.start;
        LIBRARIES.iter().find(|library| is_this(library)).or_else(|| {
            let handle = may_use_loader.then(|| open(&binary))??;
            let look_up = |name: &str, version: Option<&CStr>| {
                // SAFETY: a valid handle, and names that end in a NUL.
                let found = unsafe {
                    match version {
                        Some(version) => libc::dlvsym(handle, name.as_ptr().cast(), version.as_ptr()),
                        None => libc::dlsym(handle, name.as_ptr().cast()),
                    }
                };
                // The program's own handle stands for the global scope, which has the wrappers.
                if imports::is_own(found as u64) { 0 } else { found as usize }
            };
            let all = |version| core::array::from_fn(|index| NAMES.get(index).map_or(0, |name| look_up(name, version)));
            let library = Self {
                start: binary.addresses.start,
                functions: all(None),
                old_functions: all(Some(c"OMP_1.0")),
                is_libgomp: look_up("GOMP_barrier\0", None) != 0 && look_up("__kmpc_fork_call\0", None) == 0,
                outer_sections: [const { AtomicRef::new() }; 2],
            };
            library.functions.iter().any(|&address| address != 0).then(|| LIBRARIES.add(library, is_this))?
        })
    }
}
