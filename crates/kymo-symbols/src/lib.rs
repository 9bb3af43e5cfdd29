//! Turns addresses in one ELF file into function names, files and lines.
//!
//! A wrong name is worse than none, so a file is read only once it is known to be the build that ran, and code that
//! nothing names reads `[MODULE+0xADDRESS]`.
//!
//! | Modules | Job |
//! |---|---|
//! | `locate`, `cache` | Finding the binary and its debug files, or earlier results |
//! | `symbolizer` | The best name for an address, from the next three rows |
//! | `dwarf`, `declarations`, `optimisation` | Debug information |
//! | `symbol_table`, `plt`, `entry_point` | Symbols, and the code that has none |
//! | `unwind_ranges` | Function boundaries in a stripped binary |
//! | `demangle`, `fortran`, `openmp`, `shorten` | From a symbol to the name that a person wrote |
//! | `machine_code`, `arch`, `blocks` | Instructions and basic blocks |
//! | `filters` | `--include` and `--exclude` |

mod arch;
pub mod blocks;
mod cache;
mod declarations;
mod demangle;
mod dwarf;
mod entry_point;
pub mod filters;
mod fortran;
mod locate;
mod machine_code;
pub mod mapped_file;
mod openmp;
mod optimisation;
mod plt;
mod replace_file;
mod shorten;
mod symbol_table;
mod symbolizer;
#[cfg(test)]
mod tests;
mod unwind_ranges;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use cache::Cache;
pub use demangle::kernel;
use locate::Files;
pub use openmp::UNKNOWN_HOST;
pub use replace_file::replace_file;
pub use shorten::shorten;
use symbolizer::{Detail, unnamed};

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
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolved {
    /// For every address asked for: never empty, outermost first, inlined callees after.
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
    if !is_complete || cache.detail < Detail::Lines {
        match Files::of_recorded(binary, search) {
            Ok(files) => problem = update(&mut cache, &files, &module, addresses),
            Err(reason) => problem = (!is_complete).then_some(reason),
        }
    }

    let frames_at = |address| cache.frames.get(&address).cloned().unwrap_or_else(|| vec![unnamed(&module, address)]);
    Resolved {
        frames: addresses.iter().map(|&address| (address, frames_at(address))).collect(),
        has_lines: cache.detail >= Detail::LinesWithoutSupplement,
        basis: Basis { detail: cache.detail, has_problem: problem.is_some() },
        problem,
    }
}

/// Returns why the debug information was refused, if it was.
fn update(cache: &mut Cache, files: &Files, module: &str, addresses: &[u64]) -> Option<String> {
    let detail = Detail::of(files);
    let mut wanted: Vec<u64> =
        addresses.iter().copied().filter(|address| !cache.frames.contains_key(address)).collect();
    if detail > cache.detail {
        wanted.extend(cache.frames.keys());
        cache.detail = detail;
    }
    if wanted.is_empty() {
        return None;
    }
    wanted.sort_unstable();
    wanted.dedup();
    let refusal = symbolizer::with(files, module, |symbolizer| {
        cache.frames.extend(wanted.iter().map(|&address| (address, symbolizer.frames(address))));
        symbolizer.refusal.take()
    });
    // Poorer results are not stored beside better ones: the cache would pass them off as good, and they would never be
    // looked up again.
    if detail == cache.detail && refusal.is_none() {
        cache.store();
    }
    refusal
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
