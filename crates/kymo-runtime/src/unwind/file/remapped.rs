//! The whole file of a library that was loaded with the program, reached through the mapping of its first page.
//!
//! Holding those files would add to the start of every process. But from Linux 5.13 on, `mremap` can make a second mapping
//! of a page, and that can then be grown to the end of the file. The first mapping stays, and reads the file again at
//! its next use.

use core::ptr::NonNull;

use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::arch::page_bytes;
use crate::os::binary::link_map::LinkMap;
use crate::os::{self, file, foreign_memory, memory};

/// Only the kernel reads it, since the file may be cut.
pub struct Remapped {
    start: usize,
    bytes: usize,
}

impl Remapped {
    /// For the library that starts at `start`.
    pub fn of(start: u64) -> Option<Self> {
        if !LinkMap::initial().any(|library| library.bias() == start) || !is_as_in_its_file(start)? {
            return None;
        }
        let (page, flags) = (page_bytes(), libc::MREMAP_MAYMOVE | libc::MREMAP_DONTUNMAP);
        // SAFETY: the library is never unloaded, so the page is its own. It loses nothing, since the file has the same.
        let second = unsafe { os::syscall(libc::SYS_mremap, [start as usize, page, page, flags as usize, 0]) }.ok()?;
        let mut file = Self { start: second, bytes: page };
        // Nothing tells the size of the file but where its pages stop being readable.
        while file.has_page(file.bytes / page - 1) {
            file.resize(2 * file.bytes)?;
        }
        let (mut readable, mut unreadable) = (0, file.bytes / page - 1);
        while unreadable > readable + 1 {
            let middle = readable.midpoint(unreadable);
            *if file.has_page(middle) { &mut readable } else { &mut unreadable } = middle;
        }
        file.resize(unreadable * page).map(|()| file)
    }

    fn has_page(&self, number: usize) -> bool {
        foreign_memory::is_readable((self.start + number * page_bytes()) as u64)
    }

    fn resize(&mut self, bytes: usize) -> Option<()> {
        let arguments = [self.start, self.bytes, bytes, libc::MREMAP_MAYMOVE as usize];
        // SAFETY: the mapping is this value's alone.
        (self.start, self.bytes) = (unsafe { os::syscall(libc::SYS_mremap, arguments) }.ok()?, bytes);
        Some(())
    }

    /// Rounded up to whole pages.
    pub fn size(&self) -> u64 {
        self.bytes as u64
    }

    pub fn read_at(&self, offset: u64, room: &mut [u8]) -> Option<()> {
        let is_inside = offset.checked_add(room.len() as u64)? <= self.size();
        is_inside.then(|| foreign_memory::read_into(self.start as u64 + offset, room))?
    }

    /// Writes some of what follows `offset`, and says how much.
    pub fn write_from(&self, offset: u64, target: &OwnedFd) -> Result<usize, Errno> {
        let (start, bytes) = (self.start + offset as usize, self.bytes.saturating_sub(offset as usize));
        // SAFETY: the call only reads, and checks the addresses.
        unsafe { os::syscall(libc::SYS_write, [target.as_raw_fd() as usize, start, bytes]) }
    }
}

impl Drop for Remapped {
    fn drop(&mut self) {
        if let Some(start) = NonNull::new(self.start as *mut u8) {
            // SAFETY: the mapping is this value's alone.
            unsafe { memory::unmap(start, self.bytes) };
        }
    }
}

/// False once something has written to the page, as a debugger does to set a breakpoint.
fn is_as_in_its_file(page: u64) -> Option<bool> {
    const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
    const OF_A_FILE: u64 = 1 << 61;
    let (map, mut entry) = (file::open(c"/proc/thread-self/pagemap", OFlags::RDONLY).ok()?, [0; 8]);
    rustix::io::pread(map, &mut entry, page / page_bytes() as u64 * 8).ok().filter(|&count| count == 8)?;
    let entry = u64::from_ne_bytes(entry);
    Some(entry & PRESENT_OR_SWAPPED == 0 || entry & OF_A_FILE != 0)
}
