//! Tunes the C library's heap for matching.

/// Each round of matching frees its mail, and the next allocates as much again. Handing that back to the system in
/// between costs a tenth of the time in page faults.
pub fn keep_freed_memory() {
    for (parameter, bytes) in
        [(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TOP_PAD, 16 << 20), (libc::M_TRIM_THRESHOLD, 1 << 30)]
    {
        // SAFETY: it only sets a number, under the heap's lock.
        unsafe { libc::mallopt(parameter, bytes) };
    }
}

/// Matching frees its memory into the heaps of the pool's threads, where the thread that builds the tables cannot use it.
pub fn give_back_after(threads: usize) {
    /// Fewer hold too little to be worth a walk through the heap.
    const LEAST_THREADS: usize = 1 << 12;
    if threads >= LEAST_THREADS {
        // SAFETY: it only releases pages that hold no allocation, under the heap's lock.
        unsafe { libc::malloc_trim(0) };
    }
}
