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
