//! Tunes the C library's heap for matching.

use std::hint::black_box;

/// Fewer threads of a world hold too little for the heap's shape to matter.
const MANY_THREADS: usize = 1 << 12;
/// About what matching and blame take for each thread of a wide world.
const BYTES_A_THREAD: usize = 32 << 10;
const MMAP_THRESHOLD: usize = 32 << 20;
/// A thread's heap is made of pieces of this size. With as large a pad, none of them is unmapped.
const PIECE_BYTES: usize = 64 << 20;

fn set(parameter: libc::c_int, bytes: usize) {
    // SAFETY: it only sets a number, under the heap's lock.
    unsafe { libc::mallopt(parameter, bytes as libc::c_int) };
}

/// Each round of matching frees its mail, and the next allocates as much again. Handing that back to the system in
/// between costs a tenth of the time in page faults.
pub fn prepare_for(threads: usize) {
    set(libc::M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    set(libc::M_TRIM_THRESHOLD, 1 << 30);
    set(libc::M_TOP_PAD, if threads < MANY_THREADS { 16 << 20 } else { PIECE_BYTES });
    if threads >= MANY_THREADS {
        rayon::broadcast(|pool| ask_for_huge_pages(threads * BYTES_A_THREAD / pool.num_threads()));
    }
}

/// Each step of a round visits every thread's state, which in small pages misses the TLB nearly every time. This grows the
/// calling thread's heap by `bytes`, which take no memory until they are used.
fn ask_for_huge_pages(bytes: usize) {
    const BLOCK_BYTES: usize = MMAP_THRESHOLD - (1 << 20);
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let advised_block = |_| {
        let mut block = Vec::<u8>::new();
        block.try_reserve_exact(BLOCK_BYTES).ok()?;
        let start = block.as_ptr().map_addr(|address| address - address % HUGE_PAGE_BYTES);
        // SAFETY: this advice changes no contents, whatever else lies in those pages.
        unsafe { libc::madvise(start.cast_mut().cast(), BLOCK_BYTES + HUGE_PAGE_BYTES, libc::MADV_HUGEPAGE) };
        Some(block)
    };
    black_box(Vec::from_iter((0..bytes / BLOCK_BYTES).map_while(advised_block)));
}

/// Matching frees its memory into the heaps of the pool's threads. What comes next may lie in other heaps, and add to it.
pub fn give_back_after(threads: usize) {
    if threads >= MANY_THREADS {
        // SAFETY: it only releases pages that hold no allocation, under the heap's lock.
        unsafe { libc::malloc_trim(0) };
    }
}
