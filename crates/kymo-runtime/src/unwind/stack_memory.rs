//! Reading a stack without trusting the addresses: a wrong unwind rule must not crash the program.

use core::ops::Range;

use rustix::fd::BorrowedFd;

use crate::arch::register::{COUNT, STACK_POINTER};
use crate::arch::{PAGE_BYTES, RED_ZONE_BYTES};
use crate::os::memory;

pub struct StackMemory<'a> {
    /// The part of the thread's stack that is in use, which needs no check.
    trusted: Range<u64>,
    /// For coroutine and signal stacks: the page last found readable.
    checked_page: u64,
    /// For another thread's stack, which may be unmapped between a check and a read: the process's `mem` file.
    file: Option<BorrowedFd<'a>>,
}

impl<'a> StackMemory<'a> {
    pub fn new(own_stack: Range<u64>, registers: &[u64; COUNT]) -> Self {
        let lowest = registers.get(usize::from(STACK_POINTER)).unwrap_or(&0).saturating_sub(RED_ZONE_BYTES);
        let trusted = if own_stack.contains(&lowest) { lowest..own_stack.end } else { 0..0 };
        Self { trusted, checked_page: u64::MAX, file: None }
    }

    pub fn through(file: BorrowedFd<'a>) -> Self {
        Self { trusted: 0..0, checked_page: u64::MAX, file: Some(file) }
    }

    #[inline(always)]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        if !address.is_multiple_of(8) {
            None
        } else if self.trusted.contains(&address) || self.file.is_none() && self.check_page(address) {
            // SAFETY: aligned, and in this thread's live stack or in a page that was just found readable.
            Some(unsafe { (address as *const u64).read_volatile() })
        } else {
            self.file.and_then(|_| self.bytes(address)).map(u64::from_ne_bytes)
        }
    }

    /// From anywhere, code included.
    #[cold]
    pub fn bytes<const BYTES: usize>(&self, address: u64) -> Option<[u8; BYTES]> {
        let Some(file) = self.file else { return memory::read(address) };
        let mut bytes = [0; BYTES];
        (rustix::io::pread(file, &mut bytes[..], address) == Ok(BYTES)).then_some(bytes)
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
