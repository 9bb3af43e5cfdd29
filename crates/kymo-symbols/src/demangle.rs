//! From a linker symbol to the name that a person wrote.

use std::borrow::Cow;
use std::fmt;

use cpp_demangle::DemangleOptions;
use kymo_format::limits;

use super::fortran::{self, Dialect};
use super::{SourceFrame, generated, openmp, shorten};

/// Follows a coroutine's symbol in GCC's name for the type that holds its state.
pub const COROUTINE_FRAME: &str = ".Frame";

/// The function that `symbol` is, or is a part of; without a file or line.
pub fn function(symbol: &str, dialect: Dialect) -> SourceFrame {
    let is_shared_by_entries = fortran::shared_by_entries(symbol).is_some();
    let host = openmp::host(symbol);
    let symbol = without_suffixes(host.unwrap_or(symbol));
    let symbol = coroutine(symbol).unwrap_or(symbol);
    let (function, parameters) = match host {
        Some("") => (openmp::UNKNOWN_HOST.to_owned(), None),
        _ => (generated::stand_in(symbol).map(|words| (words.to_owned(), None)))
            .or_else(|| rust(symbol).map(|name| (name, None)))
            .or_else(|| cpp(symbol))
            .or_else(|| fortran::demangle(symbol, dialect).map(|name| (name, None)))
            .unwrap_or_else(|| (symbol.strip_prefix("__GI_").unwrap_or(symbol).to_owned(), None)),
    };
    let (function, parameters) = match generated::stand_in(&function) {
        Some(words) => (words.to_owned(), None),
        None => (function, parameters),
    };
    let is_fortran_program = function == fortran::MAIN_PROGRAM;
    let is_outlined = host.is_some();
    SourceFrame {
        function,
        parameters,
        is_fortran_program,
        is_outlined,
        is_shared_by_entries,
        ..SourceFrame::default()
    }
}

/// The coroutine that GCC split this from. A part's name lacks the template arguments, but its one parameter points to
/// a type called `SYMBOL.Frame`, which is mangled after its length.
fn coroutine(part: &str) -> Option<&str> {
    let stem = part.strip_suffix(COROUTINE_FRAME)?;
    let start = (stem.match_indices("_Z").map(|(at, _)| at))
        .find(|&at| stem[..at].ends_with(&(part.len() - at).to_string()))?;
    Some(&stem[start..])
}

