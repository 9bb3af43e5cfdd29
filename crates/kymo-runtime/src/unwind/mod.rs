//! Walking a stack from `.eh_frame`, in a signal handler, with no frame pointers needed.

mod cache;
mod eh_frame;
mod elf;
mod maps;
pub mod modules;
mod rule;
pub mod site;
mod sleeper;
mod stack_memory;

use core::ops::Range;

use kymo_format::sample::{Frame, MAX_DEPTH};

use crate::arch::register::{COUNT, RETURN_ADDRESS};
use crate::recorder::Image;
use cache::Cache;
use rule::{Rule, Step};
use stack_memory::StackMemory;

/// Bounds the time in the handler. A deeper stack counts as incomplete.
const MAX_WALK: usize = 1 << 17;
/// Of a stack too deep to store, this many frames at the root are kept. The rest of the room goes to the leaf's end.
const ROOT_FRAMES: usize = 256;

/// One thread's unwinding state. All zeros is a valid value.
pub struct Unwinder {
    cache: Cache,
    /// Filled from the end, so that a stack reads root first.
    frames: [Frame; MAX_DEPTH],
}

pub struct Stack<'a> {
    pub frames: &'a [Frame],
    pub reached_root: bool,
}

impl Unwinder {
    /// `own_stack` is the thread's stack: readable from the stack pointer up.
    pub fn walk(&mut self, image: &Image, registers: [u64; COUNT], own_stack: Range<u64>) -> Stack<'_> {
        self.walk_through(image, registers, StackMemory::new(own_stack, &registers), |_, _, _, _| {})
    }

    /// Before each step, `complete` is given the frame's rule and address, and may fill in registers.
    #[inline(always)]
    fn walk_through(
        &mut self,
        image: &Image,
        mut registers: [u64; COUNT],
        mut memory: StackMemory,
        mut complete: impl FnMut(&Rule, u64, &mut [u64; COUNT], &mut StackMemory),
    ) -> Stack<'_> {
        self.cache.forget_if_stale();
        let (mut depth, mut was_interrupted, mut reached_root) = (0, true, false);
        while depth < MAX_WALK {
            let next_instruction = rule::get(&registers, RETURN_ADDRESS);
            // A return address may belong to the next function, if the call never returns.
            let address = next_instruction.wrapping_sub(u64::from(!was_interrupted));
            let Some(entry) = self.cache.entry(image, address, depth == 0) else { break };
            if let Some(place) = self.frames.get_mut(place_of(depth)) {
                *place = entry.frame;
            }
            depth += 1;
            complete(&entry.rule, address, &mut registers, &mut memory);
            match entry.rule.step(&mut registers, &mut memory, was_interrupted) {
                Step::Caller => was_interrupted = false,
                Step::Interrupted => was_interrupted = true,
                ending => {
                    reached_root = ending == Step::Root;
                    break;
                }
            }
        }
        if depth > MAX_DEPTH {
            if let Some(root_end) = self.frames.get_mut(..ROOT_FRAMES) {
                root_end.rotate_left(place_of(depth - 1));
            }
            if let Some(cut) = self.frames.get_mut(ROOT_FRAMES) {
                *cut = Frame::ELIDED;
            }
        }
        Stack { frames: self.frames.get(MAX_DEPTH.saturating_sub(depth)..).unwrap_or_default(), reached_root }
    }
}

/// Past the last place, frames go round and round the first [`ROOT_FRAMES`] places.
#[inline]
fn place_of(depth: usize) -> usize {
    match depth.checked_sub(MAX_DEPTH) {
        None => MAX_DEPTH - 1 - depth,
        Some(excess) => ROOT_FRAMES - 1 - excess % ROOT_FRAMES,
    }
}
