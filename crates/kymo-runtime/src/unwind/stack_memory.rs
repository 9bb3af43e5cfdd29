//! Reading a stack without trusting the addresses: a wrong unwind rule must not crash the program.

use core::ops::Range;

use crate::arch::RED_ZONE_BYTES;
use crate::arch::register::{COUNT, STACK_POINTER};
use crate::os::foreign_memory;
use crate::os::stack::StackBounds;

/// A divisor of the page size, so that a window is readable whole or not at all.
const WINDOW_WORDS: usize = 128;
const WINDOW_BYTES: u64 = 8 * WINDOW_WORDS as u64;

/// Room for a piece of a stack that cannot be read directly.
#[derive(zerocopy::FromZeros)]
pub struct Window([u64; WINDOW_WORDS]);

pub struct StackMemory<'a> {
    /// The part of the thread's stack that is in use, which no other thread can take away.
    trusted: Range<u64>,
    /// The kernel copies anything else: coroutines' and signals' stacks, other threads', and wherever a guess leads.
    window: &'a mut Window,
    window_start: Option<u64>,
}

impl<'a> StackMemory<'a> {
    /// # Safety
    /// Unless `own_stack` is unknown, `registers` must be those of a frame of the calling thread that outlives the
    /// result.
    pub unsafe fn new(own_stack: StackBounds, registers: &[u64; COUNT], window: &'a mut Window) -> Self {
        let lowest = registers.get(usize::from(STACK_POINTER)).unwrap_or(&0).saturating_sub(RED_ZONE_BYTES);
        let trusted = if own_stack.contains(lowest) { lowest..own_stack.range().end } else { 0..0 };
        Self { trusted, window, window_start: None }
    }

    /// Before a guess, which may lead to a guard page that the program keeps inside its own stack.
    pub fn trust_nothing(&mut self) {
        self.trusted = 0..0;
    }

    #[inline(always)]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        if !address.is_multiple_of(8) {
            None
        } else if self.trusted.contains(&address) {
            // SAFETY: aligned, and in this thread's live stack.
            Some(unsafe { (address as *const u64).read_volatile() })
        } else {
            self.word_through_window(address)
        }
    }

    /// From anywhere, code included.
    #[cold]
    pub fn bytes<const BYTES: usize>(&self, address: u64) -> Option<[u8; BYTES]> {
        foreign_memory::read(address)
    }

    #[cold]
    fn word_through_window(&mut self, address: u64) -> Option<u64> {
        let start = address - address % WINDOW_BYTES;
        if self.window_start.take() != Some(start) {
            foreign_memory::read_into(start, zerocopy::IntoBytes::as_mut_bytes(&mut self.window.0))?;
        }
        self.window_start = Some(start);
        self.window.0.get((address - start) as usize / 8).copied()
    }
}
