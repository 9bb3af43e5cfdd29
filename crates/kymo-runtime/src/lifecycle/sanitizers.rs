//! Getting along with the compilers' sanitizers, which wrap the C library too.

use core::ffi::c_char;

/// AddressSanitizer refuses to run behind a preloaded library unless told that this is all right.
#[cfg_attr(kymo_preload, unsafe(no_mangle))]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// Starts a sanitizer whose wrappers kymo is about to call. False if the process cannot be recorded safely: the thread
/// and memory sanitizers keep state in every call to `memcpy`, which a signal handler or a bare thread would corrupt.
pub fn prepare() -> bool {
    if weak_function!("__tsan_init").or(weak_function!("__msan_init")).is_some() {
        return false;
    }
    if let Some(start) = weak_function!("__asan_init").or(weak_function!("__lsan_init")) {
        // SAFETY: it is made to be called before any constructor, and more than once.
        unsafe { start() };
    }
    true
}
