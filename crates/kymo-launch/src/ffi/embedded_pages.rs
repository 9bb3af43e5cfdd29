//! Keeps what `kymo run` needs only at its start out of the memory that it holds for the whole job.

use rustix::mm::{Advice, madvise};

/// Their pages come back from the executable if they are read again.
pub fn release_embedded_files() {
    let page_bytes = rustix::param::page_size();
    for (_, content) in crate::embedded::FILES {
        let start = content.as_ptr().addr().next_multiple_of(page_bytes);
        let bytes = (content.as_ptr().addr() + content.len()).saturating_sub(start) / page_bytes * page_bytes;
        // SAFETY: these pages are read-only and map the executable, so their content stays the same.
        let _ = unsafe { madvise(start as *mut _, bytes, Advice::LinuxDontNeed) };
    }
}
