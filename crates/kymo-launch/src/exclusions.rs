//! Writes a launch's filters, and lists the functions that they exclude so that the runtime need not record those.
//!
//! The analysis applies the filters again, so a binary that is missed here costs only time and space.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use kymo_format::filters::Filters;
use kymo_format::layout;
use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol};

use crate::archive;
use crate::directory::Claim;
use crate::ffi::process::Worker;
use crate::files::{self, unless_taken};
use crate::program::Program;

const ENTRY_HOOK: &[u8] = b"__cyg_profile_func_enter";

/// Gives the ascending file addresses of the functions of a binary that the filters leave out.
pub type FindExcluded = fn(&Path, &Filters) -> io::Result<Vec<u64>>;

/// Returns whether the run's lists hold for this launch.
pub fn prepare(claim: &Claim, command: &[OsString], filters: &Filters, find: FindExcluded) -> io::Result<bool> {
    if *filters == Filters::default() {
        return Ok(false);
    }
    let text = serde_json::to_vec(filters)?;
    files::create(&claim.launch.join(layout::FILTERS), &text)?;
    if filters.include.is_empty() && filters.exclude.is_empty() {
        return Ok(false);
    }
    let lists = claim.run.join(layout::EXCLUDED);
    unless_taken(fs::create_dir(&lists))?;
    // The ranks of one job may be given different filters. The first rank's are the lists'.
    let listed_filters = lists.join(layout::FILTERS);
    create_whole(&listed_filters, &text)?;
    if fs::read(&listed_filters)? != text {
        return Ok(false);
    }
    let list_all = || {
        // One rank does the work. Where the file system has no locks, each does it.
        let lock = File::options().append(true).open(&listed_filters);
        if let Ok(file) = &lock {
            _ = file.lock();
        }
        for binary in foreseen_binaries(command) {
            let _ = list(&lists, &binary, filters, find);
        }
    };
    // Reading symbols may start threads, which a process that is yet to fork must not have.
    if let Ok(worker) = Worker::start(list_all) {
        worker.wait();
    }
    Ok(true)
}

fn list(lists: &Path, binary: &Path, filters: &Filters, find: FindExcluded) -> io::Result<()> {
    let path = lists.join(archive::key_of(binary)?);
    if path.exists() || !is_instrumented(binary) {
        return Ok(());
    }
    let words: Vec<u8> = find(binary, filters)?.into_iter().flat_map(u64::to_le_bytes).collect();
    create_whole(&path, &words)
}

/// A file that exists stays as it is.
fn create_whole(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(content)?;
    files::flush(file.as_file())?;
    unless_taken(file.persist_noclobber(path).map_err(|failure| failure.error)).map(drop)
}

/// Each word of the command that names a program, as after `mpirun`, and the user's own libraries that it needs.
fn foreseen_binaries(command: &[OsString]) -> BTreeSet<PathBuf> {
    let find = |word: &OsString| Program::find(word).or_else(|_| Program::find(Path::new(".").join(word).as_os_str()));
    let programs: BTreeSet<_> =
        command.iter().filter_map(|word| fs::canonicalize(find(word).ok()?.binary).ok()).collect();
    let libraries: Vec<_> = programs.iter().flat_map(|program| own_libraries(program)).collect();
    programs.into_iter().chain(libraries).collect()
}

/// Only the loader knows its whole search order. Its lines end with `PATH (ADDRESS)`.
fn own_libraries(program: &Path) -> Vec<PathBuf> {
    let listing = Command::new("ldd").arg(program).output().map(|output| output.stdout).unwrap_or_default();
    let is_worth_keeping = archive::archive_policy(program.into());
    let library = |line: &[u8]| {
        let start = line.iter().position(|byte| *byte == b'/')?;
        let start = line[..start].iter().rposition(u8::is_ascii_whitespace)? + 1;
        let end = line.iter().rposition(|byte| *byte == b' ')?;
        fs::canonicalize(OsStr::from_bytes(line.get(start..end)?)).ok()
    };
    listing.split(|byte| *byte == b'\n').filter_map(library).filter(|path| is_worth_keeping(path)).collect()
}

fn is_instrumented(binary: &Path) -> bool {
    let Ok(data) = File::open(binary).map(ReadCache::new) else { return false };
    let elf = ElfFile64::<Endianness, _>::parse(&data);
    elf.is_ok_and(|elf| elf.dynamic_symbols().any(|symbol| symbol.name_bytes() == Ok(ENTRY_HOOK)))
}
