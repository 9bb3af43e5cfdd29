//! Which instruction a sample is due to. An interrupt waits for the slow instruction to finish, and so finds the thread
//! at a later one.

use super::decoded::Decoded;
use super::graph::Nest;
use crate::machine_code::Flow;
use crate::operation::{Registers, Work};

/// Processors retire at least four instructions at once: the slow one, and these.
const MOST_RETIRED_WITH_IT: usize = 3;

/// The instruction that ran just before. Where that was a counter's update or the like, which had long been done, it is
/// the one before those whose result `landed` was waiting for.
pub fn cause(code: &Decoded, nest: &Nest, landed: usize) -> usize {
    let mut earlier = std::iter::successors(Some(landed), |&later| previous(code, nest, later)).skip(1).peekable();
    let Some(&just_before) = earlier.peek() else { return landed };
    let mut read_between = Registers::NONE;
    for index in earlier.take(1 + MOST_RETIRED_WITH_IT) {
        let operation = &code.operations[index];
        if operation.work != Work::default() {
            let is_awaited = operation.writes.overlaps(code.operations[landed].reads);
            return if is_awaited && !operation.writes.overlaps(read_between) { index } else { just_before };
        }
        read_between |= operation.reads;
    }
    just_before
}

/// Of several, the one in the same loop has run most often, and then the one that falls through.
fn previous(code: &Decoded, nest: &Nest, later: usize) -> Option<usize> {
    let likelihood = |&index: &usize| {
        (nest.loop_of[index] == nest.loop_of[later], code.instructions[index].flow != Flow::Padding, index + 1 == later)
    };
    code.graph.predecessors[later].iter().copied().max_by_key(likelihood)
}
