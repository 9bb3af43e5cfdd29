//! Where the driver's recent calls came from, by the number that CUPTI gives both a call and the device's work for it.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::super::log::Fate;
use crate::os::atomic_ref::AtomicRef;
use crate::os::memory;

/// Work that is delivered more than this many calls late has lost its site.
const CALLS: usize = 1 << 18;

static RING: AtomicRef<[AtomicU64; CALLS]> = AtomicRef::new();

#[derive(Clone, Copy)]
pub struct Cause {
    /// A site's id or, with `is_echo`, the transfer that the host has counted.
    pub id: u32,
    pub is_echo: bool,
    pub fate: Fate,
}

pub fn prepare() {
    // SAFETY: the pages are zeroed, of this size, and never unmapped.
    RING.set(memory::map(CALLS * size_of::<u64>()).map(|pages| unsafe { pages.cast().as_ref() }));
}

fn place(correlation: u32) -> Option<&'static AtomicU64> {
    RING.get()?.get(correlation as usize % CALLS)
}

pub fn note(correlation: u32, Cause { id, is_echo, fate }: Cause) {
    let cause = id << 3 | u32::from(is_echo) << 2 | (fate as u32 + 1);
    place(correlation).into_iter().for_each(|it| it.store(u64::from(correlation) << 32 | u64::from(cause), Relaxed));
}

pub fn find(correlation: u32) -> Option<Cause> {
    let cause = Some(place(correlation)?.load(Relaxed)).filter(|word| word >> 32 == u64::from(correlation))? as u32;
    let fate = *[Fate::Skipped, Fate::Counted, Fate::Recorded].get((cause as usize & 3).checked_sub(1)?)?;
    Some(Cause { id: cause >> 3, is_echo: cause & 4 != 0, fate })
}
