//! Gives a stack to a sleep that ended while it was being walked. To drop those would slight the shortest sleeps.
//!
//! The thread may have overwritten its stack by then, so the walk is believed only if it repeats an undisturbed one.

use kymo_format::scatter;
use kymo_format::stack::{Frame, MAX_DEPTH};
use zerocopy::{FromZeros, IntoBytes};

use crate::unwind::Stack;

const SLOTS: usize = 32;
const STACKS_A_PLACE: usize = 4;

/// Where the kernel says that a thread sleeps. Several stacks can end in one place.
#[derive(Clone, Copy, PartialEq, FromZeros)]
pub struct Place {
    pub stack_pointer: u64,
    pub instruction_pointer: u64,
}

#[derive(FromZeros)]
pub struct KnownStacks([Known; SLOTS]);

#[derive(FromZeros)]
#[repr(C)]
struct Known {
    place: Place,
    /// Of the different stacks that were found there, newest first, or 0.
    checksums: [u64; STACKS_A_PLACE],
    /// The newest of them.
    reached_root: bool,
    depth: usize,
    frames: [Frame; MAX_DEPTH],
}

pub fn checksum(stack: &Stack) -> u64 {
    let add = |sum, frame: &Frame| scatter(sum ^ frame.as_bytes().try_into().map_or(0, u64::from_ne_bytes));
    stack.frames.iter().fold(0, add).max(1)
}

impl KnownStacks {
    fn slot(&mut self, place: Place) -> Option<&mut Known> {
        self.0.get_mut((scatter(place.stack_pointer ^ place.instruction_pointer) >> 32) as usize % SLOTS)
    }

    /// Of a thread that slept throughout the walk.
    pub fn remember(&mut self, place: Place, stack: &Stack) {
        let (Some(known), checksum) = (self.slot(place), checksum(stack)) else { return };
        if core::mem::replace(&mut known.place, place) != place {
            known.checksums = [0; STACKS_A_PLACE];
        }
        if !known.checksums.contains(&checksum) {
            let [a, b, c, _] = known.checksums;
            (known.checksums, known.reached_root, known.depth) =
                ([checksum, a, b, c], stack.reached_root, stack.frames.len());
            known.frames.iter_mut().zip(stack.frames).for_each(|(kept, &frame)| *kept = frame);
        }
    }

    /// The stack of a sleep whose walk was disturbed, if there is no doubt of it.
    pub fn recognise<'a>(&'a mut self, place: Place, walked: Stack<'a>) -> Option<Stack<'a>> {
        let known = self.slot(place).filter(|known| known.place == place)?;
        if known.checksums.contains(&checksum(&walked)) {
            return Some(walked);
        }
        let only = Stack { frames: known.frames.get(..known.depth)?, reached_root: known.reached_root };
        (known.checksums[1] == 0).then_some(only)
    }
}
