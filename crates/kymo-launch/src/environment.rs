//! The variables that bring the runtime into a program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use kymo_format::layout;
use kymo_format::settings::Settings;

use crate::cache::Cache;

const PRELOAD: &str = "LD_PRELOAD";
const OPENACC_TOOLS: &str = "ACC_PROFLIB";
const CUDA_TOOL: &str = "CUDA_INJECTION64_PATH";

/// This process's environment in its own order, then kymo's variables. All paths are absolute.
pub fn for_recording(cache: &Cache, settings: &Settings, launch_directory: &Path) -> Vec<(OsString, OsString)> {
    let preload = preload_list(&cache.libraries(settings), &std::env::var_os(PRELOAD).unwrap_or_default());
    let mut record = OsString::from(format!("{}:", std::process::id()));
    record.push(launch_directory);
    let own = [(PRELOAD, preload), (layout::RECORD_VARIABLE, record)];
    let own = Vec::from_iter(device_variables(&cache.directory.join(layout::DEVICE_LIBRARY)).into_iter().chain(own));
    let mut entries = Vec::from_iter(std::env::vars_os().filter(|(name, _)| own.iter().all(|own| name != own.0)));
    entries.extend(own.into_iter().map(|(name, value)| (name.into(), value)));
    entries
}

/// OpenACC takes a list of tools. CUDA takes one, so the user's stays.
fn device_variables(tool: &Path) -> [(&'static str, OsString); 2] {
    let is_users = |entry: &&OsStr| !entry.is_empty() && !Path::new(entry).ends_with(layout::DEVICE_LIBRARY);
    let [openacc, cuda] = [OPENACC_TOOLS, CUDA_TOOL].map(|name| std::env::var_os(name).unwrap_or_default());
    let users = openacc.as_bytes().split(|&byte| byte == b';').map(OsStr::from_bytes).filter(is_users);
    let listable = Some(tool.as_os_str()).filter(|path| !path.as_bytes().contains(&b';'));
    [
        (OPENACC_TOOLS, users.chain(listable).collect::<Vec<_>>().join(OsStr::new(";"))),
        (CUDA_TOOL, Some(cuda.as_os_str()).filter(is_users).unwrap_or(tool.as_os_str()).to_owned()),
    ]
}

/// An outer `kymo run`'s library is left out, since two runtimes would record everything twice.
fn preload_list(libraries: &[PathBuf], inherited: &OsStr) -> OsString {
    let entries = inherited.as_bytes().split(|byte| b" :".contains(byte)).map(OsStr::from_bytes);
    let users = entries.filter(|entry| !entry.is_empty() && !layout::is_preloaded(entry.as_bytes()));
    libraries.iter().map(|library| library.as_os_str()).chain(users).collect::<Vec<_>>().join(OsStr::new(":"))
}
