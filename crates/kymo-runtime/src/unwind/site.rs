//! Walking the stack from a wrapper, to find the program's own call.

use core::ops::ControlFlow;

use kymo_format::stack::Frame;

use super::cache::Cache;
use super::frames::Visit;
use super::stack_memory::{StackMemory, Window};
use super::{frames, modules, rule};
use crate::arch;
use crate::os::stack::{self, StackBounds};
use crate::recorder::Image;

/// One thread's unwinding state outside the signal handler.
#[derive(zerocopy::FromZeros)]
pub struct CallerWalker {
    cache: Cache,
    window: Window,
    own_stack: StackBounds,
}

impl CallerWalker {
    /// Takes the thread's stack. Where that is unknown, each kilobyte that a walk reads costs a system call.
    pub fn start(&mut self, own_stack: StackBounds) {
        self.own_stack = own_stack;
    }

    #[inline(always)]
    pub fn own_stack(&self) -> StackBounds {
        self.own_stack
    }

    /// Shows `visit` each frame from the caller's own to the root, with the place on the stack of the address that
    /// returns to it. Says whether it got to the root.
    #[inline(always)]
    pub fn walk_with_return_places(
        &mut self,
        image: &Image,
        mut visit: impl FnMut(Frame, u64) -> ControlFlow<()>,
    ) -> bool {
        self.walk_frames(
            image,
            #[inline(always)]
            |at| visit(at.entry.frame, super::arch::return_address_place(at.registers)),
        )
    }

    /// Shows `visit` the stack pointer of each frame, and whether a signal's frame came before it. It makes no guess,
    /// since that could lead from a fiber's first frame to the stack of whoever made the fiber.
    pub fn walk_stack_pointers(&mut self, image: &Image, mut visit: impl FnMut(u64, bool) -> ControlFlow<()>) {
        let mut is_past_signal = false;
        self.walk_frames(image, |at| {
            visit(rule::get(at.registers, arch::register::STACK_POINTER), is_past_signal)?;
            is_past_signal |= at.entry.rule.kind == rule::Kind::Signal;
            if at.entry.rule.kind == rule::Kind::Unknown { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }

    #[inline(always)]
    pub(super) fn walk_frames(&mut self, image: &Image, visit: impl FnMut(Visit) -> ControlFlow<()>) -> bool {
        let registers = arch::current_registers();
        // SAFETY: the registers are this frame's.
        let memory = unsafe { StackMemory::new(self.own_stack, &registers, &mut self.window) };
        frames::walk(
            &mut self.cache,
            registers,
            memory,
            |cache, address, _| stack::on_spare(move || cache.fill(image, address, false))?,
            visit,
        )
    }
}

/// The frame of an address in the program's code, or the bare address where there is no such code.
pub fn frame_of(image: &Image, address: u64) -> Frame {
    let found = stack::on_spare(|| modules::find(image, address).map(|module| module.frame(address)));
    found.flatten().unwrap_or(Frame::new(Frame::NO_MODULE, address))
}

/// How to compute the address of a function's frame from the registers at one call in it. That address stays the same
/// while the function runs, unlike the stack pointer, so it tells this call from its callers and callees.
#[derive(Clone, Copy)]
pub struct FrameBase {
    offset: i32,
    is_from_frame_pointer: bool,
}

impl FrameBase {
    /// For the function that a call returns to. Without unwind information, the frame is taken for the smallest.
    pub fn at(image: &Image, return_address: u64) -> Self {
        const SMALLEST_BYTES: i32 = 16;
        let address = return_address.wrapping_sub(1);
        let rule = stack::on_spare(|| modules::find(image, address).map(|module| module.rule_at(address)));
        let rule::FrameAddress { register, offset, is_indirect, .. } = rule.flatten().unwrap_or_default().frame_address;
        match register {
            arch::register::FRAME_POINTER => {
                Self { offset: if is_indirect { 16 } else { offset as i32 }, is_from_frame_pointer: true }
            }
            arch::register::STACK_POINTER if !is_indirect => {
                Self { offset: offset.try_into().unwrap_or(SMALLEST_BYTES), is_from_frame_pointer: false }
            }
            _ => Self { offset: SMALLEST_BYTES, is_from_frame_pointer: false },
        }
    }

    #[inline(always)]
    pub fn address(self, stack_pointer: u64, frame_pointer: u64) -> u64 {
        if self.is_from_frame_pointer { frame_pointer } else { stack_pointer }.wrapping_add_signed(self.offset.into())
    }
}
