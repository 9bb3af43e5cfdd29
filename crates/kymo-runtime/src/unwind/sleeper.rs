//! Walking the stack of another thread, of which the kernel tells only the stack and instruction pointers.

use rustix::fd::BorrowedFd;

use super::stack_memory::StackMemory;
use super::{Stack, Unwinder, arch, modules, rule};
use crate::arch::register::{COUNT, RETURN_ADDRESS, STACK_POINTER};
use crate::recorder::Image;

impl Unwinder {
    /// `memory` is the process's `mem` file. The result means nothing if the thread has run meanwhile.
    pub fn walk_sleeper(&mut self, image: &Image, memory: BorrowedFd, stack: u64, next: u64) -> Option<Stack<'_>> {
        let mut registers = [0; COUNT];
        rule::set(&mut registers, STACK_POINTER, stack);
        rule::set(&mut registers, RETURN_ADDRESS, next);
        modules::while_pinned(|| {
            self.walk_through(image, registers, StackMemory::through(memory), |at| {
                arch::complete_sleeper(image, &at.entry.rule, at.address, at.registers, at.memory)
            })
        })
    }
}
