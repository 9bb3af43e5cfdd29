//! Finds the `do` of a Fortran loop that GCC has vectorised.
//!
//! The new loop's branch has no line of its own, and so takes that of the body's last statement. What is left of the `do`
//! is its test for an empty range, which compares signed numbers where the vectoriser's own tests do not, and the code
//! that sets its variable for the remaining iterations.

use super::Loop;
use super::decoded::Decoded;
use super::source::{Frames, is_same_copy};
use crate::filters::is_fortran_file;

/// How many instructions after a loop are searched for that code.
const MOST_SEARCHED: usize = 128;

/// The line for loop `number`, where that is not the one in its frames. `bodies` has each loop's own instructions.
pub fn line(code: &Decoded, loops: &[Loop], bodies: &[Vec<usize>], number: usize, frames: &mut Frames) -> Option<u32> {
    let own = &loops[number].frames;
    let (depth, statement) = (own.len().checked_sub(1)?, own.last()?);
    let last = statement.line.filter(|_| statement.file.as_deref().is_some_and(is_fortran_file))?;
    let mut line_of = |index: usize| {
        let at = frames.at(code.instructions[index].range.start);
        (is_same_copy(&at, own, depth) && at[depth].file == statement.file).then(|| at[depth].line)?
    };
    let is_work = |index: &usize| {
        let operation = &code.operations[*index];
        operation.work.arithmetic.is_some() || operation.access.is_some_and(|access| access.is_store)
    };
    let body = Vec::from_iter(bodies[number].iter().copied().filter(is_work).filter_map(&mut line_of));
    let first = body.iter().copied().min().filter(|&first| first <= last)?;

    let following = after(code, &loops[number], loops, &bodies[number]);
    let tests = (0..code.operations.len()).filter(|&index| code.operations[index].is_signed_branch);
    let tests = tests.filter(|index| !following.contains(index));
    let tested = tests.filter_map(&mut line_of).filter(|&line| line <= first).max();
    let resumed = following.into_iter().filter_map(&mut line_of).filter(|&line| line < first).max();
    // An array assignment has the test on its own line, and a loop with constant bounds has no such code.
    let Some(found) = tested.max(resumed) else { return Some(first) };
    let mut around = std::iter::successors(loops[number].parent, |&outer| loops[outer].parent);
    let mut statements = bodies.iter().flatten().copied().filter(is_work).filter_map(line_of);
    let is_anothers = around.any(|outer| loops[outer].frames.get(depth).is_some_and(|it| it.line == Some(found)))
        || statements.any(|line| found < line && line < first);
    Some(if is_anothers { first } else { found })
}

/// The instructions that follow a loop, short of the next iteration of the one around it.
fn after(code: &Decoded, own: &Loop, loops: &[Loop], body: &[usize]) -> Vec<usize> {
    let outer_header = own.parent.map(|outer| loops[outer].header);
    let is_after = |index: &usize| {
        body.binary_search(index).is_err() && Some(code.instructions[*index].range.start) != outer_header
    };
    let successors = |&index: &usize| code.graph.successors[index].iter().copied().filter(is_after);
    let mut found = Vec::from_iter(body.iter().flat_map(successors));
    for next in 0..MOST_SEARCHED {
        let Some(index) = found.get(next) else { break };
        let unseen = Vec::from_iter(successors(index).filter(|index| !found.contains(index)));
        found.extend(unseen);
    }
    found
}
