//! Shares the control file among the processes of one host, so that only one of them opens it each round.
//!
//! The relay is a file in local memory: a length, then a copy of the control file. Whoever first locks the byte whose
//! offset is the round's number renews the copy. No process keeps that duty, so one that ends or hangs spoils only
//! its own round. A copy that is read while it changes fails its checksum, and is read again at the next look.

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kymo_format::fact::Notice;
use kymo_format::{control, layout};
use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs::{AtFlags, FallocateFlags, FileType, Mode, OFlags, RawDir};
use rustix::io::Errno;

use crate::os::text::{CStrBuffer, PATH_BYTES};
use crate::os::{self, file};
use crate::recorder::Image;

const COPY_OFFSET: u64 = size_of::<u64>() as u64;
const FILE_BYTES: u64 = COPY_OFFSET + control::MAX_BYTES as u64;
/// A relay in use is written every round. One that has not been for this long was a killed job's.
const ABANDONED_AFTER_S: u64 = 60;

static WAS_OPENED: AtomicBool = AtomicBool::new(false);

type Name = CStrBuffer<128>;
type Buffer = [MaybeUninit<u8>; control::MAX_BYTES];

#[derive(Default)]
pub struct Relay {
    file: Option<OwnedFd>,
    last_round: u64,
}

impl Relay {
    /// The control file as this host last saw it. Empty if there is none, or nothing new can be known.
    pub fn read<'a>(&mut self, image: &Image, round: u64, buffer: &'a mut Buffer) -> &'a [u8] {
        let is_new_round = core::mem::replace(&mut self.last_round, round) != round;
        let relay = self.open(image).and_then(|file| Ok((is_new_round && claim(file, round)?, file)));
        match relay {
            Ok((true, file)) => {
                let bytes = read_file(image, buffer);
                let _ = file::check_size_limit(FILE_BYTES)
                    .and_then(|()| rustix::io::pwrite(file, bytes, COPY_OFFSET))
                    .and_then(|_| rustix::io::pwrite(file, &(bytes.len() as u64).to_le_bytes(), 0));
                bytes
            }
            Ok((false, file)) => read_copy(file, buffer).unwrap_or_default(),
            Err(errno) => {
                image.notice(Notice::RELAY_REFUSED, Some(errno));
                if is_new_round { read_file(image, buffer) } else { &[] }
            }
        }
    }

    /// Each process that ends removes the relay, and those that go on make it again.
    fn open(&mut self, image: &Image) -> Result<&OwnedFd, Errno> {
        let kept = self.file.take().filter(|file| rustix::fs::fstat(file).is_ok_and(|status| status.st_nlink > 0));
        Ok(self.file.insert(kept.map_or_else(|| open_or_make(image), Ok)?))
    }
}

/// The control file itself. Empty if there is none.
pub fn read_file<'a>(image: &Image, buffer: &'a mut Buffer) -> &'a [u8] {
    open_control_file(image).and_then(|file| rustix::io::read(file, buffer)).map_or(&[], |(bytes, _)| bytes)
}

pub fn has_control_file(image: &Image) -> bool {
    open_control_file(image).is_ok()
}

fn open_control_file(image: &Image) -> Result<OwnedFd, Errno> {
    let mut path = CStrBuffer::<PATH_BYTES>::new();
    path.push(image.launch_directory.to_bytes()).push(b"/../").push(layout::CONTROL.as_bytes());
    file::open(path.as_c_str(), OFlags::RDONLY | OFlags::NONBLOCK)
}

fn own_prefix() -> Name {
    let mut prefix = Name::new();
    prefix.format(format_args!("{}{}-", layout::RELAY_PREFIX, rustix::process::geteuid().as_raw()));
    prefix
}

fn path(image: &Image) -> Name {
    let run = image.launch_directory.to_bytes().rsplit(|&byte| byte == b'/').nth(1).unwrap_or_default();
    let mut path = Name::new();
    path.push(layout::RELAY_DIRECTORY.to_bytes()).push(b"/").push(own_prefix().as_c_str().to_bytes()).push(run);
    path
}

fn open_or_make(image: &Image) -> Result<OwnedFd, Errno> {
    file::check_size_limit(FILE_BYTES)?;
    WAS_OPENED.store(true, Relaxed);
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = rustix::fs::open(path(image).as_c_str(), flags, Mode::RUSR | Mode::WUSR)?;
    let status = rustix::fs::fstat(&file)?;
    let is_private = status.st_uid == rustix::process::geteuid().as_raw() && status.st_mode & 0o077 == 0;
    if !is_private || status.st_nlink > 1 || FileType::from_raw_mode(status.st_mode) != FileType::RegularFile {
        return Err(Errno::PERM);
    }
    // Reserved now, since a write that failed later would leave the other processes uninformed.
    rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, FILE_BYTES)?;
    if status.st_size == 0 {
        let _ = remove_abandoned(image);
    }
    Ok(file)
}

fn remove_abandoned(image: &Image) -> Result<(), Errno> {
    let directory = file::open(layout::RELAY_DIRECTORY, OFlags::RDONLY | OFlags::DIRECTORY)?;
    let (prefix, now_s) = (own_prefix(), image.clock.read().realtime_ns / 1_000_000_000);
    let mut buffer = [MaybeUninit::uninit(); 2048];
    let mut entries = RawDir::new(&directory, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let name = entry.file_name();
        if name.to_bytes().starts_with(prefix.as_c_str().to_bytes())
            && let Ok(status) = rustix::fs::statat(&directory, name, AtFlags::SYMLINK_NOFOLLOW)
            && status.st_uid == rustix::process::geteuid().as_raw()
            && now_s.saturating_sub(status.st_mtime as u64) > ABANDONED_AFTER_S
        {
            let _ = rustix::fs::unlinkat(&directory, name, AtFlags::empty());
        }
    }
    Ok(())
}

/// Whether this round is this process's.
fn claim(file: &OwnedFd, round: u64) -> Result<bool, Errno> {
    let set_lock = |kind: i32, start: u64, length: u64| {
        let (l_start, l_len) = (start as _, length as _);
        let lock = libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
        let arguments = [file.as_raw_fd() as usize, libc::F_OFD_SETLK as usize, &raw const lock as usize];
        // SAFETY: the command takes an `flock`.
        unsafe { os::syscall(libc::SYS_fcntl, arguments) }
    };
    match set_lock(libc::F_WRLCK, round, 1) {
        Ok(_) => set_lock(libc::F_UNLCK, 0, round).map(|_| true),
        Err(Errno::AGAIN | Errno::ACCESS) => Ok(false),
        Err(errno) => Err(errno),
    }
}

fn read_copy<'a>(file: &OwnedFd, buffer: &'a mut Buffer) -> Option<&'a [u8]> {
    let mut length = [0; COPY_OFFSET as usize];
    rustix::io::pread(file, &mut length, 0).ok()?;
    let room = buffer.get_mut(..u64::from_le_bytes(length) as usize).filter(|room| !room.is_empty())?;
    Some(rustix::io::pread(file, room, COPY_OFFSET).ok()?.0)
}

/// At the process's end.
pub fn remove(image: &Image) {
    if WAS_OPENED.load(Relaxed) {
        let _ = rustix::fs::unlink(path(image).as_c_str());
    }
}

/// A forked child has not used the relay yet.
pub fn forget() {
    WAS_OPENED.store(false, Relaxed);
}
