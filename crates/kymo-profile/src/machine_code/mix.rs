//! Sums samples by the kind of instruction that they are due to, and by that instruction's loop.

use std::collections::BTreeMap;

use kymo_symbols::loops::Width;

use super::decoded::{DecodedFunctions, InstructionId, LoopId};

/// The amounts are in any one unit. An instruction may count both as a vector one and as one of the other kinds.
#[derive(Clone, Default)]
pub struct Mix {
    pub all: f64,
    pub vector: f64,
    /// Less the divides and atomics that use memory, which are slow for reasons of their own.
    pub memory: f64,
    pub divide: f64,
    pub atomic: f64,
    pub by_loop: BTreeMap<LoopId, f64>,
}

impl Mix {
    pub fn add(&mut self, code: &DecodedFunctions, cause: InstructionId, amount: u64) {
        let (work, in_loop, amount) = (code.instruction(cause).work, code.loop_of(cause), amount as f64);
        // Scalar code too copies, negates and shuffles whole registers.
        let is_in_vector_loop = in_loop.is_some_and(|id| code.machine_loop(id).width != Width::Scalar);
        let is_vector = work.width != Width::Scalar && (work.arithmetic.is_some() || is_in_vector_loop);
        let only_if = |is_counted: bool| if is_counted { amount } else { 0.0 };
        self.all += amount;
        self.vector += only_if(is_vector);
        self.memory += only_if(work.uses_memory && !work.is_divide && !work.is_atomic);
        self.divide += only_if(work.is_divide);
        self.atomic += only_if(work.is_atomic);
        if let Some(id) = in_loop {
            *self.by_loop.entry(id).or_default() += amount;
        }
    }

    pub fn hottest_loop(&self) -> Option<LoopId> {
        self.by_loop.iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|(&id, _)| id)
    }

    /// Of one of the fields. `None` if there are no samples.
    pub fn share(&self, amount: f64) -> Option<f64> {
        (self.all > 0.0).then(|| amount / self.all)
    }
}
