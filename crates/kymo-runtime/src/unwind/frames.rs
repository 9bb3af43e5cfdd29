//! The one loop that goes from a frame to its caller.

use core::ops::ControlFlow;

use super::cache::{Cache, Entry};
use super::rule;
use super::stack_memory::StackMemory;
use super::step::Step;
use crate::arch::register::{COUNT, RETURN_ADDRESS};

/// Bounds the time in the handler. A deeper stack counts as incomplete.
const MAX_WALK: usize = 1 << 17;

/// A frame that is about to be left.
pub struct Visit<'a, 'memory> {
    /// 0 for the leaf.
    pub depth: usize,
    pub address: u64,
    pub entry: &'a Entry,
    pub registers: &'a mut [u64; COUNT],
    pub memory: &'a mut StackMemory<'memory>,
}

/// Shows `visit` each frame from the leaf on, and says whether it reached the root. Safe in a signal handler.
///
/// `fill` does [`Cache::fill`], on a stack that has room for it.
#[inline(always)]
pub fn walk(
    cache: &mut Cache,
    mut registers: [u64; COUNT],
    mut memory: StackMemory,
    fill: impl Fn(&mut Cache, u64, bool) -> Option<&Entry>,
    mut visit: impl FnMut(Visit) -> ControlFlow<()>,
) -> bool {
    cache.forget_if_stale();
    let mut was_interrupted = true;
    for depth in 0..MAX_WALK {
        // A return address may belong to the next function, if the call never returns.
        let address = rule::get(&registers, RETURN_ADDRESS).wrapping_sub(u64::from(!was_interrupted));
        let found = match cache.get(address) {
            None => fill(cache, address, depth == 0),
            known => known,
        };
        let Some(entry) = found else { break };
        if visit(Visit { depth, address, entry, registers: &mut registers, memory: &mut memory }).is_break() {
            break;
        }
        match entry.rule.step(&mut registers, &mut memory, was_interrupted) {
            Step::Caller => was_interrupted = false,
            Step::Interrupted => was_interrupted = true,
            ending => return ending == Step::Root,
        }
    }
    false
}
