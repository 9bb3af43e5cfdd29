//! Follows a thread from one stack to another, as fibers and coroutines make it go.
//!
//! A fiber's regions are open on a thread only while it runs there, and otherwise wait in [`suspended`]. The calls on the
//! thread's own stack wait in their place meanwhile. Its other regions go on, since they are phases of the program.
//!
//! ```text
//!  open regions:   main  "time step"  schedule  │  start of fiber   task   "exchange"
//!  time runs:      no    yes          no        │                   yes    yes
//! ```
//!
//! A switch by `swapcontext` or `longjmp` is seen as it happens. Any other is seen at the next hook, whose address is then
//! far from the newest region's, or at a sample that comes sooner. The stack that an address is on is the first of these:
//!
//! 1. One that has a region near the address.
//! 2. One that has a region near a caller's frame. So a signal handler belongs to the stack that it interrupted.
//! 3. The thread's own, if the outermost frame is within its bounds and is not inside a function's local array.
//! 4. A new fiber's.

use core::ops::ControlFlow::{Break, Continue};

use super::open_region::{OpenRegion, StackPosition};
use super::stack::RegionStack;
use super::suspended;
use crate::os::list::List;
use crate::os::stack::StackBounds;
use crate::recorder::Image;
use crate::unwind::site::CallerWalker;
use crate::{arch, signals};

#[derive(Clone, Copy, PartialEq)]
enum Stack {
    Current,
    /// The thread's own, while it runs a fiber.
    Own,
    /// A fiber's, whose regions are in [`StackFinder::arriving`].
    Suspended,
    New,
}

#[derive(zerocopy::FromZeros)]
pub struct StackFinder {
    /// Whether the thread has made a switch that no wrapper saw.
    switches_unseen: bool,
    arriving: List<OpenRegion>,
    walker: CallerWalker,
}

impl StackFinder {
    pub fn start(&mut self, own_stack: StackBounds) {
        self.switches_unseen = false;
        self.walker.start(own_stack);
    }

    /// Leaves the functions open that can be running when one is entered at `position`.
    pub fn before_entry(&mut self, image: &Image, regions: &mut RegionStack, position: &StackPosition) {
        let (mut stack, is_in_handler) = self.search(image, regions, position.frame, |it| it >= position.frame);
        // A new fiber has the stack of one that was never resumed.
        let oldest = self.arriving.iter().find(|open| open.function != 0);
        if stack == Stack::Suspended && !is_in_handler && oldest.is_some_and(|it| !it.position.encloses(position)) {
            stack = Stack::New;
        }
        self.switch(image, regions, stack, position.frame, None);
        if !is_in_handler {
            regions.close_missed(image, position.frame, |outer| outer.encloses(position));
            note_depth(regions, position.frame);
        }
    }

    /// Makes the open regions those of the stack that a hook is running on.
    #[inline(never)]
    pub fn follow_to(&mut self, image: &Image, regions: &mut RegionStack, stack_pointer: u64) {
        let (stack, is_in_handler) = self.search(image, regions, stack_pointer, |it| it >= stack_pointer);
        self.switch(image, regions, stack, stack_pointer, None);
        if !is_in_handler {
            note_depth(regions, stack_pointer);
        }
    }

    /// For the hooks that are not told where their caller's frame is.
    #[inline(always)]
    pub fn before_named_event(&mut self, image: &Image, regions: &mut RegionStack) {
        let stack_pointer = arch::stack_pointer();
        // A program that raises its limit takes its stack below the bounds that it had.
        let is_on_own_stack = regions.is_own_stack(stack_pointer)
            || (regions.lowest_address..regions.own_stack.range().end).contains(&stack_pointer);
        if regions.fiber_start > 0 || !is_on_own_stack {
            self.follow_to(image, regions, stack_pointer);
        }
    }

    /// In the handler of a sample that interrupted the thread at `stack_pointer`. Code that runs long after a switch
    /// may call no hook.
    pub fn after_sample(&mut self, image: &Image, regions: &mut RegionStack, stack_pointer: u64) {
        if self.switches_unseen {
            // A sample may land in the switch itself, or in other code that cannot be unwound, so it starts no fiber.
            match self.search(image, regions, stack_pointer, |it| it == stack_pointer) {
                (Stack::New, _) => {}
                (stack, _) => self.switch(image, regions, stack, stack_pointer, None),
            }
        }
    }

    /// For a jump to a frame with the stack pointer `target`. `is_fiber` says that it is known to be on a fiber's stack.
    pub fn before_jump(&mut self, image: &Image, regions: &mut RegionStack, target: u64, is_fiber: bool) {
        if self.switches_unseen {
            // Otherwise another fiber's regions might be stored as those of the stack that is left.
            self.follow_to(image, regions, arch::stack_pointer());
        }
        let stack = match self.near(regions, target) {
            // A fiber that waits is below where it started, so this is a new one.
            Some(Stack::Suspended)
                if is_fiber && self.arriving.iter().all(|it| it.position.stack_pointer <= target) =>
            {
                Stack::New
            }
            Some(stack) => stack,
            None if is_fiber => Stack::New,
            None => by_bounds(regions, Some(target).filter(|&target| regions.is_own_stack(target))),
        };
        self.switch(image, regions, stack, target, Some(arch::stack_pointer()));
    }

