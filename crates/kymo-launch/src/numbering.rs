//! The default names of experiments: `PROGRAM.N.kymo`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::files::names_in;

/// Leaves room for the number within the longest file name.
const MAX_STEM_BYTES: usize = 200;

/// The part of the name before the number.
pub fn stem_of(program: &OsStr) -> &Path {
    let name = Path::new(program).file_name().unwrap_or(program).as_bytes();
    Path::new(OsStr::from_bytes(&name[..name.len().min(MAX_STEM_BYTES)]))
}

pub fn path(stem: &Path, number: u64) -> PathBuf {
    let mut path = stem.as_os_str().to_owned();
    path.push(format!(".{number}.kymo"));
    path.into()
}

/// The stems and numbers in a directory, by number.
pub fn all_in(directory: &Path) -> Vec<(PathBuf, u64)> {
    let split = |name: OsString| {
        let mut parts = name.as_bytes().strip_suffix(b".kymo")?.rsplitn(2, |&byte| byte == b'.');
        let number: u32 = str::from_utf8(parts.next()?).ok()?.parse().ok()?;
        Some((directory.join(OsStr::from_bytes(parts.next()?)), number.into()))
    };
    let mut found: Vec<_> = names_in(directory).filter_map(split).collect();
    found.sort_unstable_by_key(|&(_, number)| number);
    found
}

/// Ascending.
pub fn in_use(stem: &Path) -> Vec<u64> {
    let all = all_in(stem.parent().unwrap_or(stem));
    all.into_iter().filter(|(found, _)| found == stem).map(|(_, number)| number).collect()
}
