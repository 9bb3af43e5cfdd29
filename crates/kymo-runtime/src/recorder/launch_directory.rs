//! The launch's directory, which a descendant may find gone: once the launched program has exited, `kymo run` turns it
//! into a rank file. A process that starts after that takes the settings from there, and makes the directory again.

use core::ffi::CStr;

use kymo_format::layout;
use kymo_format::settings::{FILE_BYTES, Settings};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::os::descriptors::with_private_table;
use crate::os::file;
use crate::os::text::{CStrBuffer, PATH_BYTES};

/// `kymo run` may remove the directory between its making and its use here, but only once. So may a rank's second claim.
const MOST_ATTEMPTS: usize = 3;

pub fn read_settings(directory: &CStr) -> Option<Settings> {
    let mut path = CStrBuffer::<PATH_BYTES>::new();
    path.push(directory.to_bytes()).push(b"/").push(layout::SETTINGS.as_bytes());
    Settings::from_file(file::read(path.as_c_str(), &mut [0; FILE_BYTES])).or_else(|| settings_in_rank_file(directory))
}

/// Calls `create`, which makes a file in the directory. Safe in a forked child.
pub fn create_in<T>(directory: &CStr, create: impl Fn() -> Result<T, Errno>) -> Result<T, Errno> {
    for _ in 0..MOST_ATTEMPTS {
        match create() {
            // With no rank file the experiment has been removed, and must stay so.
            Err(Errno::NOENT) if settings_in_rank_file(directory).is_some() => {
                _ = rustix::fs::mkdir(directory, Mode::from_raw_mode(0o777));
            }
            outcome => return outcome,
        }
    }
    create()
}

#[cold]
#[inline(never)]
fn settings_in_rank_file(directory: &CStr) -> Option<Settings> {
    let (mut path, mut last_bytes) = (CStrBuffer::<PATH_BYTES>::new(), [0; FILE_BYTES]);
    for part in layout::rank_file_parts(directory.to_bytes()) {
        path.push(part);
    }
    with_private_table(|_| {
        let file = file::open(path.as_c_str(), OFlags::RDONLY).ok()?;
        let start = (rustix::fs::fstat(&file).ok()?.st_size as u64).checked_sub(FILE_BYTES as u64)?;
        rustix::io::pread(&file, &mut last_bytes, start).ok()
    })?;
    Settings::from_file(&last_bytes)
}
