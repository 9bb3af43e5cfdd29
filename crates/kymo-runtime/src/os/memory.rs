//! Memory of kymo's own, and careful looks at the program's.

use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::io::Errno;
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags};

use crate::arch::{PAGE_BYTES, page_bytes};

pub const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const CACHE_LINE_BYTES: usize = 64;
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

pub fn keep<T>(value: T) -> Option<&'static T> {
    let place = allocate(size_of::<T>())?.cast::<T>();
    // SAFETY: the memory is new, large enough, aligned to a cache line, and never freed.
    unsafe {
        place.write(value);
        Some(place.as_ref())
    }
}

pub fn keep_bytes(bytes: &[u8]) -> Option<&'static [u8]> {
    if bytes.is_empty() {
        return Some(&[]);
    }
    // SAFETY: the memory is new, large enough, and never freed.
    let copy = unsafe { core::slice::from_raw_parts_mut(allocate(bytes.len())?.as_ptr(), bytes.len()) };
    copy.copy_from_slice(bytes);
    Some(copy)
}

pub fn keep_c_str(text: &core::ffi::CStr) -> Option<&'static core::ffi::CStr> {
    core::ffi::CStr::from_bytes_with_nul(keep_bytes(text.to_bytes_with_nul())?).ok()
}

/// Has the kernel compare a word, which cannot fault even if another thread is unmapping it. A futex requeue of no
/// waiters does just that, and no sandbox forbids it.
fn compare(address: u64, expected: u32) -> Result<usize, Errno> {
    let (address, operation) = (address as usize & !3, libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG);
    // SAFETY: with both counts 0 the call only reads, and it checks the address.
    unsafe { super::call(libc::SYS_futex, [address, operation as usize, 0, 0, address, expected as usize]) }
}

pub fn holds_word(address: u64, expected: u32) -> bool {
    compare(address, expected).is_ok()
}

pub fn is_readable(address: u64) -> bool {
    matches!(compare(address, 0), Ok(_) | Err(Errno::AGAIN))
}

/// Has the kernel copy memory that may not be mapped, or may be unmapped meanwhile, which cannot fault.
pub fn read_into(address: u64, room: &mut [u8]) -> Option<()> {
    let (local, remote) = ([room.as_mut_ptr() as usize, room.len()], [address as usize, room.len()]);
    // The thread, since the process's id stands for its first thread, which may have ended.
    let arguments = [super::tid() as usize, &raw const local as usize, 1, &raw const remote as usize, 1, 0];
    // SAFETY: each pair is an `iovec`, and the local one is the caller's room.
    let copied = match unsafe { super::call(libc::SYS_process_vm_readv, arguments) } {
        Err(Errno::NOSYS | Errno::PERM | Errno::ACCESS) => read_through_proc(address, room),
        copied => copied,
    };
    (copied == Ok(room.len())).then_some(())
}

/// For sandboxes and emulators without that call. The file ignores protections, so those are asked about first.
#[cold]
fn read_through_proc(address: u64, room: &mut [u8]) -> Result<usize, Errno> {
    if !is_readable(address) || !is_readable(address.wrapping_add(room.len().saturating_sub(1) as u64)) {
        return Err(Errno::FAULT);
    }
    let open = || super::file::open(c"/proc/thread-self/mem", rustix::fs::OFlags::RDONLY);
    super::descriptors::privately(|_| rustix::io::pread(open()?, room, address))
}

pub fn read<T: zerocopy::FromBytes>(address: u64) -> Option<T> {
    let mut value = T::new_zeroed();
    // SAFETY: the bytes are those of the value, and any bytes are a valid `T`.
    read_into(address, unsafe { core::slice::from_raw_parts_mut((&raw mut value).cast(), size_of::<T>()) })?;
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unreadable_memory_is_told_without_a_fault() {
        let bottom = map_stack(PAGE_BYTES).unwrap() as u64;
        assert_eq!(read::<u64>(bottom), Some(0));
        assert_eq!(read::<u64>(bottom - 4), None);
        assert_eq!(read::<u64>(0), None);
        assert_eq!([bottom, bottom - 4].map(|at| read_through_proc(at, &mut [0; 8]).ok()), [Some(8), None]);
        assert_eq!(read::<u64>(u64::MAX - 20), None);
        assert!(holds_word(bottom, 0) && !holds_word(bottom, 1) && !holds_word(bottom - 4, 0));
    }
}
