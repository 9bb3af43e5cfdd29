//! Finds the program, and refuses one that the runtime could not enter, before anything is created.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use object::read::ReadCache;
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{Endianness, elf};
use rustix::fs::Access;
use rustix::process::{getgid, getuid};

use crate::Error;

/// Where `execvp` looks when `PATH` is unset.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// The kernel reads this much of a `#!` line, and follows this many.
const SCRIPT_LINE_BYTES: u64 = 256;
const MAX_INTERPRETERS: usize = 5;

pub struct Program {
    /// What to execute. It holds a slash.
    pub path: PathBuf,
    /// The file that will be mapped: `path`, or a script's interpreter.
    pub binary: PathBuf,
}

impl Program {
    pub fn find(name: &OsStr) -> Result<Self, Error> {
        let path = if name.as_bytes().contains(&b'/') { name.into() } else { search(Path::new(name))? };
        check_executable(&path)?;
        let mut binary = path.clone();
        for _ in 0..=MAX_INTERPRETERS {
            // A program may be executable and not readable. Then only running it tells.
            let Ok(file) = File::open(&binary) else { break };
            let mut head = Vec::new();
            let _ = (&file).take(SCRIPT_LINE_BYTES).read_to_end(&mut head);
            if head.starts_with(&elf::ELFMAG) {
                check_privileges(&binary)?;
                check_linking(&binary, file)?;
            }
            let Some(interpreter) = script_interpreter(&head) else { break };
            check_interpreter(&binary, interpreter)?;
            binary = interpreter.into();
        }
        Ok(Self { path, binary })
    }
}

fn search(name: &Path) -> Result<PathBuf, Error> {
    let directories = std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
    let mut denied = None;
    for directory in std::env::split_paths(&directories) {
        let candidate = if directory.as_os_str().is_empty() { Path::new(".") } else { &directory }.join(name);
        match check_executable(&candidate) {
            Ok(()) => return Ok(candidate),
            Err(error @ Error::NotExecutable(_)) => denied = denied.or(Some(error)),
            Err(_) => {}
        }
    }
    Err(denied.unwrap_or(if name.is_file() { Error::NotInPath(name.into()) } else { Error::NotFound(name.into()) }))
}

fn check_executable(path: &Path) -> Result<(), Error> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::NotFound(path.into())),
        Err(error) => Err(Error::CannotStart(path.into(), error)),
        Ok(metadata) if metadata.is_dir() => Err(Error::Directory(path.into())),
        Ok(metadata) if metadata.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok() => Ok(()),
        Ok(_) => Err(Error::NotExecutable(path.into())),
    }
}

fn check_interpreter(program: &Path, interpreter: &Path) -> Result<(), Error> {
    check_executable(interpreter).map_err(|error| match error {
        Error::NotFound(interpreter) => Error::NoInterpreter { program: program.into(), interpreter },
        other => other,
    })
}

fn script_interpreter(head: &[u8]) -> Option<&Path> {
    let line = head.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let word = line.split(|byte| b" \t\0".contains(byte)).find(|word| !word.is_empty())?;
    Some(Path::new(OsStr::from_bytes(word)))
}

/// The loader ignores `LD_PRELOAD` in a program that changes user or group.
fn check_privileges(path: &Path) -> Result<(), Error> {
    let Ok(metadata) = fs::metadata(path) else { return Ok(()) };
    let has = |bits| metadata.mode() & bits == bits;
    if has(libc::S_ISUID) && metadata.uid() != getuid().as_raw() {
        Err(Error::Privileged(path.into(), "setuid"))
    } else if has(libc::S_ISGID | libc::S_IXGRP) && metadata.gid() != getgid().as_raw() {
        Err(Error::Privileged(path.into(), "setgid"))
    } else {
        Ok(())
    }
}

fn check_linking(path: &Path, file: File) -> Result<(), Error> {
    let data = &ReadCache::new(file);
    let endian = Endianness::default();
    let damaged = || Error::CannotStart(path.into(), std::io::Error::from_raw_os_error(libc::ENOEXEC));
    let other_architecture = || Error::OtherPlatform(path.into(), "architecture");
    let Ok(header) = elf::FileHeader64::<Endianness>::parse(data) else {
        return Err(if elf::FileHeader32::<Endianness>::parse(data).is_ok() {
            other_architecture()
        } else {
            damaged()
        });
    };
    if header.e_machine(endian) != if cfg!(target_arch = "aarch64") { elf::EM_AARCH64 } else { elf::EM_X86_64 } {
        return Err(other_architecture());
    }
    let segments = header.program_headers(endian, data).ok().filter(|found| !found.is_empty()).ok_or_else(damaged)?;
    for segment in segments {
        if let Some(loader) = segment.interpreter(endian, data).map_err(|_| damaged())? {
            let loader = Path::new(OsStr::from_bytes(loader));
            if loader.file_name().is_some_and(|name| name.as_bytes().starts_with(b"ld-musl")) {
                return Err(Error::OtherPlatform(path.into(), "C library"));
            }
            return check_interpreter(path, loader);
        }
    }
    // The loader itself needs no interpreter and does preload. Unlike a static program, it has a library's name.
    let mut entries = segments.iter().filter_map(|segment| segment.dynamic(endian, data).ok()?).flatten();
    if entries.any(|entry| entry.d_tag(endian) == elf::DT_SONAME) { Ok(()) } else { Err(Error::Static(path.into())) }
}
