//! Running totals that any thread adds to, and that a capture reads.
//!
//! Each thread adds to a block of its own, so threads share no cache line and need no locked instruction. A block
//! passes to the next thread with its sums still in it.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::threads;
use crate::arch;
use crate::os::pool::{Pool, Zeroed};

pub const MPI_CALLS: usize = 0;
pub const MPI_BYTES: usize = 1;
pub const FIRST_USER: usize = 2;
pub const USERS: usize = 1000;

pub struct Block([AtomicU64; FIRST_USER + USERS]);
// SAFETY: atomics only.
unsafe impl Zeroed for Block {}

static BLOCKS: Pool<Block> = Pool::new();
/// For a thread that has not started or has ended, or has no memory for a block.
static SHARED: Block = Block([const { AtomicU64::new(0) }; FIRST_USER + USERS]);
thread_slot!(own: Block = "kymo_totals");

#[inline(always)]
pub fn add(index: usize, amount: u64) {
    match own::get() {
        Some(block) => block.0.get(index).into_iter().for_each(|total| arch::add_unlocked(total, amount)),
        None => add_first(index, amount),
    }
}

#[cold]
fn add_first(index: usize, amount: u64) {
    let block = super::image().and_then(threads::identify_in_handler).and_then(|_| BLOCKS.take());
    own::set(block);
    if let Some(total) = block.unwrap_or(&SHARED).0.get(index) {
        total.fetch_add(amount, Relaxed);
    }
}

pub fn sum(index: usize) -> i64 {
    let parts = BLOCKS.all().chain([&SHARED]).filter_map(|block| block.0.get(index));
    parts.fold(0, |sum, part| sum.wrapping_add(part.load(Relaxed) as i64))
}

pub fn end_thread() {
    if let Some(block) = own::get() {
        own::set(None);
        // SAFETY: taken in `add_first`, and the slot is cleared.
        unsafe { BLOCKS.give_back(block) };
    }
}

/// A forked child counts from 0.
pub fn forget_all() {
    own::set(None);
    BLOCKS.forget_all();
    SHARED.0.iter().filter(|total| total.load(Relaxed) != 0).for_each(|total| total.store(0, Relaxed));
}
