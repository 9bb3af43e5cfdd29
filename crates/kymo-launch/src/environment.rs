//! The two variables that bring the runtime into a program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use kymo_format::layout;

use crate::cache;

const PRELOAD: &str = "LD_PRELOAD";

/// This process's environment in its own order, then the two variables. Both paths are absolute.
pub fn for_recording(runtime: &Path, launch_directory: &Path) -> Vec<(OsString, OsString)> {
    let preload = preload_list(runtime, &std::env::var_os(PRELOAD).unwrap_or_default());
    let mut record = OsString::from(format!("{}:", std::process::id()));
    record.push(launch_directory);
    let inherited = std::env::vars_os().filter(|(name, _)| name != PRELOAD && name != layout::RECORD_VARIABLE);
    inherited.chain([(PRELOAD.into(), preload), (layout::RECORD_VARIABLE.into(), record)]).collect()
}

/// An outer `kymo run`'s library is left out, since two runtimes would record everything twice.
fn preload_list(runtime: &Path, inherited: &OsStr) -> OsString {
    let entries = inherited.as_bytes().split(|byte| b" :".contains(byte)).map(OsStr::from_bytes);
    let users = entries.filter(|entry| !entry.is_empty() && !cache::is_runtime(Path::new(entry)));
    [runtime.as_os_str()].into_iter().chain(users).collect::<Vec<_>>().join(OsStr::new(":"))
}
