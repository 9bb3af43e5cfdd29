//! Running totals that any thread adds to, and that a capture reads.
//!
//! Each thread adds to a block of its own, so threads share no cache line and need no locked instruction. A block
//! passes to the next thread with its sums still in it.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::threads;
use crate::arch;

pub const MPI_CALLS: usize = 0;
pub const MPI_BYTES: usize = 1;
pub const FIRST_USER_COUNTER: usize = 2;
pub const USER_COUNTERS: usize = 1000;

#[derive(zerocopy::FromZeros)]
pub struct ThreadTotals([AtomicU64; FIRST_USER_COUNTER + USER_COUNTERS]);

/// For a thread that has not started or has ended, or has no memory for a block.
#[unsafe(link_section = ".bss.tables")]
static SHARED: ThreadTotals = ThreadTotals([const { AtomicU64::new(0) }; FIRST_USER_COUNTER + USER_COUNTERS]);
per_thread!(THREAD_TOTALS: ThreadTotals);

#[inline(always)]
pub fn add(index: usize, amount: u64) {
    match THREAD_TOTALS.get().map(|block| block.0.get(index)) {
        Some(Some(total)) => arch::add_unlocked(total, amount),
        Some(None) => {}
        None => add_first(index, amount),
    }
}

#[cold]
fn add_first(index: usize, amount: u64) {
    let block = super::image().and_then(threads::current_in_handler).and_then(|_| THREAD_TOTALS.start(|_| Some(())));
    if let Some(total) = block.unwrap_or(&SHARED).0.get(index) {
        total.fetch_add(amount, Relaxed);
    }
}

pub fn sum(index: usize) -> i64 {
    let parts = THREAD_TOTALS.pool.all().chain([&SHARED]).filter_map(|block| block.0.get(index));
    parts.fold(0, |sum, part| sum.wrapping_add(part.load(Relaxed) as i64))
}

pub fn end_thread() {
    // SAFETY: it holds only atomics, which any thread may use.
    unsafe { THREAD_TOTALS.end(|_| ()) };
}

/// A forked child counts from 0.
pub fn forget_all() {
    THREAD_TOTALS.forget_all();
    SHARED.0.iter().filter(|total| total.load(Relaxed) != 0).for_each(|total| total.store(0, Relaxed));
}
