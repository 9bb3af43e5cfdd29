//! Turns addresses in one ELF file into function names, files and lines.
//!
//! A wrong name is worse than none, so a file is read only once it is known to be the build that ran, and code that
//! nothing names reads `[MODULE+0xADDRESS]`.
//!
//! | Modules | Job |
//! |---|---|
//! | `locate`, `cache` | Finding the binary and its debug files, or earlier results |
//! | `symbolizer` | The best name for an address, from the next four rows |
//! | `dwarf`, `split_dwarf`, `debug_info` | Debug information: its sections, and what it says of an address |
//! | `entries`, `declarations`, `cpp_types`, `optimisation` | Its entries, and the functions that they describe |
//! | `symbol_table`, `plt`, `entry_point` | Symbols, and the code that has none |
//! | `unwind_ranges`, `calls` | Function boundaries in a stripped binary, and what each call calls |
//! | `demangle`, `fortran`, `openmp`, `generated`, `shorten` | From a symbol to the name that a person wrote |
//! | `libraries`, `source_path` | The runtime libraries' file names, and paths that are not UTF-8 |
//! | `machine_code`, `operation`, `arch` | Instructions, and what each does |
//! | `blocks`, `loops` | Basic blocks for line counts; loops and their vector widths |
//! | `filters` | `--include` and `--exclude` |

mod arch;
pub mod blocks;
mod cache;
mod calls;
mod cpp_types;
mod debug_info;
mod declarations;
mod demangle;
mod dwarf;
mod entries;
mod entry_point;
pub mod filters;
mod fortran;
mod generated;
pub mod libraries;
mod locate;
pub mod loops;
mod machine_code;
pub mod mapped_file;
mod openmp;
mod operation;
mod optimisation;
mod plt;
mod replace_file;
mod shorten;
pub mod source_path;
mod split_dwarf;
mod symbol_table;
mod symbolizer;
#[cfg(test)]
mod tests;
mod unwind_ranges;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use cache::Cache;
pub use demangle::kernel;
use locate::Files;
pub use openmp::UNKNOWN_HOST;
pub use replace_file::replace_file;
pub use shorten::{plain_names, shorten};
use symbolizer::{Detail, unnamed};

/// Between the names of functions that were folded into one.
const FOLDED: &str = " | ";

/// One build of a program or library, as it was recorded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binary {
    /// As mapped at run time; `[vdso]` for the vDSO.
    #[serde(with = "kymo_format::read::path_bytes")]
    pub path: PathBuf,
    /// A file name unique to this build.
    pub key: String,
    /// Empty where the file has none; then the size and time identify the build.
    pub build_id: Vec<u8>,
    pub size: u64,
    pub modified_ns: u64,
}

/// Where to look for binaries, debug files and earlier results.
#[derive(Clone, Debug)]
pub struct Search {
    /// May hold copies named `KEY` and `KEY.debug`.
    pub archive: PathBuf,
    /// Need not exist or be writable.
    pub cache: PathBuf,
    /// Searched before `/usr/lib/debug`.
    pub debug_dirs: Vec<PathBuf>,
}

/// One function, real or inlined, that an address lies in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceFrame {
    pub function: String,
    /// The file of `line`, as the program gave it, made whole with the compilation directory.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Where the function is defined: the same for all of its addresses.
    pub function_file: Option<String>,
    /// Also true of a body outlined from the program.
    pub is_fortran_program: bool,
    /// An OpenMP or OpenACC outlined body; `function` is then its source function.
    pub is_outlined: bool,
    /// Whether it is the code that a Fortran procedure shares with its `ENTRY` statements, each of which calls it.
    #[serde(default)]
    pub is_shared_by_entries: bool,
    /// Of a C++ function: `(int) const`. Of a generic one in Rust, its types: `<u8>`.
    pub parameters: Option<String>,
    /// Where its definition begins.
    pub function_line: Option<u32>,
    #[serde(default)]
    pub linkage: Linkage,
    /// From 1, where the function has several such calls or parallel constructs, and `line` does not tell them apart.
    pub ordinal: Option<u32>,
    /// What is called here, if that is in a language's runtime library.
    pub callee: Option<Import>,
    /// How the function that is called here may leave, other than by returning.
    pub tail_calls: Option<TailCalls>,
}

/// The jumps out of one function. They, and its entry, are resolved with each call of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TailCalls {
    pub entry: u64,
    /// Empty for a function that is too large to search.
    pub jumps: Vec<TailJump>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TailJump {
    /// Its last byte, as for a call.
    pub address: u64,
    /// The function that it enters. Empty if a pointer decides.
    pub into: Range<u64>,
}

/// The further addresses that must be resolved with one that has these frames.
fn tail_call_addresses(frames: &[SourceFrame]) -> impl Iterator<Item = u64> {
    let tail_calls = frames.last().and_then(|frame| frame.tail_calls.as_ref());
    tail_calls.into_iter().flat_map(|it| it.jumps.iter().map(|jump| jump.address).chain([it.entry]))
}

/// What tells a function from others of the same name and parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Linkage {
    /// The file and line of its definition, as far as they are known.
    #[default]
    InFile,
    /// A binary has only one.
    External,
    /// The object file that it was compiled into, and a number within that. `file` is that object's source, or empty.
    InUnit { file: String, unit: u32, copy: u64 },
}

