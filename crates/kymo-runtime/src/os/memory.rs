//! Memory of kymo's own.

use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags};

use crate::arch::{PAGE_BYTES, page_bytes};

pub const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
pub const CACHE_LINE_BYTES: usize = 64;
/// Small objects share blocks of this size.
const BLOCK_BYTES: usize = 64 << 10;

/// Zeroed pages, which cost nothing until they are touched.
pub fn map(bytes: usize) -> Option<NonNull<u8>> {
    // SAFETY: the kernel chooses a free address.
    NonNull::new(
        unsafe { rustix::mm::mmap_anonymous(core::ptr::null_mut(), bytes, READ_WRITE, MapFlags::PRIVATE) }.ok()?.cast(),
    )
}

/// # Safety
/// The range must be a mapping of kymo's that nothing uses any more.
pub unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
    // SAFETY: the caller's promise.
    let _ = unsafe { rustix::mm::munmap(start.as_ptr().cast(), bytes) };
}

/// The lowest address of a new stack, above a page that faults.
pub fn map_stack(bytes: usize) -> Option<usize> {
    let guard = map(page_bytes() + bytes)?.as_ptr();
    // SAFETY: the page was just mapped and holds nothing.
    let _ = unsafe { rustix::mm::mprotect(guard.cast(), page_bytes(), MprotectFlags::empty()) };
    Some(guard as usize + page_bytes())
}

/// Zeroed memory on cache lines of its own. It is never freed: what comes and goes is reused through a `Pool`.
pub fn allocate(bytes: usize) -> Option<NonNull<u8>> {
    /// The free end of the current block: its address, with the cache lines left in the top bits.
    static FREE: AtomicUsize = AtomicUsize::new(0);
    const ADDRESS_BITS: usize = 52;
    let lines = bytes.div_ceil(CACHE_LINE_BYTES).max(1);
    if bytes >= PAGE_BYTES {
        return map(bytes);
    }
    let after_taking = |free: usize| {
        (free >> ADDRESS_BITS >= lines).then(|| free + lines * CACHE_LINE_BYTES - (lines << ADDRESS_BITS))
    };
    if let Ok(free) = FREE.fetch_update(Relaxed, Relaxed, after_taking) {
        return NonNull::new((free & ((1 << ADDRESS_BITS) - 1)) as *mut u8);
    }
    // If two threads do this at once, the untouched rest of one block goes unused.
    let block = map(BLOCK_BYTES)?;
    FREE.store(after_taking(block.as_ptr() as usize | (BLOCK_BYTES / CACHE_LINE_BYTES) << ADDRESS_BITS)?, Relaxed);
    Some(block)
}

/// The same, for memory of which little may ever be touched.
pub fn allocate_sparse(bytes: usize) -> Option<NonNull<u8>> {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let start = allocate(bytes)?;
    if bytes >= HUGE_PAGE_BYTES {
        // SAFETY: so much is a mapping of its own.
        let _ = unsafe { rustix::mm::madvise(start.as_ptr().cast(), bytes, rustix::mm::Advice::LinuxNoHugepage) };
    }
    Some(start)
}

/// A value of all zeros that is never freed. A large one costs only the pages that are touched.
pub fn leak_zeroed<T: zerocopy::FromZeros>() -> Option<&'static mut T> {
    const { assert!(align_of::<T>() <= CACHE_LINE_BYTES) };
    // SAFETY: the memory is new, zeroed, large enough, aligned to a cache line, and never freed.
    Some(unsafe { allocate(size_of::<T>())?.cast().as_mut() })
}

/// Like `Box::leak`.
pub fn leak<T>(value: T) -> Option<&'static T> {
    const { assert!(align_of::<T>() <= CACHE_LINE_BYTES) };
    let place = allocate(size_of::<T>())?.cast::<T>();
    // SAFETY: the memory is new, large enough, aligned to a cache line, and never freed.
    unsafe {
        place.write(value);
        Some(place.as_ref())
    }
}

pub fn leak_bytes(bytes: &[u8]) -> Option<&'static [u8]> {
    if bytes.is_empty() {
        return Some(&[]);
    }
    // SAFETY: the memory is new, large enough, and never freed.
    let copy = unsafe { core::slice::from_raw_parts_mut(allocate(bytes.len())?.as_ptr(), bytes.len()) };
    copy.copy_from_slice(bytes);
    Some(copy)
}

pub fn leak_c_str(text: &core::ffi::CStr) -> Option<&'static core::ffi::CStr> {
    core::ffi::CStr::from_bytes_with_nul(leak_bytes(text.to_bytes_with_nul())?).ok()
}
