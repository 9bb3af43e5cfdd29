//! The names in an experiment, and the environment that leads a process to it.

use core::fmt;

use crate::sources::WRAPPER_LIBRARIES;

pub const MANIFEST: &str = "manifest.json";
pub const RUN_PREFIX: &str = "run-";
pub const LAUNCH_PREFIX: &str = "launch-";
/// In the place of [`LAUNCH_PREFIX`], and with [`STREAM_EXTENSION`]: the launch's rank file.
pub const RANK_FILE_PREFIX: &str = "rank-";
/// After a launch's rank: the name of a world that the job began later, by spawning or restarting processes.
pub const WORLD_SEPARATOR: char = '.';
/// Last in a launch's name: a number that tells apart launches to which no known launcher gave ranks of their own.
pub const SIBLING_SEPARATOR: char = '+';
pub const ORIGIN: &str = "origin";
pub const SETTINGS: &str = "settings";
pub const FILTERS: &str = "filters.json";
pub const EXCLUDED: &str = "excluded";
pub const CONTROL: &str = "control";
pub const END: &str = "end";
pub const STREAM_EXTENSION: &str = "stream";
pub const LIVE_EXTENSION: &str = "live";
pub const ARMNN_EXTENSION: &str = "armnn";
pub const INDEX_EXTENSION: &str = "index";
pub const NOTICES: &str = "notices";
pub const BINARIES: &str = "binaries";
/// After a key in [`BINARIES`]: a copy that is still being made.
pub const PARTIAL_SUFFIX: &str = ".part";
pub const SYMBOLS: &str = "symbols";
pub const SUMMARIES: &str = "summaries";
/// The `path` of the kernel's own library, which is archived from memory.
pub const VDSO: &str = "[vdso]";

/// Where the processes of one host share the control file: `RELAY_PREFIX`, the user id, `-` and the run's name.
pub const RELAY_DIRECTORY: &core::ffi::CStr = c"/dev/shm";
pub const RELAY_PREFIX: &str = "kymo-relay-";

/// `PID:DIRECTORY`: the launching `kymo run`, and the absolute path of its launch directory.
pub const RECORD_VARIABLE: &str = "KYMO_RECORD";

/// The path of the `kymo` that starts the workers of `MPI_Comm_spawn`. Unset where they inherit the runtime.
pub const SPAWN_VARIABLE: &str = "KYMO_SPAWN";
/// That command's verb. The spawner's launch directory, a name for the new world, and the worker's command follow.
pub const SPAWN_VERB: &core::ffi::CStr = c"run-spawned";

pub const RUNTIME_LIBRARY: &str = "libkymo_runtime.so";
/// Not preloaded: an OpenACC runtime and the CUDA driver open it as their tool.
pub const DEVICE_LIBRARY: &str = "libkymo_device.so";

/// Whether a path names one of the libraries that any version of kymo preloads.
pub fn is_preloaded(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next();
    let mut libraries = WRAPPER_LIBRARIES.iter().map(|&(_, library)| library).chain([RUNTIME_LIBRARY]);
    libraries.any(|library| name == Some(library.as_bytes()))
}

/// The path of a launch directory's rank file, as parts to be joined. Safe in a signal handler.
pub fn rank_file_parts(launch_directory: &[u8]) -> [&[u8]; 5] {
    let name = launch_directory.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let run = launch_directory.strip_suffix(name).unwrap_or_default();
    let rank = name.strip_prefix(LAUNCH_PREFIX.as_bytes()).unwrap_or(name);
    [run, RANK_FILE_PREFIX.as_bytes(), rank, b".", STREAM_EXTENSION.as_bytes()]
}

#[cfg(feature = "std")]
pub fn rank_file(launch_directory: &std::path::Path) -> std::path::PathBuf {
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    std::ffi::OsString::from_vec(rank_file_parts(launch_directory.as_os_str().as_bytes()).concat()).into()
}

