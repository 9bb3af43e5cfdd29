//! One thread's rules by address, so that a usual walk parses nothing.

use kymo_format::stack::Frame;

use super::modules;
use super::rule::{HIDDEN_CALLER, Rule};
use crate::arch;
use crate::os::foreign_memory;
use crate::recorder::Image;

const SET_BITS: u32 = 8;

#[derive(Clone, Copy, zerocopy::FromZeros)]
#[repr(align(64))]
pub struct Entry {
    address: u64,
    pub frame: Frame,
    pub rule: Rule,
}
const _: () = assert!(size_of::<Entry>() == 64);

/// A two-way set-associative cache. With one way, half of all 25-frame stacks would evict their own entries.
#[derive(zerocopy::FromZeros)]
pub struct Cache {
    sets: [[Entry; 2]; 1 << SET_BITS],
    /// For a rule that is not to be cached, such as that of generated code.
    uncached: Entry,
    generation: modules::SeenGeneration,
    is_used: bool,
}

#[inline(always)]
fn set_of(address: u64) -> usize {
    (kymo_format::scatter(address) >> (64 - SET_BITS)) as usize
}

impl Cache {
    /// After a library is unloaded, its addresses may mean something else.
    pub fn forget_if_stale(&mut self) {
        if self.generation.update() && core::mem::take(&mut self.is_used) {
            self.sets.as_flattened_mut().iter_mut().for_each(|entry| entry.address = 0);
        }
    }

    #[inline(always)]
    pub fn get(&self, address: u64) -> Option<&Entry> {
        self.sets.get(set_of(address))?.iter().find(|entry| entry.address == address && address != 0)
    }

    /// `None` if there is no code at `address`. Takes some 30 KiB of stack.
    #[cold]
    pub fn fill(&mut self, image: &Image, address: u64, is_leaf: bool) -> Option<&Entry> {
        if address == HIDDEN_CALLER {
            self.uncached = Entry { address, frame: Frame::ELIDED, rule: Rule::default() };
            return Some(&self.uncached);
        }
        // The code that returns from a signal handler may start a mapping, as it does under QEMU.
        let module = modules::find(image, address)
            .or_else(|| modules::find(image, arch::signal_return_near(address, foreign_memory::read)?))?;
        let [first, second] = self.sets.get_mut(set_of(address))?;
        let place = if !module.is_file() {
            &mut self.uncached
        } else if is_leaf && first.address != 0 {
            // Leaf addresses are many and seldom repeat, so a leaf never takes both ways of a set from return
            // addresses.
            second
        } else {
            *second = *first;
            first
        };
        *place = Entry { address, frame: module.frame(address), rule: module.rule_at(address) };
        self.is_used = true;
        Some(place)
    }
}
