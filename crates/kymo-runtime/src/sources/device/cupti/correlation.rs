//! Remembers the driver's recent calls by *correlation id*: the number that CUPTI gives both a call and the device's
//! work for it.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::super::log::Treatment;
use crate::os::atomic_ref::AtomicRef;
use crate::os::memory;

/// Work that is delivered more than this many calls late has lost its site.
const CALLS: usize = 1 << 18;

static RING: AtomicRef<[AtomicU64; CALLS]> = AtomicRef::new();

#[derive(Clone, Copy)]
pub struct HostCall {
    /// The call's site or, with `is_counted_transfer`, the operation under which the host has counted this transfer
    /// already.
    pub id: u32,
    pub is_counted_transfer: bool,
    pub treatment: Treatment,
}

pub fn prepare() {
    RING.set(memory::leak_zeroed().map(|ring| &*ring));
}

fn entry(correlation: u32) -> Option<&'static AtomicU64> {
    RING.get()?.get(correlation as usize % CALLS)
}

pub fn remember(correlation: u32, HostCall { id, is_counted_transfer, treatment }: HostCall) {
    let packed = id << 3 | u32::from(is_counted_transfer) << 2 | (treatment as u32 + 1);
    if let Some(entry) = entry(correlation) {
        entry.store(u64::from(correlation) << 32 | u64::from(packed), Relaxed);
    }
}

pub fn find(correlation: u32) -> Option<HostCall> {
    let packed = Some(entry(correlation)?.load(Relaxed)).filter(|word| word >> 32 == u64::from(correlation))? as u32;
    let treatment =
        *[Treatment::Skipped, Treatment::Counted, Treatment::Recorded].get((packed as usize & 3).checked_sub(1)?)?;
    Some(HostCall { id: packed >> 3, is_counted_transfer: packed & 4 != 0, treatment })
}
