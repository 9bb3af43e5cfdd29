//! One frame of a stack that is being named.

use kymo_job::{Code, Instruction, Location};

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub at: Instruction,
    /// Its function, then those inlined into it. Empty for kymo's own code.
    pub locations: &'a [Location],
}

pub fn frames<'a>(stack: &[Instruction], code: &'a Code) -> Vec<Frame<'a>> {
    code.tail_callers.restore(stack.iter().copied()).map(|at| Frame { at, locations: code.locations(at) }).collect()
}

/// The locations of each frame that has any.
pub fn named<'a>(frames: &[Frame<'a>]) -> Vec<&'a [Location]> {
    frames.iter().map(|frame| frame.locations).filter(|locations| !locations.is_empty()).collect()
}
