//! Closes the functions that a `longjmp` leaves, at the moment of the jump. Some libraries switch fibers by it too.

use core::ffi::{c_int, c_void};

use super::thread::{self, RegionThread};
use crate::{arch, recorder};

/// # Safety
/// The thread must be about to jump with `buffer`, which `setjmp` has filled in.
unsafe fn before_jump(buffer: *mut c_void) {
    if let Some(image) = recorder::image().filter(|_| thread::has_state()) {
        // SAFETY: the caller's promise.
        let target = unsafe { arch::jump_target_stack_pointer(buffer) };
        // SAFETY: the same.
        unsafe { thread::abandon_hook_below(target) };
        thread::with(image, |RegionThread { finder, stack, .. }| {
            finder.before_jump(image, stack, target, false);
            stack.close_missed(image, target, |position| position.frame > target);
        });
    }
}

macro_rules! wrap_jumps {
    ($($name:ident),*) => {
        next_functions! { $(fn $name(*mut c_void, c_int);)* }

        pub fn look_up_next() {
            $(next::$name();)*
        }

        $(
            #[cfg_attr(not(test), unsafe(no_mangle))]
            unsafe extern "C" fn $name(buffer: *mut c_void, value: c_int) {
                // SAFETY: the program's own argument.
                unsafe { before_jump(buffer) };
                call_next!($name(buffer, value) else ());
            }
        )*
    };
}

wrap_jumps!(longjmp, _longjmp, siglongjmp, __longjmp_chk);
