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

/// The integer arguments of a call that went through [`jump_with_context`], where they lie on the stack.
#[repr(C)]
pub struct CallFrame {
    in_registers: [usize; ARGUMENT_REGISTERS],
    padding: usize,
    pub return_address: u64,
}

impl CallFrame {
    /// Where an argument lies. Those past the registers' follow the return address.
    #[inline(always)]
    pub fn argument(frame: *const Self, index: usize) -> *mut usize {
        frame.cast::<usize>().cast_mut().wrapping_add(if index < ARGUMENT_REGISTERS { index } else { index + 2 })
    }
}

#[cfg(test)]
mod tests;
