//! Where an export goes. It is built in a hidden directory beside its place, so a failure leaves nothing there.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};

use tempfile::TempDir;

#[derive(Clone, Copy)]
pub enum Shape {
    File,
    /// With a test for the entries that this export writes. A directory that holds anything else is never replaced.
    Directory(fn(&Path) -> bool),
}

pub struct Destination {
    target: PathBuf,
    shape: Shape,
    may_replace: bool,
    staging_directory: TempDir,
}

impl Destination {
    /// Without `may_replace`, only an empty file or directory is replaced.
    pub fn reserve(path: &Path, shape: Shape, may_replace: bool) -> io::Result<Self> {
        // It is a link's target that is replaced.
        let target: PathBuf = path.canonicalize().or_else(|_| path::absolute(path))?.components().collect();
        check(&target, shape, may_replace)?;
        let parent = target.parent().unwrap_or(&target);
        let staging_directory =
            tempfile::Builder::new().prefix(".kymo-export-").tempdir_in(parent).map_err(|error| {
                io::Error::other(format!(
                    "nothing can be made in {} ({}); choose another -o",
                    parent.display(),
                    error.kind()
                ))
            })?;
        let destination = Self { target, shape, may_replace, staging_directory };
        if let Shape::Directory(_) = shape {
            fs::create_dir(destination.draft())?;
        }
        Ok(destination)
    }

    /// The file to create, or the directory to fill.
    pub fn draft(&self) -> PathBuf {
        self.staging_directory.path().join("new")
    }

    /// What to remove if the process is ended before this is dropped.
    pub fn staging_directory(&self) -> &Path {
        self.staging_directory.path()
    }

    pub fn publish(self) -> io::Result<()> {
        check(&self.target, self.shape, self.may_replace)?;
        match fs::rename(self.draft(), &self.target) {
            Err(error) if self.may_replace && error.kind() == ErrorKind::DirectoryNotEmpty => {
                let old = self.staging_directory.path().join("old");
                fs::rename(&self.target, &old)?;
                fs::rename(self.draft(), &self.target).inspect_err(|_| _ = fs::rename(&old, &self.target))
            }
            moved => moved,
        }
    }
}

fn check(target: &Path, shape: Shape, may_replace: bool) -> io::Result<()> {
    let refuse = |reason: &str| Err(io::Error::other(reason));
    let is_empty = match (shape, fs::metadata(target)) {
        (_, Err(error)) if error.kind() == ErrorKind::NotFound => true,
        (_, Err(error)) => return Err(error),
        (Shape::File, Ok(found)) if found.is_file() => found.len() == 0,
        (Shape::File, Ok(_)) => return refuse("it is a directory, and this format is one file; name the file"),
        (Shape::Directory(is_own), Ok(found)) if found.is_dir() => {
            if !holds_only(target, is_own) {
                return refuse(
                    "it holds files that are no such export, and those are never replaced; choose another -o",
                );
            }
            holds_only(target, |_| false)
        }
        (Shape::Directory(_), Ok(_)) => {
            return refuse("it is a file, and this format is a directory; choose another -o");
        }
    };
    if is_empty || may_replace { Ok(()) } else { refuse("it exists; choose another -o, or replace it with --force") }
}

/// Whether it is a directory whose entries all pass.
pub(crate) fn holds_only(directory: &Path, test: impl Fn(&Path) -> bool) -> bool {
    fs::read_dir(directory).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(|entry| test(&entry.path()))))
}
