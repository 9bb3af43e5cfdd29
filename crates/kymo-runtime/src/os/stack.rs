//! The bounds of a thread's stack, and spare stacks for slow paths: a hook may be called with very little of the
//! program's stack left.

use core::cell::Cell;
use core::ffi::c_void;

use zerocopy::FromZeros;

use super::pool::Pool;
use super::{memory, signal};

const STACK_BYTES: usize = 64 << 10;

/// Addresses that are known to be one thread's stack. Empty where the stack is unknown.
#[derive(Clone, Copy, FromZeros)]
pub struct StackBounds {
    bottom: u64,
    top: u64,
}

impl StackBounds {
    pub const UNKNOWN: Self = Self { bottom: 0, top: 0 };

    /// # Safety
    /// While a thread's stack pointer is in this range, all from there to `top` must be readable.
    pub unsafe fn new(bottom: u64, top: u64) -> Self {
        Self { bottom, top }
    }

    #[inline(always)]
    pub fn range(self) -> core::ops::Range<u64> {
        self.bottom..self.top
    }

    #[inline(always)]
    pub fn contains(self, address: u64) -> bool {
        self.range().contains(&address)
    }
}

#[derive(FromZeros)]
struct Spare {
    /// 0 until the stack is mapped.
    bottom: Cell<usize>,
}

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
