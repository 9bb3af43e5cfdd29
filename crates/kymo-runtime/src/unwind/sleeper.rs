//! Walking the stack of another thread, of which the kernel tells only the stack and instruction pointers.

use super::{Stack, Unwinder, arch, modules, rule};
use crate::arch::register::{COUNT, RETURN_ADDRESS, STACK_POINTER};
use crate::os::stack::StackBounds;
use crate::recorder::Image;

impl Unwinder {
    /// The result means nothing if the thread has run meanwhile. `None` if a library was unloaded.
    pub fn walk_sleeper(&mut self, image: &Image, stack_pointer: u64, instruction_pointer: u64) -> Option<Stack<'_>> {
        let mut registers = [0; COUNT];
        rule::set(&mut registers, STACK_POINTER, stack_pointer);
        rule::set(&mut registers, RETURN_ADDRESS, instruction_pointer);
        let generation = modules::generation()?;
        // SAFETY: with its bounds unknown, the stack is read only through the kernel.
        let stack = unsafe {
            self.walk_through(image, registers, StackBounds::UNKNOWN, |at| {
                arch::complete_sleeper(image, &at.entry.rule, at.address, at.registers, at.memory)
            })
        };
        (modules::generation() == Some(generation)).then_some(stack)
    }
}
