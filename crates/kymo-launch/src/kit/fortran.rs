//! Compiles the Fortran module on demand, since each compiler reads only its own `.mod` files.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use super::error::KitError;

pub const MODULE: &str = "kymo.mod";

const USUAL_COMPILERS: [&str; 9] =
    ["gfortran", "flang", "flang-new", "ifx", "ifort", "nvfortran", "ftn", "nagfor", "f95"];

pub struct FortranCompiler {
    program: PathBuf,
    options: Vec<String>,
    /// All that tells this compiler from others.
    identity: u32,
}

impl FortranCompiler {
    pub fn new(program: &str, options: &[String]) -> Result<Self, KitError> {
        let missing = |cause| KitError::CompilerMissing(program.into(), cause);
        // The module is compiled in another directory.
        let path = if program.contains('/') { std::path::absolute(program).map_err(missing)? } else { program.into() };
        let version = Command::new(&path).args(options).arg("--version").output().map_err(missing)?;
        let command = format!("{path:?} {options:?}").into_bytes();
        let identity = crc32fast::hash(&[command, version.stdout, version.stderr].concat());
        Ok(Self { program: path, options: options.to_vec(), identity })
    }

    /// The first of the usual compilers that is in `PATH`.
    pub fn find() -> Option<Self> {
        USUAL_COMPILERS.into_iter().find_map(|program| Self::new(program, &[]).ok())
    }

    /// Gives the directory of the module. A parallel build may ask many times at once.
    pub(super) fn build_module(&self, cache: &Path) -> Result<PathBuf, KitError> {
        let name = self.program.file_name().unwrap_or_default().to_string_lossy();
        let directory = cache.join(format!("fortran-{:08x}", self.identity));
        if directory.join(MODULE).exists() {
            return Ok(directory);
        }
        let unwritable = |cause| KitError::Unwritable(directory.clone(), cause);
        let scratch = tempfile::tempdir_in(cache).map_err(unwritable)?;
        let output = self.compile(&cache.join("kymo.f90"), scratch.path());
        let output = output.map_err(|cause| KitError::CompilerMissing(name.to_string(), cause))?;
        let module = scratch.path().join(MODULE);
        if !output.status.success() || !module.exists() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            let cause = complaint.lines().find(|line| line.to_lowercase().contains("error"));
            return Err(KitError::CompilerFailed(name.into(), cause.unwrap_or("it wrote no kymo.mod").trim().into()));
        }
        fs::create_dir_all(&directory).and_then(|()| fs::rename(module, directory.join(MODULE))).map_err(unwritable)?;
        Ok(directory)
    }

    fn compile(&self, source: &Path, directory: &Path) -> io::Result<Output> {
        Command::new(&self.program).args(&self.options).arg("-c").arg(source).current_dir(directory).output()
    }
}
