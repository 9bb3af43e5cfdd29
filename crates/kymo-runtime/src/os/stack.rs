//! Spare stacks for slow paths, since a hook may be called with very little of the program's stack left.

use core::cell::Cell;
use core::ffi::c_void;

use super::pool::{Pool, Zeroed};
use super::{memory, signal};

const STACK_BYTES: usize = 64 << 10;

struct Spare {
    bottom: Cell<usize>,
}
// SAFETY: 0 is a stack that is not mapped yet.
unsafe impl Zeroed for Spare {}

static SPARES: Pool<Spare> = Pool::new();

/// Runs `work` on a stack of 64 KiB with all signals blocked. `None` if there is no memory for one.
pub fn on_spare<T>(work: impl FnOnce() -> T) -> Option<T> {
    unsafe extern "C" fn call(closure: *mut c_void) {
        // SAFETY: `on_spare` passes a pointer to this type.
        unsafe { (*closure.cast::<&mut dyn FnMut()>())() }
    }
    let (mut work, mut result) = (Some(work), None);
    let mut closure: &mut dyn FnMut() = &mut || result = work.take().map(|work| work());
    let spare = SPARES.take()?;
    if spare.bottom.get() == 0 {
        spare.bottom.set(memory::map_stack(STACK_BYTES).unwrap_or(0));
    }
    // SAFETY: the stack is this call's alone until it is given back.
    unsafe {
        if spare.bottom.get() != 0 {
            signal::with_all_blocked(|| {
                crate::arch::call_on_stack((&raw mut closure).cast(), call, spare.bottom.get() + STACK_BYTES)
            });
        }
        SPARES.give_back(spare);
    }
    result
}
