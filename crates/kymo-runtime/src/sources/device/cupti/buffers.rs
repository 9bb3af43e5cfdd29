//! The memory that CUPTI writes its records in.
//!
//! It comes from `malloc`, as nothing else of the runtime's does. A tool that the program starts later may get the
//! buffers that are still out, and frees them as its own.

use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::recorder;

/// CUPTI keeps a buffer while any kernel in it is unfinished, and a kill then loses it all. So the size follows the
/// rate of records, from some twenty kernels to the few megabytes that NVIDIA advises for a busy program.
const MIN_BYTES: usize = 4 << 10;
const MAX_BYTES: usize = 4 << 20;
const SHORTEST_USE_US: u64 = 100_000;
const LONGEST_USE_US: u64 = 400_000;

static LAST_BYTES: AtomicUsize = AtomicUsize::new(0);
static LAST_GIVEN_US: AtomicU64 = AtomicU64::new(0);
static BUFFERS_IN_USE: AtomicUsize = AtomicUsize::new(0);

pub extern "C" fn give(buffer: &mut *mut u8, bytes: &mut usize, most_records: &mut usize) {
    let now_us = recorder::image().map_or(0, |image| image.clock.microseconds());
    let wanted = match (now_us.saturating_sub(LAST_GIVEN_US.swap(now_us, Relaxed)), LAST_BYTES.load(Relaxed)) {
        (..SHORTEST_USE_US, last) => last * 2,
        (LONGEST_USE_US.., last) => last / 2,
        (_, last) => last,
    };
    let wanted = wanted.clamp(MIN_BYTES, MAX_BYTES);
    LAST_BYTES.store(wanted, Relaxed);
    // SAFETY: CUPTI calls this from a thread of the C library's, outside any signal handler.
    *buffer = unsafe { libc::calloc(wanted, 1) }.cast();
    (*bytes, *most_records) = (if buffer.is_null() { 0 } else { wanted }, 0);
    BUFFERS_IN_USE.fetch_add(usize::from(!buffer.is_null()), Relaxed);
}

/// # Safety
/// `buffer` must be from [`give`], and CUPTI done with it.
pub unsafe fn release(buffer: *mut u8) {
    BUFFERS_IN_USE.fetch_sub(1, Relaxed);
    // SAFETY: the caller's promise.
    unsafe { libc::free(buffer.cast()) };
}

pub fn are_all_back() -> bool {
    BUFFERS_IN_USE.load(Relaxed) == 0
}
