//! The frame that the kernel puts on a stack for a signal handler, and starting a handler on a copy of it.
//!
//! The kernel finds the frame again by the stack pointer alone, so a handler returns from a copy just as well.

use core::ffi::c_int;

#[cfg(target_arch = "aarch64")]
#[macro_use]
mod aarch64;
#[cfg(target_arch = "aarch64")]
use aarch64 as processor;

#[cfg(target_arch = "x86_64")]
#[macro_use]
mod x86_64;
#[cfg(target_arch = "x86_64")]
use x86_64 as processor;

/// Of the saved vector registers, which a copy has to keep.
const ALIGNMENT: usize = 64;

/// The registers at the first instruction of a handler, in the order that `signal_entry!` passes them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SignalFrame {
    pub number: c_int,
    pub info: *mut libc::siginfo_t,
    pub context: *mut libc::ucontext_t,
    /// The stack pointer, where the frame starts.
    pub start: usize,
    pub frame_pointer: usize,
    /// The return address, on a processor that keeps it in a register.
    pub link: usize,
}

impl SignalFrame {
    /// False if another handler has called this one as a function.
    pub fn is_from_kernel(&self) -> bool {
        processor::is_from_kernel(self)
    }

    /// Where a copy would start that has to end at or below `top`. `end` is that of the stack which holds this frame.
    pub fn start_below(&self, end: usize, top: usize) -> usize {
        self.start.wrapping_add(top.wrapping_sub(end) & !(ALIGNMENT - 1))
    }

    /// # Safety
    /// The frame must be the kernel's, with nothing else between it and `end`, and `start` from [`Self::start_below`]
    /// for a stack that is free there.
    pub unsafe fn copy_to(&self, end: usize, start: usize) -> Self {
        let distance = start.wrapping_sub(self.start);
        let (info, context) = (self.info.wrapping_byte_add(distance), self.context.wrapping_byte_add(distance));
        let mut copy = Self { info, context, start, ..*self };
        // SAFETY: the caller's promise. Not `memcpy`, which a sanitizer would check, and from the top down, so that a
        // full stack faults on its guard page and not beyond.
        unsafe {
            for word in (0..(end - self.start) / 8).rev() {
                (start as *mut u64).add(word).write_volatile((self.start as *const u64).add(word).read_volatile());
            }
            processor::shift_pointers(&mut copy, distance);
        }
        copy
    }

    /// Leaves the calling handler for good: switches to this frame, sets the mask, and goes on as `handler`.
    ///
    /// # Safety
    /// The frame must be the kernel's or a copy, and `handler` a signal handler.
    pub unsafe fn enter(&self, handler: usize, mask: u64) -> ! {
        // SAFETY: the caller's promise.
        unsafe { processor::enter(self, handler, &mask) }
    }
}
