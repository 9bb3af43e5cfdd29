//! The loading and unloading of libraries.

use core::ffi::{c_int, c_void};

use super::{archive, deep_binding, exports, preparation};
use crate::os::binary::Binary;
use crate::recorder::state;
use crate::unwind::file::held;
use crate::unwind::modules;
use crate::{os, recorder, sources};

next_functions! {
    fn dlclose(*mut c_void) -> c_int;
}

/// Every library's start-up code calls gprof's hook, if it is defined, before that library's constructors.
#[cfg_attr(not(test), unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn __gmon_start__() {
    jump_with_caller_registers!(on_load)
}

extern "C" fn on_load(_: u64, _: u64, _: u64, _: u64, return_address: u64) {
    os::preserving_errno(|| {
        preparation::prepare();
        if let Some(first_new) = exports::after_load(return_address).filter(|_| recorder::image().is_some()) {
            Binary::for_each_from(first_new, held::hold);
            deep_binding::redirect(first_new);
        }
        sources::ALL.iter().for_each(|source| source.start_library(return_address));
    });
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    unload(|| call_next!(dlclose(library)))
}

/// Wraps a call of `dlclose`.
pub fn unload(close: impl FnOnce() -> c_int) -> c_int {
    modules::begin_unloading();
    let result = close();
    modules::end_unloading(state::invalidate_caches);
    exports::after_unload();
    archive::finish_copies_of_unloaded();
    held::release_unloaded();
    result
}