/// A function that a binary takes from a library.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Import {
    pub function: String,
    pub parameters: Option<String>,
    /// As the linker knew it: `libm.so.6`. `None` for one that is linked into the binary.
    pub library: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolved {
    /// For every address asked for, and those of their [`TailCalls`]: never empty, outermost first, inlined callees after.
    pub frames: BTreeMap<u64, Vec<SourceFrame>>,
    /// Whether the binary has a line table, whatever addresses it covers.
    pub has_lines: bool,
    /// Why names are missing, and the remedy, in one sentence.
    pub problem: Option<String>,
    pub basis: Basis,
}

/// How much was known of a binary when its addresses were named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    detail: Detail,
    has_problem: bool,
}

impl Basis {
    /// Whether naming them again would give more: debug information may have been installed since.
    pub fn is_outdone(self, binary: &Binary, search: &Search) -> bool {
        let is_better = |files: Files| self.has_problem || Detail::of(&files) > self.detail;
        (self.has_problem || self.detail < Detail::Lines)
            && (Cache::load(binary, &search.cache).detail > self.detail
                || Files::of_recorded(binary, search).is_ok_and(is_better))
    }
}

/// Names ELF virtual addresses: the load bias is already removed, and so is 1 from each return address.
pub fn resolve(binary: &Binary, addresses: &[u64], search: &Search) -> Resolved {
    let module = module_name(&binary.path);
    let mut cache = Cache::load(binary, &search.cache);
    let is_complete = addresses.iter().all(|address| cache.frames.contains_key(address));
    let mut problem = None;

    // Short of full debug information, look again: it may have been installed since.
    if !is_complete || cache.detail < Detail::Lines || cache.is_outdated() {
        match Files::of_recorded(binary, search) {
            Ok(files) => problem = update(&mut cache, &files, &module, addresses),
            Err(reason) => problem = (!is_complete).then_some(reason),
        }
    }

    let frames_at = |address| cache.frames.get(&address).cloned().unwrap_or_else(|| vec![unnamed(&module, address)]);
    let (mut frames, mut wanted) = (BTreeMap::new(), addresses.to_vec());
    while let Some(address) = wanted.pop() {
        frames.entry(address).or_insert_with(|| {
            let found = frames_at(address);
            wanted.extend(tail_call_addresses(&found));
            found
        });
    }
    Resolved {
        frames,
        has_lines: cache.detail >= Detail::LinesWithoutSupplement,
        basis: Basis { detail: cache.detail, has_problem: problem.is_some() },
        problem,
    }
}

/// Returns why the debug information was refused or is incomplete, if it is.
fn update(cache: &mut Cache, files: &Files, module: &str, addresses: &[u64]) -> Option<String> {
    let detail = Detail::of(files);
    let mut wanted: BTreeSet<u64> =
        addresses.iter().copied().filter(|address| !cache.frames.contains_key(address)).collect();
    if detail > cache.detail || detail == cache.detail && cache.is_outdated() {
        wanted.extend(cache.frames.keys());
        cache.detail = detail;
    }
    if wanted.is_empty() {
        return None;
    }
    // Poorer results are not stored beside better ones: the cache would pass them off as good, and they would never be
    // looked up again.
    let (mut poorer, mut shortfall) = (Vec::new(), None);
    let refusal = symbolizer::with(files, module, |symbolizer| {
        let mut done = BTreeSet::new();
        while let Some(address) = wanted.pop_first() {
            let frames = symbolizer.site(address);
            done.insert(address);
            wanted
                .extend(tail_call_addresses(&frames).filter(|it| !done.contains(it) && !cache.frames.contains_key(it)));
            match symbolizer.shortfall(address) {
                None => _ = cache.frames.insert(address, frames),
                Some(why) if !cache.frames.contains_key(&address) => {
                    poorer.push((address, frames));
                    shortfall.get_or_insert(why);
                }
                Some(_) => {}
            }
        }
        symbolizer.refusal.take()
    });
    if detail == cache.detail && refusal.is_none() {
        cache.store();
    }
    cache.frames.extend(poorer);
    refusal.or(shortfall)
}

/// Every function's entry address, ascending, with the name that [`resolve`] gives its outermost frame.
pub fn functions(path: &Path, debug_dirs: &[PathBuf]) -> io::Result<Vec<(u64, String)>> {
    Ok(entries(path, debug_dirs)?.into_iter().map(|(address, frame)| (address, frame.function)).collect())
}

/// The same, with the whole frame.
pub(crate) fn entries(path: &Path, debug_dirs: &[PathBuf]) -> io::Result<Vec<(u64, SourceFrame)>> {
    let files = Files::of_path(path, debug_dirs)?;
    Ok(symbolizer::with(&files, &module_name(path), |symbolizer| {
        let entries = symbolizer.entries();
        entries.into_iter().map(|address| (address, symbolizer.frames(address).swap_remove(0))).collect()
    }))
}

fn module_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
    if name == locate::VDSO { "vdso".to_owned() } else { name.into_owned() }
}
