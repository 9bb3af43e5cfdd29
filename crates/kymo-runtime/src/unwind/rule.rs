//! How to get from a frame to its caller, in a form small enough to cache.

use super::stack_memory::StackMemory;
use crate::arch::RED_ZONE_BYTES;
use crate::arch::register::{COUNT, RESTORED, RETURN_ADDRESS, STACK_POINTER};

/// Stands for the address of a caller that cannot be known. No code is in the first page.
pub const HIDDEN_CALLER: u64 = 0xbab;

#[derive(Clone, Copy, Default, PartialEq, Debug, zerocopy::FromZeros)]
#[repr(u8)]
pub enum Kind {
    /// The code has no usable unwind information.
    #[default]
    Unknown = 0,
    Call,
    /// The kernel's frame for a signal: its "caller" was interrupted.
    Signal,
    Root,
}

/// The canonical frame address, which is the caller's stack pointer: `register + offset` or, with `is_indirect`, the
/// word there plus `then_add`. Functions that realign the stack need the second form.
#[derive(Clone, Copy, Default, PartialEq, Debug, zerocopy::FromZeros)]
pub struct FrameAddress {
    pub offset: i64,
    pub then_add: i32,
    pub register: u8,
    pub is_indirect: bool,
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Default, PartialEq, Debug, zerocopy::FromZeros)]
#[repr(u8)]
pub enum Saved {
    #[default]
    Unchanged = 0,
    AtFrameAddress(i16),
    AtRegister(u8, i16),
    InRegister(u8),
}

#[derive(Clone, Copy, Default, PartialEq, Debug, zerocopy::FromZeros)]
pub struct Rule {
    pub frame_address: FrameAddress,
    /// In the order of [`RESTORED`].
    pub saved: [Saved; RESTORED.len()],
    pub kind: Kind,
}

#[inline(always)]
pub fn get(registers: &[u64; COUNT], register: u8) -> u64 {
    registers.get(usize::from(register)).copied().unwrap_or(0)
}

#[inline(always)]
pub fn set(registers: &mut [u64; COUNT], register: u8, value: u64) {
    if let Some(place) = registers.get_mut(usize::from(register)) {
        *place = value;
    }
}

impl Rule {
    #[inline(always)]
    pub fn apply(&self, registers: &mut [u64; COUNT], memory: &mut StackMemory) -> Option<()> {
        let FrameAddress { offset, then_add, register, is_indirect } = self.frame_address;
        let stack_pointer = get(registers, STACK_POINTER);
        let mut frame_address = get(registers, register).wrapping_add_signed(offset);
        if is_indirect {
            frame_address = memory.word(frame_address)?.wrapping_add_signed(then_add.into());
        }
        let mut restored = [0; RESTORED.len()];
        // Zipping the arrays by value, here or below, would make a walk take twice as long.
        for ((value, &saved), &register) in restored.iter_mut().zip(&self.saved).zip(&RESTORED) {
            *value = match saved {
                Saved::Unchanged => get(registers, register),
                Saved::AtFrameAddress(offset) => memory.word(frame_address.wrapping_add_signed(offset.into()))?,
                Saved::InRegister(other) => get(registers, other),
                Saved::AtRegister(base, offset) => {
                    // GCC leaves such rules standing after the epilogue has popped their base. The base then points
                    // outside the frame, and every register is the caller's already.
                    let base = get(registers, base);
                    let in_frame = (stack_pointer.saturating_sub(RED_ZONE_BYTES)..frame_address).contains(&base);
                    match in_frame || self.kind == Kind::Signal {
                        true => memory.word(base.wrapping_add_signed(offset.into()))?,
                        false => get(registers, register),
                    }
                }
            };
        }
        let before = (stack_pointer, get(registers, RETURN_ADDRESS));
        restored.iter().zip(&RESTORED).for_each(|(&value, &register)| set(registers, register, value));
        set(registers, STACK_POINTER, frame_address);
        (before != (frame_address, get(registers, RETURN_ADDRESS))).then_some(())
    }
}
