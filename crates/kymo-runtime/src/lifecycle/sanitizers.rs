//! Getting along with the compilers' sanitizers, which wrap the C library too.

use core::ffi::{CStr, c_char};

use crate::os::memory;
use crate::os::text::{CStrBuffer, PATH_BYTES};

next_functions! {
    fn __asan_default_options() -> *const c_char;
}

/// AddressSanitizer refuses to run behind a preloaded library unless told that this is all right. Options that a
/// library of the program's gives in the same way are kept.
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __asan_default_options() -> *const c_char {
    const OURS: &CStr = c"verify_asan_link_order=0";
    let with_theirs = next::__asan_default_options().and_then(|theirs| {
        // SAFETY: it takes nothing, and gives a C string or null.
        let theirs = unsafe { CStr::from_ptr(theirs().as_ref()?) };
        memory::leak_c_str(
            CStrBuffer::<PATH_BYTES>::new().push(theirs.to_bytes()).push(b":").push(OURS.to_bytes()).as_c_str(),
        )
    });
    with_theirs.filter(|options| !options.is_empty()).unwrap_or(OURS).as_ptr()
}

/// Starts a sanitizer whose wrappers kymo is about to call.
pub fn start() {
    let starters = [
        weak_function!("__tsan_init"),
        weak_function!("__msan_init"),
        weak_function!("__asan_init"),
        weak_function!("__lsan_init"),
    ];
    if let Some(start) = starters.into_iter().flatten().next() {
        // SAFETY: it is made to be called before any constructor, and more than once.
        unsafe { start() };
    }
}

/// The thread and memory sanitizers keep state in every call to `memcpy`, which a signal handler or a bare thread would
/// corrupt.
pub fn allow_recording() -> bool {
    weak_function!("__tsan_init").or(weak_function!("__msan_init")).is_none()
}
