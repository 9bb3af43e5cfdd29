//! The variables that bring the runtime into a program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use kymo_format::layout;
use kymo_format::settings::{Flag, Settings};

use crate::cache::Cache;
use crate::job::Job;

const PRELOAD: &str = "LD_PRELOAD";
const OPENACC_TOOLS: &str = "ACC_PROFLIB";
const CUDA_TOOL: &str = "CUDA_INJECTION64_PATH";

/// This process's environment in its own order, then kymo's variables. All paths are absolute.
pub fn for_recording(
    cache: &Cache,
    settings: &Settings,
    launch_directory: &Path,
    job: &Job,
    command: &[OsString],
) -> Vec<(OsString, OsString)> {
    let preload = preload_list(&cache.libraries(settings), &std::env::var_os(PRELOAD).unwrap_or_default());
    let mut record = OsString::from(format!("{}:", std::process::id()));
    record.push(launch_directory);
    let own = [(PRELOAD, preload), (layout::RECORD_VARIABLE, record)];
    let tool = cache.directory.join(layout::DEVICE_LIBRARY);
    let cuda = settings.has(Flag::CUDA).then(|| (CUDA_TOOL, cuda_tool(&tool)));
    // Otherwise MPI's launcher, if there is one, is the program's descendant, and its workers inherit the runtime.
    let follows_spawns = job.launcher.is_some() && !settings.has(Flag::NO_FOLLOW);
    let kymo = follows_spawns.then(|| std::env::current_exe().ok()).flatten();
    let spawn = kymo.map(|path| (layout::SPAWN_VARIABLE, path.into()));
    let own = Vec::from_iter([(OPENACC_TOOLS, openacc_tools(&tool))].into_iter().chain(cuda).chain(spawn).chain(own));
    let mut entries = Vec::from_iter(std::env::vars_os().filter(|(name, _)| own.iter().all(|own| name != own.0)));
    entries.extend(own.into_iter().map(|(name, value)| (name.into(), value)));
    correct_open_mpi_command(&mut entries, command);
    entries
}

/// Open MPI puts the command that it started in the environment, and `MPI_INFO_ENV` passes that on to the program.
fn correct_open_mpi_command(entries: &mut [(OsString, OsString)], command: &[OsString]) {
    let names = [std::env::var_os("OMPI_COMMAND"), std::env::args_os().next()];
    let ([Some(started), Some(kymo)], [program, arguments @ ..]) = (names.map(|it| it.map(PathBuf::from)), command)
    else {
        return;
    };
    if started.file_name() != kymo.file_name() {
        return;
    }
    // Version 5, which also sets this variable, keeps the program's directory.
    let base_name = Path::new(program).file_name().filter(|_| std::env::var_os("OMPI_VERSION").is_none());
    for (name, value) in entries {
        if name == "OMPI_COMMAND" {
            *value = base_name.unwrap_or(program).into();
        } else if name == "OMPI_ARGV" {
            *value = arguments.join(OsStr::new(" "));
        }
    }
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
