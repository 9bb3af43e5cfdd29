//! Shows a library's wrappers to a program that opens it with `RTLD_GLOBAL` and at once looks its functions up by name.
//!
//! The loader adds a library to the global scope only after its constructors, when no hook is left to tell of it. So in
//! a program that has opened a wrapped library, calls of `dlsym` first come here.

use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{is_runtime, own_wrappers, provider, show_those_now_global};
use crate::os::binary::{self, Binary};
use crate::os::{foreign_memory, resolve};

/// Where `struct link_map`, which a handle points to, has the previous binary.
const PREVIOUS_OFFSET: u64 = 32;

static REAL: AtomicUsize = AtomicUsize::new(0);

/// `None` if the program defines `dlsym`, or has a stub for it because it takes its address: kymo's own calls would then
/// be intercepted too.
pub fn real_if_interceptable() -> Option<usize> {
    resolve::next_definition(c"dlsym").filter(|&next| resolve::first_definition(c"dlsym") == Some(next))
}

/// Redirects `dlsym` in the binaries from this position on or, the first time, in all of them.
pub fn intercept(first_position: usize) {
    let Some(real) = real_if_interceptable() else { return };
    let first_position = if REAL.swap(real, Relaxed) == 0 { 0 } else { first_position };
    Binary::for_each_from(first_position, |binary| {
        for reference in binary.linkage_references().filter(|it| !is_runtime(binary) && it.is_named(c"dlsym")) {
            // The device source may have redirected libgomp's calls already.
            if reference.is_undefined() && !binary::is_own(reference.target()) {
                // SAFETY: it goes on to the real function, and the loader's lock is held.
                unsafe { binary.bind(&reference, dlsym as *const () as u64) };
            }
        }
    });
}

/// It leaves no frame, since the real function's answer depends on its caller.
#[unsafe(naked)]
unsafe extern "C" fn dlsym() {
    jump_to_chosen_function!(before_look_up)
}

unsafe extern "C" fn before_look_up(scope: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: the program's own arguments.
    unsafe { show_if_global(scope, name) };
    REAL.load(Relaxed)
}

/// # Safety
/// The arguments must be those of a call of `dlsym`.
pub unsafe fn show_if_global(scope: *mut c_void, name: *const c_char) {
    // The handle of `dlopen(NULL)` is the program's, which heads the loader's list.
    let is_global = || {
        [libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&scope)
            || foreign_memory::read::<u64>((scope as u64).wrapping_add(PREVIOUS_OFFSET)) == Some(0)
    };
    if let Some(wrappers) = own_wrappers()
        // SAFETY: `dlsym` takes a C string.
        && wrappers.hidden_one_named(unsafe { CStr::from_ptr(name) }).is_some_and(|symbol| provider(symbol) != 0)
        && is_global()
    {
        show_those_now_global(wrappers);
    }
}
