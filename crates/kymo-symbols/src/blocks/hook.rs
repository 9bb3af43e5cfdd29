//! The ways by which a binary's code reaches the coverage hook.

use crate::machine_code::{Flow, Instruction, Operand};
use crate::plt;
use crate::symbolizer::Symbolizer;

const NAME: &str = "__sanitizer_cov_trace_pc";

pub struct CoverageHook {
    /// Its own, and those of its PLT stubs.
    addresses: Vec<u64>,
    /// What `-fno-plt` calls it through.
    slots: Vec<u64>,
}

impl CoverageHook {
    pub fn find(file: &object::File, symbolizer: &Symbolizer) -> Option<Self> {
        let slots = plt::slots(file).into_iter().filter(|&(_, name)| name == NAME).map(|(slot, _)| slot).collect();
        Some(Self { addresses: symbolizer.addresses_of(NAME), slots })
            .filter(|hook| !hook.addresses.is_empty() || !hook.slots.is_empty())
    }

    /// Not true of the jump that a function's last call may become: that leaves no return address to count by.
    pub fn is_called_by(&self, instruction: &Instruction) -> bool {
        match instruction.flow {
            Flow::Call(Operand::Address(address)) => self.addresses.contains(&address),
            Flow::Call(Operand::Slot(slot)) => self.slots.contains(&slot),
            _ => false,
        }
    }
}