    /// The stack that the calling thread is on at `address`, and whether it is there by way of a signal handler, which
    /// may have yet another stack. `is_past_kymo` tells the first stack pointer of a walk that is the program's.
    fn search(
        &mut self,
        image: &Image,
        regions: &RegionStack,
        address: u64,
        is_past_kymo: impl Fn(u64) -> bool,
    ) -> (Stack, bool) {
        if let Some(stack) = self.near(regions, address) {
            return (stack, false);
        }
        let (mut found, mut is_in_handler, mut is_in_program) = (None, false, false);
        let mut outermost_own = Some(address).filter(|&address| regions.is_own_stack(address));
        self.walker.walk_stack_pointers(image, |stack_pointer, is_past_signal| {
            is_in_program |= is_past_kymo(stack_pointer);
            if is_in_program {
                (found, is_in_handler) = (near(regions, stack_pointer, &mut self.arriving), is_past_signal);
                outermost_own = Some(stack_pointer).filter(|&it| regions.is_own_stack(it)).or(outermost_own);
            }
            if found.is_some() { Break(()) } else { Continue(()) }
        });
        (found.unwrap_or_else(|| by_bounds(regions, outermost_own)), is_in_handler)
    }

    fn near(&mut self, regions: &RegionStack, address: u64) -> Option<Stack> {
        near(regions, address, &mut self.arriving)
    }

    /// `address` is on the new stack, and `leaving_at` on the old one, if that is known.
    fn switch(&mut self, image: &Image, regions: &mut RegionStack, to: Stack, address: u64, leaving_at: Option<u64>) {
        if to == Stack::Current {
            return;
        }
        self.switches_unseen |= leaving_at.is_none();
        leave(image, regions, leaving_at);
        if to == Stack::Own {
            // Regions above a call are suspended too, so that all resume in their order.
            let oldest_call = regions.open.iter().position(OpenRegion::is_call).unwrap_or(regions.open.len());
            regions.suspend_from(image, oldest_call, |_| true);
            regions.resume_from(image, oldest_call);
        } else {
            let (new, start) = ([OpenRegion::start_of_fiber(address)], regions.open.len());
            let arriving = if to == Stack::New { &new[..] } else { &self.arriving };
            let _ = arriving.iter().try_for_each(|&open| regions.open.push(open));
            regions.fiber_start = regions.open.len().min(start + 1);
            regions.resume_from(image, start);
        }
        regions.forget_lowest_address();
    }
}

/// Spares later hooks down to `address` the search.
fn note_depth(regions: &mut RegionStack, address: u64) {
    if address < regions.lowest_address && !signals::is_on_programs_stack(address) {
        regions.lowest_address = address;
    }
}

fn leave(image: &Image, regions: &mut RegionStack, leaving_at: Option<u64>) {
    let Some(start) = regions.fiber_start.checked_sub(1) else {
        return regions.suspend_from(image, 0, OpenRegion::is_call);
    };
    regions.suspend_from(image, start, |_| true);
    if let Some(fiber @ [_, .., newest]) = regions.open.get(start..) {
        suspended::add(fiber, leaving_at.unwrap_or(newest.position.stack_pointer));
    }
    regions.open.truncate(start);
    regions.fiber_start = 0;
}

/// A fiber starts with its stack pointer just past its stack, which may be the frame address of the function that has the
/// stack as a local array. The byte below is surely the fiber's.
fn byte_below(stack_pointer: u64) -> u64 {
    stack_pointer.wrapping_sub(1)
}

fn near(regions: &RegionStack, stack_pointer: u64, arriving: &mut List<OpenRegion>) -> Option<Stack> {
    let address = byte_below(stack_pointer);
    let (own, current) = regions.open.split_at_checked(regions.fiber_start.saturating_sub(1))?;
    let is_on_current = match current.first().filter(|_| regions.fiber_start > 0).map(|it| it.position.stack_pointer) {
        // The end of a local array is near the frame of the function's caller.
        Some(start) if has_local_at(own, byte_below(start)) && !has_local_at(own, address) => false,
        Some(start) if (regions.lowest_address..start).contains(&address) => !has_local_at(current, address),
        _ => has_region_near(current, address),
    };
    if is_on_current {
        Some(Stack::Current)
    } else if has_region_near(own, address) {
        Some(Stack::Own)
    } else {
        suspended::take(stack_pointer, arriving).then_some(Stack::Suspended)
    }
}

/// An address inside a function's local array does not count.
fn has_region_near(regions: &[OpenRegion], address: u64) -> bool {
    let mut newest_first = regions.iter().rev().map(|open| open.position);
    newest_first
        .find(|it| it.is_near_stack_pointer(address) || it.has_local_at(address))
        .is_some_and(|it| it.is_near_stack_pointer(address))
}

fn has_local_at(regions: &[OpenRegion], address: u64) -> bool {
    regions.iter().any(|open| open.position.has_local_at(address))
}

/// `outermost_own` is the outermost frame that is within the bounds of the thread's own stack.
fn by_bounds(regions: &RegionStack, outermost_own: Option<u64>) -> Stack {
    match outermost_own {
        Some(address) if has_local_at(&regions.open, byte_below(address)) => Stack::New,
        Some(_) if regions.fiber_start > 0 => Stack::Own,
        Some(_) => Stack::Current,
        None => Stack::New,
    }
}
