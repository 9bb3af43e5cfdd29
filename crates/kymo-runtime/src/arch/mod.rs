//! What differs between processors. Each file gives the same names.

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("kymo's runtime supports only x86-64 and AArch64");

#[cfg(target_arch = "aarch64")]
#[macro_use]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;

#[cfg(target_arch = "x86_64")]
#[macro_use]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

#[macro_use]
pub mod signal_frame;

/// The smallest page. What must match the kernel's own pages goes by [`page_bytes`].
pub const PAGE_BYTES: usize = 4096;

/// A function that was loaded with the program, if there is one. A failed `dlsym` would allocate its message.
macro_rules! weak_function {
    ($symbol:literal) => {{
        // SAFETY: reads the loader's table, where an absent weak symbol is null.
        unsafe { core::mem::transmute::<usize, Option<unsafe extern "C" fn()>>(load_weak_address!($symbol)) }
    }};
}

/// Declares a module with `get` and `set` for one thread-local reference, at first `None`.
///
/// `thread_local!` would go through `__tls_get_addr`, which can allocate. This is the initial-exec model.
macro_rules! thread_slot {
    ($name:ident: $type:ty = $symbol:literal) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            core::arch::global_asm!(
                ".pushsection .tbss, \"awT\", @nobits",
                ".balign 8",
                concat!(".globl ", $symbol),
                concat!(".hidden ", $symbol),
                concat!(".type ", $symbol, ", @tls_object"),
                concat!($symbol, ": .zero 8"),
                ".popsection",
            );

            #[inline(always)]
            pub fn get() -> Option<&'static $type> {
                let value: *const $type;
                // SAFETY: reads this thread's slot, which only `set` writes.
                unsafe {
                    load_thread_slot!($symbol, value);
                    value.as_ref()
                }
            }

            #[inline(always)]
            #[allow(dead_code, reason = "assembly may be what sets it")]
            pub fn set(value: Option<&'static $type>) {
                let word = value.map_or(0, |value| core::ptr::from_ref(value) as usize);
                // SAFETY: writes this thread's slot and nothing else.
                unsafe { store_thread_slot!($symbol, word) };
            }
        }
    };
}

/// The integer arguments of a call that went through [`jump_with_context`], where they lie on the stack.
#[repr(C)]
pub struct CallFrame {
    in_registers: [usize; ARGUMENT_REGISTERS],
    padding: usize,
    pub return_address: u64,
}

impl CallFrame {
    /// # Safety
    /// `frame` must be a live call's, with more than `index` arguments or at most six.
    #[inline(always)]
    pub unsafe fn argument(frame: *const Self, index: usize) -> usize {
        // SAFETY: the caller's promise; arguments past those in registers follow the return address.
        unsafe { frame.cast::<usize>().add(if index < ARGUMENT_REGISTERS { index } else { index + 2 }).read() }
    }
}

#[cfg(test)]
mod tests;
