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
    let tool = cache.directory.join(layout::DEVICE_LIBRARY);
    let cuda = settings.has(Settings::CUDA).then(|| (CUDA_TOOL, cuda_tool(&tool)));
    let own = Vec::from_iter([(OPENACC_TOOLS, openacc_tools(&tool))].into_iter().chain(cuda).chain(own));
    let mut entries = Vec::from_iter(std::env::vars_os().filter(|(name, _)| own.iter().all(|own| name != own.0)));
    entries.extend(own.into_iter().map(|(name, value)| (name.into(), value)));
    entries
}

/// Whether a tool is the user's, and not that of an outer `kymo run`.
fn is_users_tool(tool: &OsStr) -> bool {
    !tool.is_empty() && !Path::new(tool).ends_with(layout::DEVICE_LIBRARY)
}

/// OpenACC takes a list of tools.
fn openacc_tools(own: &Path) -> OsString {
    let inherited = std::env::var_os(OPENACC_TOOLS).unwrap_or_default();
    let entries = inherited.as_bytes().split(|&byte| byte == b';').map(OsStr::from_bytes);
    let listable = Some(own.as_os_str()).filter(|path| !path.as_bytes().contains(&b';'));
    entries.filter(|tool| is_users_tool(tool)).chain(listable).collect::<Vec<_>>().join(OsStr::new(";"))
}

/// CUDA takes one tool, so the user's stays.
fn cuda_tool(own: &Path) -> OsString {
    std::env::var_os(CUDA_TOOL).filter(|tool| is_users_tool(tool)).unwrap_or_else(|| own.into())
}

/// An outer `kymo run`'s library is left out, since two runtimes would record everything twice.
fn preload_list(libraries: &[PathBuf], inherited: &OsStr) -> OsString {
    let entries = inherited.as_bytes().split(|byte| b" :".contains(byte)).map(OsStr::from_bytes);
    let users = entries.filter(|entry| !entry.is_empty() && !layout::is_preloaded(entry.as_bytes()));
    libraries.iter().map(|library| library.as_os_str()).chain(users).collect::<Vec<_>>().join(OsStr::new(":"))
}
