//! Unpacks the embedded files into a private directory that is named after their content.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use kymo_format::settings::Settings;
use kymo_format::{WRAPPER_LIBRARIES, layout};
use rustix::fs::StatVfsMountFlags;
use rustix::process::geteuid;

use crate::embedded::{CONTENT_HASH, FILES};
use crate::{Error, files};

const PIECE_BYTES: usize = 32 << 10;

pub struct Cache {
    pub directory: PathBuf,
    /// What chose it: a variable's name, or "default".
    pub origin: &'static str,
    /// The better places that could not be used, each with its reason.
    pub passed_over: Vec<String>,
}

impl Cache {
    pub fn unpack() -> Result<Self, Error> {
        let mut passed_over = Vec::new();
        for (origin, root) in candidates() {
            match unpack_under(&root) {
                Ok(directory) => return Ok(Self { directory, origin, passed_over }),
                Err(error) => passed_over.push(format!("{}: {error}", root.display())),
            }
        }
        Err(Error::NoCache(passed_over.join(", ")))
    }

    /// Where ranks agree on their experiment.
    pub fn rendezvous(&self) -> PathBuf {
        self.directory.with_file_name("jobs")
    }

    /// In the order of `LD_PRELOAD`. The runtime is last, so that the definitions that follow it are the real ones.
    pub fn libraries(&self, settings: &Settings) -> Vec<PathBuf> {
        let wanted = WRAPPER_LIBRARIES.iter().filter(|&&(flag, _)| settings.has(flag)).map(|&(_, name)| name);
        wanted.chain([layout::RUNTIME_LIBRARY]).map(|name| self.directory.join(name)).collect()
    }
}

/// The names and contents of all that is embedded but the libraries that record.
pub fn api_files() -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FILES.iter().copied().filter(|&(name, _)| !layout::is_preloaded(name.as_bytes()) && name != layout::DEVICE_LIBRARY)
}

fn candidates() -> impl Iterator<Item = (&'static str, PathBuf)> {
    let own = format!("kymo-{}", geteuid().as_raw());
    let under = |variable: &'static str, name: &str| {
        let root = std::path::absolute(std::env::var_os(variable)?).ok()?;
        Some((variable, root.join(name).components().collect()))
    };
    let fixed = |root: &str| Some(("default", Path::new(root).join(&own)));
    let places = [
        under("KYMO_CACHE", ""),
        under("XDG_CACHE_HOME", "kymo"),
        under("HOME", ".cache/kymo"),
        under("TMPDIR", &own),
        fixed("/tmp"),
        fixed("/dev/shm"),
    ];
    places.into_iter().flatten()
}

fn unpack_under(root: &Path) -> io::Result<PathBuf> {
    // The loader splits at the first two and expands the third.
    if root.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD cannot carry a space, colon or dollar sign"));
    }
    make_private_directory(root)?;
    if rustix::fs::statvfs(root)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("its file system is mounted noexec"));
    }
    let directory = root.join(CONTENT_HASH);
    make_private_directory(&directory)?;
    FILES.iter().try_for_each(|(name, content)| unpack_file(&directory, name, content))?;
    Ok(directory)
}

/// Whoever can write here can run code in every recorded program.
fn make_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(path)?;
    let (link, target) = (fs::symlink_metadata(path)?, fs::metadata(path)?);
    let user = geteuid().as_raw();
    if target.uid() != user || ![user, 0].contains(&link.uid()) {
        Err(io::Error::other("another user owns it"))
    } else if target.mode() & (libc::S_IWGRP | libc::S_IWOTH) != 0 {
        Err(io::Error::other("others can write to it"))
    } else {
        Ok(())
    }
}

/// Piece by piece, since fresh memory for a whole library would be a tenth of the time that kymo takes to start.
fn holds(path: &Path, content: &[u8]) -> io::Result<bool> {
    let (mut file, mut room) = (File::open(path)?, [0; PIECE_BYTES]);
    for expected in content.chunks(PIECE_BYTES) {
        let found = &mut room[..expected.len()];
        file.read_exact(found)?;
        if found != expected {
            return Ok(false);
        }
    }
    Ok(file.read(&mut room)? == 0)
}

fn unpack_file(directory: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    let path = directory.join(name);
    let is_damaged = match holds(&path, content) {
        Ok(true) => return Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        _ => true,
    };
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempfile_in(directory)?;
    file.write_all(content)?;
    files::flush(file.as_file())?;
    // A sound file is never replaced: on a shared file system, that would pull it from under other hosts' ranks.
    match if is_damaged { file.persist(&path) } else { file.persist_noclobber(&path) } {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
