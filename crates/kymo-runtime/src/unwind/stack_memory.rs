//! Reading a stack without trusting the addresses: a wrong unwind rule must not crash the program.

use core::ops::Range;

use crate::arch::register::{COUNT, STACK_POINTER};
use crate::arch::{PAGE_BYTES, RED_ZONE_BYTES};
use crate::os::memory;

pub struct StackMemory {
    /// The part of the thread's stack that is in use, which needs no check.
    trusted: Range<u64>,
    /// For coroutine and signal stacks: the page last found readable.
    checked_page: u64,
}

impl StackMemory {
    pub fn new(own_stack: Range<u64>, registers: &[u64; COUNT]) -> Self {
        let lowest = super::rule::get(registers, STACK_POINTER).saturating_sub(RED_ZONE_BYTES);
        Self { trusted: if own_stack.contains(&lowest) { lowest..own_stack.end } else { 0..0 }, checked_page: u64::MAX }
    }

    #[inline(always)]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        let is_readable = address.is_multiple_of(8) && (self.trusted.contains(&address) || self.check_page(address));
        // SAFETY: aligned, and in this thread's live stack or in a page that was just found readable.
        is_readable.then(|| unsafe { (address as *const u64).read_volatile() })
    }

    #[cold]
    fn check_page(&mut self, address: u64) -> bool {
        let page = address / PAGE_BYTES as u64;
        if page != self.checked_page && memory::is_readable(address) {
            self.checked_page = page;
        }
        page == self.checked_page
    }
}
