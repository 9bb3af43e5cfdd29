//! Tells the program's own code from that of its language, where nobody mends anything.

use kymo_job::{Code, Location};
use kymo_symbols::libraries::Library;

/// The standard libraries' templates and inline functions, which are compiled into the program.
const STANDARD_PREFIXES: [&str; 5] = ["std::", "__gthread_", "__glibcxx_", "__gnu_cxx::", "core::"];

pub fn is_programs_own(code: &Code, location: Location) -> bool {
    let function = code.function(location.function);
    function.module.as_deref().is_some_and(|module| Library::of(module).is_none())
        && !function.name.ends_with("@plt")
        && !is_standard_function(&function.name)
}

pub fn is_standard_function(name: &str) -> bool {
    STANDARD_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// The innermost of the program's own locations in a stack, root first. Failing that, the innermost of all.
pub fn program_site(code: &Code, stack: &[Location]) -> Option<Location> {
    stack.iter().copied().rfind(|&location| is_programs_own(code, location)).or(stack.last().copied())
}
