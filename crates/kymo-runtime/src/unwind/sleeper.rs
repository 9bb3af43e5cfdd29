//! Walking the stack of another thread, of which the kernel tells only the stack and instruction pointers.

use super::{Stack, Unwinder, arch, modules, rule};
use crate::arch::register::{COUNT, RETURN_ADDRESS, STACK_POINTER};
use crate::recorder::Image;

impl Unwinder {
    /// The result means nothing if the thread has run meanwhile. `None` if a library was unloaded.
    pub fn walk_sleeper(&mut self, image: &Image, stack: u64, next: u64) -> Option<Stack<'_>> {
        let mut registers = [0; COUNT];
        rule::set(&mut registers, STACK_POINTER, stack);
        rule::set(&mut registers, RETURN_ADDRESS, next);
        let generation = modules::generation()?;
        let stack = self.walk_through(image, registers, 0..0, |at| {
            arch::complete_sleeper(image, &at.entry.rule, at.address, at.registers, at.memory)
        });
        (modules::generation() == Some(generation)).then_some(stack)
    }
}
