//! Remembers what walks of the thread's own stack came to, so that a hot wrapper need not walk again.
//!
//! A walk's course depends only on the stack pointer and on a few words of the stack: the return addresses, and the
//! frame pointers that a rule relies on. Where those are the same as before, so is the result.

use core::ops::ControlFlow;

use kymo_format::stack::Frame;

use super::arch::{may_be_unoptimised, return_address_place};
use super::frames::Visit;
use super::modules::{self, SeenGeneration};
use super::rule::{self, Kind, Rule, Saved};
use super::site::CallerWalker;
use crate::arch::register::{FRAME_POINTER, STACK_POINTER};
use crate::os::map::Map;
use crate::os::stack::StackBounds;
use crate::recorder::Image;

const MOST_WORDS: usize = 44;
const SHAPE_BITS: u32 = 7;
/// Recursion can make any number of stacks.
const MOST_RESULTS: usize = 1 << 15;

/// Where the words lie that one walk depended on.
#[derive(Clone, Copy, zerocopy::FromZeros)]
pub struct Shape {
    stack_pointer: u64,
    /// Just past the highest word.
    end: u64,
    /// More than there is room for, if the walk cannot be remembered.
    count: u32,
    /// From the stack pointer.
    offsets: [u32; MOST_WORDS],
}

#[derive(zerocopy::FromZeros)]
pub struct WalkMemo {
    /// The last one for each stack pointer. Calls from one function all have the same.
    shapes: [Shape; 1 << SHAPE_BITS],
    /// By a hash of a shape and its words.
    results: Map<u32>,
    generation: SeenGeneration,
}

fn slot_of(stack_pointer: u64) -> usize {
    (kymo_format::scatter(stack_pointer) >> (u64::BITS - SHAPE_BITS)) as usize
}

impl WalkMemo {
    /// # Safety
    /// `stack_pointer` must be that of a live frame of the thread whose stack `own_stack` is.
    #[inline(always)]
    pub unsafe fn recall(&mut self, stack_pointer: u64, own_stack: StackBounds) -> Option<u32> {
        if self.generation.update() {
            self.results.clear();
        }
        let shape = self.shapes.get(slot_of(stack_pointer)).filter(|shape| shape.stack_pointer == stack_pointer)?;
        // SAFETY: the caller's promise.
        self.results.get(unsafe { shape.hash(own_stack) }?).copied()
    }

    /// # Safety
    /// As for [`Self::recall`], of the stack pointer that `shape` was made for.
    pub unsafe fn remember(&mut self, shape: &Shape, own_stack: StackBounds, result: u32) {
        // SAFETY: the caller's promise.
        if let Some(hash) = unsafe { shape.hash(own_stack) }
            && let Some(place) = self.shapes.get_mut(slot_of(shape.stack_pointer))
        {
            if self.results.len() == MOST_RESULTS {
                self.results.clear();
            }
            *place = *shape;
            self.results.insert(hash, result);
        }
    }
}

impl Shape {
    /// Shows `visit` each frame from the caller's own on, with whether it looks unoptimised. `stack_pointer` is that of one of
    /// kymo's own frames, always the same one, from which on the words matter.
    #[inline(always)]
    pub fn of_walk(
        walker: &mut CallerWalker,
        image: &Image,
        stack_pointer: u64,
        mut visit: impl FnMut(Frame, bool) -> ControlFlow<()>,
    ) -> Self {
        let mut shape = Self { stack_pointer, end: stack_pointer, count: 0, offsets: [0; MOST_WORDS] };
        let (mut callee, mut frame_pointer_place, mut is_cut_short) = (None::<Rule>, None, false);
        let reached_root = walker.walk_frames(image, |Visit { entry, registers, .. }| {
            if let Some(Rule { kind, saved: [_, frame_pointer, ..], .. }) = callee {
                frame_pointer_place = match frame_pointer {
                    Saved::Unchanged => frame_pointer_place,
                    Saved::AtFrameAddress(offset) => {
                        Some(rule::get(registers, STACK_POINTER).wrapping_add_signed(offset.into()))
                    }
                    _ => None,
                };
                match return_address_place(registers) {
                    place if kind == Kind::Call && place < stack_pointer => {}
                    place => shape.add(Some(place).filter(|_| kind == Kind::Call)),
                }
            }
            let base = entry.rule.frame_address;
            let flow = visit(entry.frame, may_be_unoptimised(&entry.rule));
            is_cut_short = flow.is_break();
            // kymo's own frames are of fixed size.
            let is_own = || modules::by_id(entry.frame.module()).is_some_and(|module| module.is_runtime());
            let is_fixed = base.register == STACK_POINTER && !base.is_indirect;
            if !is_cut_short && entry.rule.kind == Kind::Call && !is_fixed && !is_own() {
                shape.add(frame_pointer_place.filter(|_| base.register == FRAME_POINTER && !base.is_indirect));
            }
            callee = Some(entry.rule);
            flow
        });
        if !reached_root && !is_cut_short {
            shape.add(None);
        }
        shape
    }

    /// `None` stands for something that the walk depended on and that is no word of the stack.
    fn add(&mut self, place: Option<u64>) {
        let offset = place.and_then(|place| u32::try_from(place.checked_sub(self.stack_pointer)?).ok());
        match (offset.filter(|offset| offset.is_multiple_of(8)), self.offsets.get_mut(self.count as usize)) {
            (Some(offset), Some(free)) => {
                (*free, self.count) = (offset, self.count + 1);
                self.end = self.end.max(self.stack_pointer + u64::from(offset) + 8);
            }
            _ => self.count = u32::MAX,
        }
    }

    /// # Safety
    /// As for [`WalkMemo::remember`].
    #[inline(always)]
    unsafe fn hash(&self, own_stack: StackBounds) -> Option<u64> {
        let is_inside = own_stack.contains(self.stack_pointer) && self.end <= own_stack.range().end;
        let offsets = self.offsets.get(..self.count as usize).filter(|_| is_inside)?;
        Some(offsets.iter().fold(self.stack_pointer, |hash, &offset| {
            // SAFETY: it is aligned, and in the used part of the thread's stack.
            let word = unsafe { ((self.stack_pointer + u64::from(offset)) as *const u64).read_volatile() };
            kymo_format::scatter(hash.rotate_left(29) ^ word ^ u64::from(offset).rotate_right(19))
        }))
    }
}