/// The name of the launch directory that an entry of a run's directory is, or is the rank file of.
#[cfg(feature = "std")]
pub fn launch_name(entry: &std::ffi::OsStr) -> Option<String> {
    let entry = entry.to_str()?;
    let of_rank_file = || entry.strip_prefix(RANK_FILE_PREFIX)?.strip_suffix(STREAM_EXTENSION)?.strip_suffix('.');
    Some(format!("{LAUNCH_PREFIX}{}", entry.strip_prefix(LAUNCH_PREFIX).or_else(of_rank_file)?))
}

/// The file name for one build of a binary: its build-id or, without one, what else tells builds apart.
pub struct BinaryKey<'a> {
    pub build_id: &'a [u8],
    pub path: &'a [u8],
    pub size: u64,
    pub modified_ns: u64,
}

impl<'a> From<&crate::fact::Module<'a>> for BinaryKey<'a> {
    fn from(module: &crate::fact::Module<'a>) -> Self {
        Self { build_id: module.build_id, path: module.path, size: module.size, modified_ns: module.modified_ns }
    }
}

impl fmt::Display for BinaryKey<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.build_id.is_empty() {
            return write!(out, "{:08x}-{}-{}", crc32fast::hash(self.path), self.size, self.modified_ns);
        }
        self.build_id.iter().take(MAX_BUILD_ID_BYTES).try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}

pub const MAX_BUILD_ID_BYTES: usize = 64;

/// Whether a binary may be rebuilt, and so is worth a copy. The system's packages are large and stay as they are.
pub fn is_users_own(path: &[u8]) -> bool {
    let under = |prefix: &str| path.starts_with(prefix.as_bytes());
    under("/usr/local/")
        || under("/usr/src/")
        || under("/") && !["/usr/", "/lib/", "/lib64/", "/bin/", "/sbin/"].into_iter().any(under)
}

/// Where sites and vendors install software, each package in a directory of its own.
const SITE_DIRECTORIES: [&str; 9] =
    ["/opt/", "/apps/", "/sw/", "/appl/", "/soft/", "/software/", "/cvmfs/", "/nix/store/", "/gnu/store/"];

/// Decides which binaries an experiment keeps copies of.
pub struct ArchivePolicy<'a> {
    pub user: u32,
    /// The canonical paths of the running program and of the working directory.
    pub own_paths: [&'a [u8]; 2],
}

impl ArchivePolicy<'_> {
    /// Of a site's software, only files that the user owns are kept. In a container root owns all of it, so for root a
    /// package must also hold the running program or the working directory.
    pub fn keeps(&self, path: &[u8], owner: impl FnOnce() -> Option<u32>) -> bool {
        let Some(package) = site_package(path) else { return is_users_own(path) };
        let is_in_use = self.own_paths.iter().any(|place| site_package(place) == Some(package));
        (self.user != 0 || is_in_use) && owner() == Some(self.user)
    }
}

/// `/opt/NAME`, of a path beneath that.
fn site_package(path: &[u8]) -> Option<&[u8]> {
    let rest = SITE_DIRECTORIES.iter().find_map(|directory| path.strip_prefix(directory.as_bytes()))?;
    let name = rest.split(|&byte| byte == b'/').next()?;
    path.get(..path.len() - rest.len() + name.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sites_software_is_kept_only_where_the_user_may_rebuild_it() {
        let keeps = |user, path: &str, owner| {
            ArchivePolicy { user, own_paths: [b"/opt/model/bin/run", b"/sw/work"] }
                .keeps(path.as_bytes(), || Some(owner))
        };
        assert!(keeps(1000, "/apps/mine/libmine.so", 1000) && keeps(1000, "/home/colleague/app", 1001));
        assert!(!keeps(1000, "/opt/model/bin/run", 0) && !keeps(1000, "/usr/lib/libc.so.6", 1000));
        assert!(keeps(0, "/opt/model/lib/libmodel.so", 0) && keeps(0, "/sw/work/libnew.so", 0));
        assert!(!keeps(0, "/opt/intel/lib/libmpi.so", 0) && !keeps(0, "/opt/model2/libother.so", 0));
    }
}
