//! Reads memory that may not be mapped. The kernel does the reading, so nothing here can fault, and all of it is safe
//! in a signal handler.

use rustix::io::Errno;

/// Has the kernel compare a word with `expected`. `FUTEX_CMP_REQUEUE` with no waiters to move does just that, and no
/// sandbox forbids it.
fn compare(address: u64, expected: u32) -> Result<usize, Errno> {
    let (address, operation) = (address as usize & !3, libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG);
    // SAFETY: with both counts 0 the call only reads, and it checks the address.
    unsafe { super::syscall(libc::SYS_futex, [address, operation as usize, 0, 0, address, expected as usize]) }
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
    let arguments = [super::Tid::current().0 as usize, &raw const local as usize, 1, &raw const remote as usize, 1, 0];
    // SAFETY: each pair is an `iovec`, and the local one is the caller's room.
    let copied = match unsafe { super::syscall(libc::SYS_process_vm_readv, arguments) } {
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
    super::descriptors::with_private_table(|_| rustix::io::pread(open()?, room, address))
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
    use crate::arch::PAGE_BYTES;
    use crate::os::memory::map_stack;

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
