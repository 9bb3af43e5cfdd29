//! Walks a stack by the rules in `.eh_frame` and `.debug_frame`, in a signal handler, with no frame pointers needed.
//!
//! | Modules | Job |
//! |---|---|
//! | `modules`, `maps`, `elf` | Which binary an address is in |
//! | `eh_frame`, `lazy_copy` | That binary's loaded unwind tables |
//! | `file` | Its file, whatever has become of the path, and the tables that are only there |
//! | `dwarf` | Reducing a table's entry at the address to a `rule` |
//! | `cache` | Each thread's rules by address |
//! | `frames`, `step`, `stack_memory`, `arch` | The walk |
//! | `site`, `sleeper` | Walks from a wrapper, and of another thread |
//! | `memo`, `tail_call` | Sparing a wrapper the same walk again, and finding a function that left no frame |

mod arch;
mod cache;
mod dwarf;
mod eh_frame;
mod elf;
pub mod file;
mod frames;
mod lazy_copy;
mod maps;
pub mod memo;
pub mod modules;
mod rule;
pub mod site;
mod sleeper;
mod stack_memory;
mod step;
pub mod tail_call;
#[cfg(test)]
mod tests;

use core::ops::ControlFlow;

use kymo_format::stack::{Frame, MAX_DEPTH};

use crate::arch::register::COUNT;
use crate::os::stack::StackBounds;
use crate::recorder::Image;
pub use arch::call_target;
use cache::Cache;
use frames::Visit;
use stack_memory::{StackMemory, Window};

/// Of a stack too deep to store, this many frames at the root are kept. The rest of the room goes to the leaf's end.
const ROOT_FRAMES: usize = 256;

/// One thread's unwinding state.
#[derive(zerocopy::FromZeros)]
pub struct Unwinder {
    cache: Cache,
    window: Window,
    /// Filled from the end, so that a stack reads root first.
    frames: [Frame; MAX_DEPTH],
}

pub struct Stack<'a> {
    pub frames: &'a [Frame],
    pub reached_root: bool,
}

impl Unwinder {
    /// # Safety
    /// Unless `own_stack` is unknown, `registers` must be those of a frame of the calling thread that is still live.
    pub unsafe fn walk(&mut self, image: &Image, registers: [u64; COUNT], own_stack: StackBounds) -> Stack<'_> {
        // SAFETY: the caller's promise.
        unsafe { self.walk_through(image, registers, own_stack, |_| {}) }
    }

    /// `complete` may fill in a frame's registers before they are used.
    ///
    /// # Safety
    /// As for [`Self::walk`].
    #[inline(always)]
    unsafe fn walk_through(
        &mut self,
        image: &Image,
        registers: [u64; COUNT],
        own_stack: StackBounds,
        mut complete: impl FnMut(Visit),
    ) -> Stack<'_> {
        let mut depth = 0;
        let reached_root = frames::walk(
            &mut self.cache,
            registers,
            // SAFETY: the caller's promise.
            unsafe { StackMemory::new(own_stack, &registers, &mut self.window) },
            |cache, address, is_leaf| cache.fill(image, address, is_leaf),
            #[inline(always)]
            |visit| {
                if let Some(place) = self.frames.get_mut(place_of(visit.depth)) {
                    *place = visit.entry.frame;
                }
                depth = visit.depth + 1;
                complete(visit);
                ControlFlow::Continue(())
            },
        );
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
