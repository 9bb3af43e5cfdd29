//! Opens the file of a loaded binary, whatever has become of its path.
//!
//! The kernel's own way, `/proc/self/map_files`, is for root alone.

use core::ffi::CStr;
use core::mem::MaybeUninit;

use rustix::fd::OwnedFd;
use rustix::fs::{FileType, OFlags, RawDir};
use rustix::io::Errno;

use super::held;
use super::remapped::Remapped;
use crate::os::file;
use crate::os::text::{CStrBuffer, PATH_BYTES};

pub enum BinaryFile {
    Open(OwnedFd),
    Remapped(Remapped),
}

impl BinaryFile {
    pub fn at_path(path: &CStr) -> Option<Self> {
        file::open(path, OFlags::RDONLY).ok().map(Self::Open)
    }

    /// The file with this inode, of the binary that is loaded at `start`.
    pub fn without_path(start: u64, inode: u64) -> Option<Self> {
        let through_link = |link: &CStr| {
            let status = rustix::fs::stat(link).ok()?;
            let is_same = status.st_ino == inode && FileType::from_raw_mode(status.st_mode).is_file();
            is_same.then(|| Self::at_path(link))?
        };
        let through_hold = || held::links(start).find_map(|link| through_link(link.as_c_str()));
        (through_hold().or_else(|| through_link(c"/proc/self/exe")))
            .or_else(|| Remapped::of(start).map(Self::Remapped))
            // A sample can come inside `dlopen`, before the hold. A file that has no path even then is open in the program.
            .or_else(|| find_in_deleted_files(through_link))
            // The program closes it only once it is held.
            .or_else(through_hold)
    }

    /// What tells this build from another of the same path: the size and the time of the last change or, where that is
    /// unknown, a checksum.
    pub fn version(&self) -> Option<(u64, u64)> {
        match self {
            Self::Open(file) => Some(file::size_and_modified_ns(&rustix::fs::fstat(file).ok()?)),
            Self::Remapped(file) => {
                // The symbols and their names come last.
                const CHECKED_BYTES: u64 = 1 << 20;
                Some((file.size(), self.checksum_from(file.size().saturating_sub(CHECKED_BYTES))?.into()))
            }
        }
    }

    /// Whether it still has this [`Self::version`]. A file that has no path left can only be trusted.
    pub fn is_unchanged(&self, size: u64, modified_ns: u64) -> bool {
        matches!(self, Self::Remapped(_)) || self.version() == Some((size, modified_ns))
    }

    fn size(&self) -> Option<u64> {
        match self {
            Self::Open(_) => self.version().map(|(size, _)| size),
            Self::Remapped(file) => Some(file.size()),
        }
    }

    /// `None` unless it fills all of `room`.
    pub fn read_at(&self, mut offset: u64, mut room: &mut [u8]) -> Option<()> {
        match self {
            Self::Open(file) => {
                while !room.is_empty() {
                    let count = rustix::io::pread(file, &mut *room, offset).ok().filter(|&count| count > 0)?;
                    (offset, room) = (offset + count as u64, room.get_mut(count..)?);
                }
                Some(())
            }
            Self::Remapped(file) => file.read_at(offset, room),
        }
    }

    /// The CRC-32 of all from `start` on.
    #[inline(never)]
    pub fn checksum_from(&self, start: u64) -> Option<u32> {
        let (mut hasher, mut block, size) = (crc32fast::Hasher::new(), [0; 4096], self.size()?);
        for offset in (start..size).step_by(block.len()) {
            let length = block.len().min((size - offset) as usize);
            self.read_at(offset, block.get_mut(..length)?)?;
            hasher.update(block.get(..length)?);
        }
        Some(hasher.finalize())
    }

    pub fn copy_to(&self, target: &OwnedFd) -> Result<(), Errno> {
        let (mut offset, size) = (0, self.size().ok_or(Errno::STALE)?);
        file::check_size_limit(size)?;
        while offset < size {
            let copied = match self {
                Self::Open(file) => rustix::fs::sendfile(target, file, Some(&mut { offset }), (size - offset) as usize),
                Self::Remapped(file) => file.write_from(offset, target),
            };
            offset += Some(copied? as u64).filter(|&count| count > 0).ok_or(Errno::STALE)?;
        }
        Ok(())
    }
}

/// Gives `find` a link to each deleted file that the program has open.
#[inline(never)]
fn find_in_deleted_files<T>(find: impl Fn(&CStr) -> Option<T>) -> Option<T> {
    let (mut buffer, mut room) = ([MaybeUninit::uninit(); 512], [MaybeUninit::uninit(); PATH_BYTES]);
    let mut entries = RawDir::new(file::open(c"/proc/self/fd", OFlags::RDONLY | OFlags::DIRECTORY).ok()?, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let mut link = CStrBuffer::<32>::new();
        let link = link.push(b"/proc/self/fd/").push(entry.file_name().to_bytes()).as_c_str();
        // Reading a link asks no file system, and so cannot hang on one that is down.
        let target = rustix::fs::readlinkat_raw(rustix::fs::CWD, link, &mut room);
        if target.is_ok_and(|(path, _)| path.ends_with(b" (deleted)"))
            && let Some(found) = find(link)
        {
            return Some(found);
        }
    }
    None
}