/// The C library's headers turn some calls into others: `printf` into `__printf_chk`, `scanf` into `__isoc99_scanf`.
pub fn as_in_source(import: &str) -> &str {
    let Some(reserved) = import.strip_prefix("__") else { return import };
    let with_prefix = ["isoc99_", "isoc23_"].iter().find_map(|prefix| reserved.strip_prefix(prefix));
    with_prefix
        .or_else(|| ["_chk", "_finite"].iter().find_map(|suffix| reserved.strip_suffix(suffix)))
        .unwrap_or(import)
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

/// Drops the symbol version and the marks of a compiler's clones. Other dots belong to the paths of Rust and Go, and to
/// Fortran submodules, so the marks are listed.
pub fn without_suffixes(symbol: &str) -> &str {
    let mut symbol = symbol.split_once('@').map_or(symbol, |(name, _)| name);
    while let Some((stem, suffix)) = symbol.rsplit_once('.')
        && !stem.is_empty()
        && (marks_a_clone(suffix) || suffix.bytes().all(|byte| byte.is_ascii_digit()))
    {
        symbol = stem;
    }
    let symbol = fortran::shared_by_entries(symbol).unwrap_or(symbol);
    vectorised(symbol).unwrap_or(symbol)
}

fn marks_a_clone(suffix: &str) -> bool {
    const OPTIMISED: [&str; 13] = [
        "cold",
        "constprop",
        "isra",
        "llvm",
        "localalias",
        "lto_priv",
        "part",
        "specialized",
        "clone",
        "simdclone",
        "_loopfn",
        "__part",
        "__uniq",
    ];
    const OF_COROUTINES: [&str; 2] = ["actor", "destroy"];
    const CHOSEN_AT_LOAD: [&str; 3] = ["default", "resolver", "ifunc"];
    // `target_clones` has a clone for each kind of processor, and AArch64's begin with `_M`.
    const PROCESSORS: [&str; 12] =
        ["arch_", "avx", "sse", "ssse3", "fma", "bmi", "popcnt", "mmx", "xop", "aes", "pclmul", "_M"];
    [&OPTIMISED[..], &OF_COROUTINES, &CHOSEN_AT_LOAD].iter().any(|marks| marks.contains(&suffix))
        || PROCESSORS.iter().any(|prefix| suffix.starts_with(prefix))
            && !suffix.contains("_MOD_")
            && !suffix.contains("_mp_")
}

/// `_ZGVdN4v_sin`, a function's form for vectors: the instruction set, whether it takes a mask, and its arguments.
fn vectorised(symbol: &str) -> Option<&str> {
    match symbol.strip_prefix("_ZGV")?.as_bytes() {
        [b'a'..=b'z', b'N' | b'M', ..] => Some(symbol[1..].split_once('_')?.1),
        _ => None,
    }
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

/// The name, and its parameters.
fn cpp(symbol: &str) -> Option<(String, Option<String>)> {
    if !symbol.starts_with("_Z") {
        return None;
    }
    let symbol = behind_thunk(symbol).map_or(Cow::Borrowed(symbol), |function| format!("_Z{function}").into());
    // Whatever follows a dot marks a clone, but for a dot in the name of a coroutine's frame.
    let mangled = symbol.split_once('.').map_or(&*symbol, |(mangled, _)| mangled);
    let parsed = cpp_demangle::Symbol::new(mangled).or_else(|_| cpp_demangle::Symbol::new(&*symbol)).ok()?;
    let spell = |options: DemangleOptions| {
        let mut name = Bounded(String::new());
        parsed.structured_demangle(&mut name, &options.no_return_type()).ok()?;
        Some(generated::with_clang_lambdas(&without_empty_packs(&without_abi_tags(&name.0))))
    };
    let name = shorten::without_parameters(&spell(DemangleOptions::new().no_params())?);
    Some((name, spell(DemangleOptions::new()).and_then(|whole| shorten::parameters(&whole).map(str::to_owned))))
}

/// The mangled function that a thunk adjusts `this` or the result for. Each adjustment is `h` and one number, or `v`
/// and two.
fn behind_thunk(symbol: &str) -> Option<&str> {
    fn after_adjustment(text: &str) -> Option<&str> {
        let numbers = if text.starts_with('h') { 1 } else { text.strip_prefix('v').map(|_| 2)? };
        text.splitn(numbers + 1, '_').nth(numbers)
    }
    let adjustments = symbol.strip_prefix("_ZT")?;
    after_adjustment(adjustments.strip_prefix('c').map_or(Some(adjustments), after_adjustment)?)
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

/// The demangler gives an empty parameter pack a place in its list, and spells its qualifiers: `f<int, >(int, const&)`.
fn without_empty_packs(name: &str) -> String {
    let mut kept = String::new();
    for piece in name.split_inclusive([',', '>', ')']) {
        let piece = if kept.ends_with(['<', '(']) { piece.trim_start() } else { piece };
        kept += piece;
        let Some(item) = kept.strip_suffix([',', '>', ')']) else { break };
        let end = &piece[piece.len() - 1..];
        let before = without_qualifiers(item);
        let is_declarator = || before.strip_suffix('(').is_some_and(|it| it.ends_with([' ', '*', '&', '(']));
        let (length, end) = match before.strip_suffix(',') {
            Some(list) if end == ">" && list.ends_with('>') => (list.len(), " >"),
            Some(list) => (list.len(), end),
            None if !before.ends_with(['<', '(']) => continue,
            None if end == "," => (before.len(), ""),
            // As in `void (*)(int)`.
            None if is_declarator() => continue,
            None => (before.len(), end),
        };
        kept.truncate(length);
        kept += end;
    }
    kept
}

fn without_qualifiers(mut text: &str) -> &str {
    while let Some(rest) = ["&", "*", " ", "const", "volatile"].iter().find_map(|word| text.strip_suffix(word)) {
        text = rest;
    }
    text
}
