//! The names that compilers give to the bodies of OpenMP and OpenACC constructs.

/// Stands for a source function that cannot be found.
pub const UNKNOWN_HOST: &str = "[openmp region]";

/// For an outlined body, the symbol of the function it came from: empty where the name does not tell.
pub fn host(symbol: &str) -> Option<&str> {
    // GCC; GCC where labels have no dots; LLVM Flang; clang; Intel's LLVM compilers.
    const MARKERS: &[&str] = &["._omp_", "$_omp_", "..omp_", ".omp_", ".omp.", ".DIR.OMP."];
    match MARKERS.iter().filter_map(|marker| symbol.find(marker)).min() {
        Some(end) => Some(host(&symbol[..end]).unwrap_or(&symbol[..end])),
        None if symbol.starts_with("__omp_outlined__") => Some(""),
        None => offloaded(symbol).or_else(|| classic_flang(symbol)).or_else(|| classic_intel(symbol)),
    }
}

/// Whether clang made this of a `declare reduction` or `declare mapper`. It serves every function that uses the
/// directive, and its line tells none of them.
pub fn is_declared_helper(symbol: &str) -> bool {
    [".omp_combiner.", ".omp_initializer.", ".omp_mapper."].iter().any(|prefix| symbol.starts_with(prefix))
}

/// `__omp_offloading_DEVICE_FILE_host_lLINE`
fn offloaded(symbol: &str) -> Option<&str> {
    let rest = symbol.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?;
    before_number(rest, "_l")
}

/// `__nv_host_FFILELLINE_N`
fn classic_flang(symbol: &str) -> Option<&str> {
    let numbered = before_number(symbol.strip_prefix("__nv_")?, "L")?;
    before_number(numbered, "_F")
}

/// `L_host_LINE__par_regionN`
fn classic_intel(symbol: &str) -> Option<&str> {
    before_number(symbol.strip_prefix("L_")?.split_once("__par_")?.0, "_")
}

/// What precedes the last `separator` that a digit follows.
fn before_number<'a>(text: &'a str, separator: &str) -> Option<&'a str> {
    let is_numbered = |at: usize| text[at + separator.len()..].starts_with(|c: char| c.is_ascii_digit());
    text.rmatch_indices(separator).find(|&(at, _)| is_numbered(at)).map(|(at, _)| &text[..at])
}
