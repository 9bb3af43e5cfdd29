//! From a linker symbol to the name that a person wrote.

use std::fmt;

use cpp_demangle::DemangleOptions;
use kymo_format::limits;

use super::fortran::{self, Dialect};
use super::{SourceFrame, openmp, shorten};

/// The function that `symbol` is, or is a part of; without a file or line.
pub fn function(symbol: &str, dialect: Dialect) -> SourceFrame {
    let host = openmp::host(symbol);
    let symbol = without_suffixes(host.unwrap_or(symbol));
    let function = match host {
        Some("") => openmp::UNKNOWN_HOST.to_owned(),
        _ => rust(symbol)
            .or_else(|| cpp(symbol))
            .or_else(|| fortran::demangle(symbol, dialect))
            .unwrap_or_else(|| symbol.strip_prefix("__GI_").unwrap_or(symbol).to_owned()),
    };
    let is_fortran_program = function == fortran::MAIN_PROGRAM;
    SourceFrame { function, is_fortran_program, is_outlined: host.is_some(), ..SourceFrame::default() }
}

/// The function that a device's kernel is, or was outlined from, and whether it was outlined.
pub fn kernel(symbol: &str) -> (String, bool) {
    // NVHPC's are `host_LINE_gpu`, with `__red` after that for a reduction.
    let numbered =
        symbol.strip_suffix("__red").unwrap_or(symbol).strip_suffix("_gpu").and_then(|it| it.rsplit_once('_'));
    let host = numbered.filter(|(_, line)| line.parse::<u32>().is_ok()).map(|(host, _)| host);
    let frame = function(host.unwrap_or(symbol), Dialect::Unknown);
    (frame.function, frame.is_outlined || host.is_some())
}

/// Drops the symbol version and the marks of a compiler's clones. Other dots belong to Rust paths and to Fortran
/// submodules, so the marks are listed.
pub fn without_suffixes(symbol: &str) -> &str {
    const CLONES: &[&str] = &[
        "cold",
        "constprop",
        "isra",
        "llvm",
        "localalias",
        "lto_priv",
        "part",
        "specialized",
        "clone",
        "__part",
        "__uniq",
    ];
    let mut symbol = symbol.split_once('@').map_or(symbol, |(name, _)| name);
    while let Some((stem, suffix)) = symbol.rsplit_once('.')
        && !stem.is_empty()
        && (CLONES.contains(&suffix) || suffix.bytes().all(|byte| byte.is_ascii_digit()))
    {
        symbol = stem;
    }
    symbol
}

fn rust(symbol: &str) -> Option<String> {
    // The older mangling is C++'s, told apart by its last component: `17h`, 16 digits of hash, `E`.
    let has_hash =
        || symbol.len().checked_sub(20).and_then(|at| symbol.get(at..)).is_some_and(|s| s.starts_with("17h"));
    if !(symbol.starts_with("_R") || symbol.starts_with("_ZN") && has_hash()) {
        return None;
    }
    Some(format!("{:#}", rustc_demangle::try_demangle(symbol).ok()?))
}

fn cpp(symbol: &str) -> Option<String> {
    if !symbol.starts_with("_Z") {
        return None;
    }
    // Whatever follows a dot marks a clone, such as one for a kind of CPU.
    let mangled = symbol.split_once('.').map_or(symbol, |(mangled, _)| mangled);
    let options = DemangleOptions::new().no_params().no_return_type();
    let mut name = Bounded(String::new());
    cpp_demangle::Symbol::new(mangled).ok()?.structured_demangle(&mut name, &options).ok()?;
    Some(shorten::without_parameters(&without_abi_tags(&name.0)))
}

/// A string with a size limit. Back-references let a few bytes of a symbol double its name, and one that outgrows the
/// limit stays mangled.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        limits::DEMANGLED_BYTES.check(self.0.len() as u64).map(drop).map_err(|_| fmt::Error)
    }
}

fn without_abi_tags(name: &str) -> String {
    let mut parts = name.split("[abi:");
    let first = parts.next().unwrap_or_default();
    parts.fold(first.to_owned(), |name, part| name + part.split_once(']').map_or(part, |(_, rest)| rest))
}
