//! The two variables that bring the runtime into a program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use kymo_format::layout;

const PRELOAD: &str = "LD_PRELOAD";

/// This process's environment in its own order, then the two variables. All paths are absolute.
pub fn for_recording(libraries: &[PathBuf], launch_directory: &Path) -> Vec<(OsString, OsString)> {
    let preload = preload_list(libraries, &std::env::var_os(PRELOAD).unwrap_or_default());
    let mut record = OsString::from(format!("{}:", std::process::id()));
    record.push(launch_directory);
    let inherited = std::env::vars_os().filter(|(name, _)| name != PRELOAD && name != layout::RECORD_VARIABLE);
    inherited.chain([(PRELOAD.into(), preload), (layout::RECORD_VARIABLE.into(), record)]).collect()
}

/// An outer `kymo run`'s library is left out, since two runtimes would record everything twice.
fn preload_list(libraries: &[PathBuf], inherited: &OsStr) -> OsString {
    let entries = inherited.as_bytes().split(|byte| b" :".contains(byte)).map(OsStr::from_bytes);
    let users = entries.filter(|entry| !entry.is_empty() && !layout::is_preloaded(entry.as_bytes()));
    libraries.iter().map(|library| library.as_os_str()).chain(users).collect::<Vec<_>>().join(OsStr::new(":"))
}
