//! The headers, Fortran module and stubs with which a program calls the API.

mod error;
mod fortran;

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use error::KitError;
pub use fortran::FortranCompiler;
use fortran::MODULE;

use crate::cache::{self, Cache};

pub struct Kit {
    pub headers: PathBuf,
    /// The directory of `libkymo.a`.
    pub libraries: PathBuf,
    /// The directory of `kymo.mod`, if there was a compiler to make it.
    pub modules: Option<PathBuf>,
}

impl Kit {
    pub fn in_cache(fortran: Option<&FortranCompiler>) -> Result<Self, KitError> {
        let directory = Cache::unpack()?.directory;
        let modules = fortran.map(|compiler| compiler.build_module(&directory)).transpose()?;
        Ok(Self { headers: directory.clone(), libraries: directory, modules })
    }

    /// No file names `prefix`, so the tree can be moved afterwards.
    pub fn install(prefix: &Path, fortran: Option<&FortranCompiler>) -> Result<Self, KitError> {
        let prefix = std::path::absolute(prefix).map_err(|cause| KitError::Unwritable(prefix.into(), cause))?;
        let place = |name: &str| prefix.join(directory_of(name)).join(name);
        let mut files: Vec<_> = cache::api_files().map(|(name, content)| (place(name), versioned(content))).collect();
        if let Some(modules) = Self::in_cache(fortran)?.modules {
            let module = fs::read(modules.join(MODULE)).map_err(|cause| KitError::Unwritable(modules, cause))?;
            files.push((place(MODULE), module));
        }
        if let Some((path, _)) = files.iter().find(|(path, _)| is_foreign(path)) {
            return Err(KitError::Foreign(path.clone()));
        }
        for (path, content) in files {
            replace(&path, &content).map_err(|cause| KitError::Unwritable(path, cause))?;
        }
        let headers = prefix.join("include");
        Ok(Self { modules: fortran.map(|_| headers.clone()), headers, libraries: prefix.join("lib") })
    }
}

fn directory_of(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("a") => "lib",
        Some("pc") => "lib/pkgconfig",
        Some("cmake") => "lib/cmake/kymo",
        _ => "include",
    }
}

fn versioned(content: &[u8]) -> Vec<u8> {
    let text = str::from_utf8(content);
    text.map_or_else(|_| content.to_vec(), |text| text.replace("@VERSION@", env!("CARGO_PKG_VERSION")).into_bytes())
}

/// gprofng's headers have the names of ours, but do not mention kymo.
fn is_foreign(path: &Path) -> bool {
    let has_own_name = path.file_name().is_some_and(|name| name.to_string_lossy().contains("kymo"));
    !has_own_name && fs::read(path).is_ok_and(|content| !String::from_utf8_lossy(&content).contains("kymo"))
}

/// A build that is reading the old file keeps it whole.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory)?;
    file.write_all(content)?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
