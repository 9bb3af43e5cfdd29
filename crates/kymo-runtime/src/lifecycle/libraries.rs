//! The loading and unloading of libraries.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::start_cost::Stopwatch;
use super::{exports, sanitizers};
use crate::recorder::state;
use crate::unwind::modules;
use crate::{os, sources};

next_functions! {
    fn dlclose(*mut c_void) -> c_int;
}

static PREPARING_NS: AtomicU64 = AtomicU64::new(0);

/// Runs before any library's constructor. If this library is not initialised first, the hook below gets here instead.
pub fn prepare() {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    if !IS_PREPARED.swap(true, Relaxed) {
        sanitizers::start();
        let stopwatch = Stopwatch::start();
        exports::hide_missing();
        PREPARING_NS.store(stopwatch.elapsed_ns(), Relaxed);
    }
}

/// What [`prepare`] took, before there was an image to charge.
pub fn preparing_ns() -> u64 {
    PREPARING_NS.load(Relaxed)
}

/// Every library's start-up code calls gprof's hook, if it is defined, before that library's constructors.
#[cfg_attr(not(test), unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn __gmon_start__() {
    jump_with_caller_registers!(on_load)
}

extern "C" fn on_load(_: u64, _: u64, _: u64, _: u64, return_address: u64) {
    os::preserving_errno(|| {
        prepare();
        exports::after_load(return_address);
        sources::ALL.iter().for_each(|source| source.start_library(return_address));
    });
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    modules::begin_unloading();
    let result = call_next!(dlclose(library));
    modules::end_unloading(state::invalidate_caches);
    exports::after_unload();
    result
}
