//! Tells whether a lock is contended, where the runtime offers no way to try it. Taking a free lock then needs no
//! reading of the clock.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const BITS: u32 = 10;

/// How many threads hold or want the locks that hash here. A collision is harmless: a free lock is timed.
#[repr(align(64))]
struct Contenders(AtomicU32);

#[unsafe(link_section = ".bss.tables")]
static CONTENDERS: [Contenders; 1 << BITS] = [const { Contenders(AtomicU32::new(0)) }; 1 << BITS];

#[inline(always)]
fn contenders(lock: u64) -> Option<&'static AtomicU32> {
    CONTENDERS.get((kymo_format::scatter(lock) >> (64 - BITS)) as usize).map(|contenders| &contenders.0)
}

/// Before taking a lock. Says whether the thread may have to wait.
#[inline(always)]
pub fn claim(lock: u64) -> bool {
    contenders(lock).is_some_and(|contenders| contenders.fetch_add(1, Relaxed) != 0)
}

/// After releasing it.
#[inline(always)]
pub fn release(lock: u64) {
    if let Some(contenders) = contenders(lock) {
        contenders.fetch_sub(1, Relaxed);
    }
}
