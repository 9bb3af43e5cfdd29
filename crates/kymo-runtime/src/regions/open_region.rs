//! An open region, and where on the machine's stacks it is.

use core::sync::atomic::Ordering::Relaxed;

use kymo_format::fact;

use crate::recorder::names::Name;

/// Addresses this close are on the same stack: a fiber that had less room left would soon overflow.
pub const NEAR_BYTES: u64 = 1024;

/// What is done with an event. The order matters: an event gets the lesser of its name's treatment and its thread's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, zerocopy::FromZeros)]
#[repr(u8)]
pub enum Treatment {
    Ignore = 0,
    Count,
    Sum,
    Record,
}

impl Treatment {
    /// An excluded function has no name.
    pub fn of(name: Option<&Name>) -> Self {
        match name {
            None => Self::Ignore,
            Some(name) if name.is_throttled.load(Relaxed) => Self::Count,
            Some(name) if name.is_summed.load(Relaxed) => Self::Sum,
            Some(_) => Self::Record,
        }
    }
}

/// Where on the machine's stack an instrumented function is. Comparing these finds the functions that an exception or a
/// jump has left without their exit hooks, and the switches of stacks. Other regions copy the position of the function around them.
#[derive(Clone, Copy)]
pub struct StackPosition {
    pub frame: u64,
    /// At the entry hook. It is the `frame` of the functions that this one calls directly.
    pub stack_pointer: u64,
    /// Inlined functions share this and `frame` with the function that they are inlined into.
    pub return_address: u64,
    /// Where the entry hook was called from.
    pub hook_site: u64,
}

impl StackPosition {
    /// Beneath all functions of the stack that has this address.
    pub fn bottom(stack_pointer: u64) -> Self {
        Self { frame: u64::MAX, stack_pointer, return_address: 0, hook_site: 0 }
    }

    pub fn is_bottom(&self) -> bool {
        self.frame == u64::MAX
    }

    /// Whether `address` is surely on the same stack.
    pub fn is_near(&self, address: u64) -> bool {
        self.is_near_stack_pointer(address) || address == self.frame
    }

    #[inline(always)]
    pub fn is_near_stack_pointer(&self, address: u64) -> bool {
        address.wrapping_sub(self.stack_pointer).wrapping_add(NEAR_BYTES) <= 2 * NEAR_BYTES
    }

    /// Whether `address` is well inside the function's local variables, as a fiber's stack may be.
    pub fn has_local_at(&self, address: u64) -> bool {
        !self.is_bottom() && (self.stack_pointer + NEAR_BYTES..self.frame).contains(&address)
    }

    /// Whether a function here can still be running when one is entered at `inner`, on the same stack.
    #[inline(always)]
    pub fn encloses(&self, inner: &Self) -> bool {
        inner.frame < self.frame || self.has_inlined(inner)
    }

    #[inline(always)]
    pub fn has_inlined(&self, inner: &Self) -> bool {
        inner.frame == self.frame && inner.return_address == self.return_address && inner.hook_site != self.hook_site
    }
}

#[derive(Clone, Copy)]
pub struct OpenRegion {
    /// The address of an instrumented function, else 0.
    pub function: u64,
    pub position: StackPosition,
    pub name: Option<&'static Name>,
    pub treatment: Treatment,
}

impl OpenRegion {
    /// Lies beneath a fiber's regions. `address` is on its stack.
    pub fn start_of_fiber(address: u64) -> Self {
        Self { function: 0, position: StackPosition::bottom(address), name: None, treatment: Treatment::Ignore }
    }

    /// Whether it is the call of a function, and not a phase of the program's that may span any code.
    pub fn is_call(&self) -> bool {
        self.function != 0 || self.named(fact::Name::FORT_FUNCTION).is_some()
    }

    pub fn is_recorded(&self) -> bool {
        self.treatment == Treatment::Record
    }

    /// Whether its end needs the clock.
    #[inline(always)]
    pub fn is_timed(&self) -> bool {
        self.treatment >= Treatment::Sum
    }

    pub fn named(&self, kind: u32) -> Option<&'static Name> {
        self.name.filter(|name| name.fact.kind == kind)
    }
}
