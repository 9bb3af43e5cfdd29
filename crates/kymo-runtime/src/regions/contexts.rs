//! Follows `swapcontext` and `setcontext` at the moment of the switch.
//!
//! Few programs use them, so the real functions are looked up at their first call, and not at the start.

use core::ffi::c_int;

use libc::ucontext_t;

use super::suspended;
use super::thread::{self, RegionThread};
use crate::{arch, recorder};

next_functions! {
    fn swapcontext(*mut ucontext_t, *const ucontext_t) -> c_int;
    fn setcontext(*const ucontext_t) -> c_int;
}

/// It leaves no frame, since the context that the real function saves may be resumed any number of times.
#[cfg_attr(not(test), unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn swapcontext() {
    extern "C" fn choose(_: *mut ucontext_t, target: Option<&ucontext_t>) -> usize {
        before_switch(target);
        next::swapcontext().map_or(0, |real| real as usize)
    }
    jump_to_chosen_function!(choose)
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn setcontext() {
    extern "C" fn choose(target: Option<&ucontext_t>) -> usize {
        before_switch(target);
        next::setcontext().map_or(0, |real| real as usize)
    }
    jump_to_chosen_function!(choose)
}

fn before_switch(context: Option<&ucontext_t>) {
    // A thread that has had no region yet may resume another's fiber.
    if (thread::has_state() || suspended::has_been_used())
        && let Some((image, context)) = recorder::image().zip(context)
    {
        let target = arch::interrupted_stack_pointer(context);
        let is_fiber =
            target.wrapping_sub(context.uc_stack.ss_sp as u64).wrapping_sub(1) < context.uc_stack.ss_size as u64;
        thread::with(image, |RegionThread { finder, stack, .. }| finder.before_jump(image, stack, target, is_fiber));
    }
}
