//! Puts back the frames that tail calls leave out of a stack.
//!
//! A call instruction names its function. If the next frame is in another, that function has left by a jump.

use std::ops::Range;

use kymo_symbols::TailCalls;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::job::{BinaryId, Instruction};
use crate::location::{FunctionId, Location};

/// Functions may jump to each other in a circle.
const LONGEST_CHAIN: usize = 4;

/// The functions that may leave by a jump.
#[derive(Clone, Default)]
pub struct TailCallers {
    by_call: FxHashMap<Instruction, Callee>,
    /// The instructions that are in one of them.
    inside: FxHashMap<Instruction, FunctionId>,
}

#[derive(Clone)]
struct Callee {
    function: FunctionId,
    binary: BinaryId,
    entry: u64,
    /// The function that each enters, and its address. Jumps on one line go by the first one's.
    jumps: Vec<(Range<u64>, u64)>,
}

impl TailCallers {
    pub(crate) fn new(
        calls: Vec<(BinaryId, u64, TailCalls)>,
        locations: &FxHashMap<Instruction, Vec<Location>>,
    ) -> Self {
        let callee = |(binary, call, TailCalls { entry, jumps }): (_, _, TailCalls)| {
            let at = |address| locations.get(&Instruction::At(binary, address));
            let first_like = |address| jumps.iter().map(|it| it.address).find(|&it| at(it) == at(address));
            let jumps = jumps.iter().filter_map(|jump| Some((jump.into.clone(), first_like(jump.address)?))).collect();
            Some((
                Instruction::At(binary, call),
                Callee { function: at(entry)?.first()?.function, binary, entry, jumps },
            ))
        };
        let by_call = FxHashMap::from_iter(calls.into_iter().filter_map(callee));
        let functions = FxHashSet::from_iter(by_call.values().map(|callee| callee.function));
        let inside = locations.iter().filter_map(|(&at, locations)| Some((at, locations.first()?.function)));
        Self { by_call, inside: inside.filter(|(_, function)| functions.contains(function)).collect() }
    }

    /// The stack, root first, with the jump of each function that is known to have left it.
    pub fn restore(&self, stack: impl Iterator<Item = Instruction>) -> impl Iterator<Item = Instruction> {
        let mut previous = None;
        stack.flat_map(move |next| {
            let first = previous.replace(next).and_then(|call| self.jump_between(call, next));
            std::iter::successors(first, move |&jump| self.jump_between(jump, next)).take(LONGEST_CHAIN).chain([next])
        })
    }

    /// The jump by which the function that `call` entered has led to `next`. Where several lines could have, its entry.
    fn jump_between(&self, call: Instruction, next: Instruction) -> Option<Instruction> {
        let Callee { function, binary, entry, jumps } = self.by_call.get(&call)?;
        if next == Instruction::Elided || self.inside.get(&next) == Some(function) {
            return None;
        }
        let leads_there =
            |into: &Range<u64>| matches!(next, Instruction::At(of, at) if of == *binary && into.contains(&at));
        let is_any_direct = jumps.iter().any(|(into, _)| leads_there(into));
        let mut possible = jumps.iter().filter(|(into, _)| !is_any_direct || leads_there(into)).map(|jump| jump.1);
        let only = possible.next().filter(|&first| possible.all(|other| other == first));
        Some(Instruction::At(*binary, only.unwrap_or(*entry)))
    }
}
