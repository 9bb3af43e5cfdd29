//! A child of `clone` with `CLONE_VM` and no `CLONE_SETTLS` shares its parent's thread-local storage. The hooks cannot
//! tell the two apart, so from then on the events of both are only counted.

use core::ffi::{c_int, c_void};

use super::thread;
use crate::recorder;

type Pointer = *mut c_void;

next_functions! {
    fn clone(Pointer, Pointer, c_int, Pointer, Pointer, Pointer, Pointer) -> c_int;
}

pub fn look_up_next() {
    next::clone();
}

/// The last three arguments are optional, and are passed on as they lie.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn clone(
    routine: Pointer,
    stack: Pointer,
    flags: c_int,
    argument: Pointer,
    parent_id: Pointer,
    storage: Pointer,
    child_id: Pointer,
) -> c_int {
    use libc::{CLONE_FILES, CLONE_SETTLS, CLONE_VFORK, CLONE_VM};
    if flags & CLONE_FILES != 0 {
        crate::os::descriptors::note_program_thread();
    }
    if flags & (CLONE_VM | CLONE_SETTLS | CLONE_VFORK) == CLONE_VM
        && let Some(image) = recorder::image()
    {
        thread::only_count_from_now_on(image);
    }
    call_next!(clone(routine, stack, flags, argument, parent_id, storage, child_id))
}
