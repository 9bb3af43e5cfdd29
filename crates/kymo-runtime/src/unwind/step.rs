//! One step of a walk, from a frame to the one before it.

use super::arch;
use super::rule::{Kind, Rule};
use super::stack_memory::StackMemory;
use crate::arch::register::COUNT;

#[derive(PartialEq)]
pub enum Step {
    Caller,
    Interrupted,
    Root,
    Lost,
}

impl Rule {
    #[inline]
    pub fn step(&self, registers: &mut [u64; COUNT], memory: &mut StackMemory, was_interrupted: bool) -> Step {
        let stepped = match self.kind {
            Kind::Root => return Step::Root,
            Kind::Unknown => {
                memory.trust_nothing();
                arch::guess(registers, memory, was_interrupted)
            }
            Kind::Call | Kind::Signal => arch::leave_frame(self, registers, memory),
        };
        match stepped {
            None => Step::Lost,
            Some(()) if self.kind == Kind::Signal => Step::Interrupted,
            Some(()) => Step::Caller,
        }
    }
}
