//! A program may have function hooks of its own in a shared library, for its tracebacks or for another tool.
//!
//! kymo's hooks come first in the loader's order, and would hide them. So where there are any, the hooks' names are
//! redirected to versions that call both. Other programs keep the plain hooks, and pay nothing for this.

use core::ffi::CStr;

use super::{__cyg_profile_func_enter, __cyg_profile_func_exit};
use crate::os::binary::{self, Binary};
use crate::os::resolve;

next_functions! {
    fn __cyg_profile_func_enter(u64, u64);
    fn __cyg_profile_func_exit(u64, u64);
}

/// A constructor, since kymo's hooks are in the way even in a process that is not recorded.
#[cfg_attr(not(test), unsafe(link_section = ".init_array"))]
#[used]
static CONSTRUCTOR: extern "C" fn() = chain_programs_hooks;

/// The runtime is initialised first, so no hook has run yet, and there is one thread.
extern "C" fn chain_programs_hooks() {
    // The C library has a pair that does nothing.
    let is_programs = |hook: unsafe extern "C" fn(u64, u64)| {
        Binary::at(hook as usize as u64).is_some_and(|binary| binary.stem() != b"libc")
    };
    if next::__cyg_profile_func_enter().is_some_and(is_programs) {
        redirect_hook(c"__cyg_profile_func_enter", __cyg_profile_func_enter as *const (), enter_both as *const ());
    }
    if next::__cyg_profile_func_exit().is_some_and(is_programs) {
        redirect_hook(c"__cyg_profile_func_exit", __cyg_profile_func_exit as *const (), exit_both as *const ());
    }
}

#[cold]
fn redirect_hook(name: &CStr, hook: *const (), both: *const ()) {
    // An executable's own hooks come before kymo's, and get every call as it is.
    if !resolve::first_definition(name).is_some_and(|first| binary::is_own(first as u64)) {
        return;
    }
    Binary::find(|binary| {
        // SAFETY: `both` does what the hook does, and there is one thread.
        unsafe {
            if binary.addresses.contains(&(hook as u64)) {
                binary.redefine(name, hook as u64, both);
            } else {
                binary.redirect(name, both);
            }
        }
        false
    });
}

#[unsafe(naked)]
unsafe extern "C" fn enter_both() {
    extern "C" fn enter(function: u64, return_address: u64, stack_pointer: u64, frame_pointer: u64, hook_site: u64) {
        super::enter(function, return_address, stack_pointer, frame_pointer, hook_site);
        call_next!(__cyg_profile_func_enter(function, return_address) else ());
    }
    jump_with_caller_registers!(enter)
}

extern "C" fn exit_both(function: u64, return_address: u64) {
    __cyg_profile_func_exit(function);
    call_next!(__cyg_profile_func_exit(function, return_address) else ());
}
