//! `kymo config`: the flags and files for programs that call the API.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use kymo_launch::{FortranCompiler, Kit};

use crate::complaint::complain;

const NO_COMPILER: &str = "there is no Fortran compiler in PATH to build the module with";

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
#[command(args_override_self = true)]
pub struct Args {
    /// Print the flags that compile C and C++
    #[arg(long, alias = "cxxflags")]
    cflags: bool,
    /// Print the flags that compile Fortran, with $FC or else gfortran
    #[arg(long, alias = "fcflags")]
    fflags: bool,
    /// Print the flags that link; they go after the sources
    #[arg(long)]
    libs: bool,
    /// Write the headers, module, library, pkg-config and CMake files under DIR; the flags then name those
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let fortran = if args.fflags || args.prefix.is_some() { fortran_compiler()? } else { None };
    if args.fflags && fortran.is_none() {
        bail!("{NO_COMPILER}; set FC to yours");
    }
    let kit = match &args.prefix {
        Some(prefix) => Kit::install(prefix, fortran.as_ref())?,
        None => Kit::in_cache(fortran.as_ref())?,
    };
    if args.prefix.is_some() && fortran.is_none() {
        complain(format_args!("{NO_COMPILER}; for `use kymo`, set FC or compile include/kymo.f90 yourself"));
    }
    let flags = args.flags(&kit);
    if !flags.is_empty() {
        std::io::stdout().write_all(&[flags.join(&b' '), b"\n".into()].concat())?;
    }
    Ok(())
}

impl Args {
    fn flags(&self, kit: &Kit) -> Vec<Vec<u8>> {
        let flag = |name: &str, directory: &Path| [name.as_bytes(), directory.as_os_str().as_bytes()].concat();
        let mut flags = Vec::new();
        flags.extend((self.cflags || self.fflags).then(|| flag("-I", &kit.headers)));
        flags.extend(kit.modules.as_ref().filter(|_| self.fflags).map(|modules| flag("-I", modules)));
        if self.libs {
            flags.extend([flag("-L", &kit.libraries), b"-lkymo".into(), b"-ldl".into()]);
        }
        flags.dedup();
        flags
    }
}

fn fortran_compiler() -> anyhow::Result<Option<FortranCompiler>> {
    let command = std::env::var("FC").unwrap_or_default();
    Ok(match &shlex::split(&command).context("FC has an unclosed quote; correct it")?[..] {
        [] => FortranCompiler::find(),
        [program, options @ ..] => Some(FortranCompiler::new(program, options)?),
    })
}
