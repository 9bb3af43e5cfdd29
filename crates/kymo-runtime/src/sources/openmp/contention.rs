//! Tells whether a lock is free where the runtime offers no way to try it, so that taking a free one reads no clock.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const BITS: u32 = 10;

/// How many threads hold or want the locks that hash here. A collision only has a free lock timed.
#[repr(align(64))]
struct Claims(AtomicU32);

static CLAIMS: [Claims; 1 << BITS] = [const { Claims(AtomicU32::new(0)) }; 1 << BITS];

#[inline(always)]
fn claims(lock: u64) -> Option<&'static AtomicU32> {
    CLAIMS.get((kymo_format::scatter(lock) >> (64 - BITS)) as usize).map(|claims| &claims.0)
}

/// Before taking a lock. Says whether the thread may have to wait.
#[inline(always)]
pub fn claim(lock: u64) -> bool {
    claims(lock).is_some_and(|claims| claims.fetch_add(1, Relaxed) != 0)
}

/// After releasing it.
#[inline(always)]
pub fn release(lock: u64) {
    if let Some(claims) = claims(lock) {
        claims.fetch_sub(1, Relaxed);
    }
}
