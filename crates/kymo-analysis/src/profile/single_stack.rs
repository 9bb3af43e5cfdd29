//! Names one stack at a time, for views of a moment.

use rustc_hash::FxHashMap;

use super::{mpi_calls, scaffolding};
use crate::code::{Code, FunctionId, Location};
use crate::job::Instruction;

pub struct StackNamer {
    pub code: Code,
    incomplete: Location,
    folds: FxHashMap<FunctionId, Location>,
}

/// Root first, and never empty.
pub struct NamedStack {
    pub locations: Vec<Location>,
    /// Whether it ends in an MPI call, whose inner frames are left out.
    pub is_in_mpi: bool,
}

impl StackNamer {
    pub fn new(mut code: Code) -> Self {
        Self { incomplete: code.sourceless("[incomplete]", None), folds: mpi_calls::folds(&mut code), code }
    }

    pub fn name(&self, stack: impl Iterator<Item = Instruction>, reached_root: bool) -> NamedStack {
        let frames: Vec<&[Location]> = stack.map(|at| self.code.locations(at)).filter(|it| !it.is_empty()).collect();
        let mut locations = match reached_root && !frames.is_empty() {
            true => scaffolding::strip(&frames, &self.code),
            false => [&[self.incomplete], &frames.concat()[..]].concat(),
        };
        let call = locations.iter().enumerate().find_map(|(depth, at)| Some((depth, *self.folds.get(&at.function)?)));
        if let Some((depth, call)) = call {
            locations.splice(depth.., [call]);
        }
        NamedStack { locations, is_in_mpi: call.is_some() }
    }
}
