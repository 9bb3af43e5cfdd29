//! The basic blocks of code built with `-fsanitize-coverage=trace-pc`, run or not, and the lines that each covers.

mod graph;
mod hook;
mod lines;

use std::collections::BTreeSet;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use kymo_format::layout;

use graph::{BinaryContext, DecodedFunction};
pub use graph::{Block, Exit};
use hook::CoverageHook;
pub use lines::Line;

use super::locate::Files;
use super::symbolizer::{self, Symbolizer};
use super::{Binary, Search, arch, module_name};

/// One contiguous piece of machine code that calls the hook.
pub struct HookedFunction {
    /// Ascending by address.
    pub blocks: Vec<Block>,
    pub lines: Vec<Line>,
}

#[derive(Default)]
pub struct HookedCode {
    pub functions: Vec<HookedFunction>,
    /// Why line counts are missing or inexact, and the remedy, a sentence each.
    pub problems: Vec<String>,
}

pub fn read(binary: &Binary, search: &Search) -> HookedCode {
    let module = module_name(&binary.path);
    let is_users_own = layout::is_users_own(binary.path.as_os_str().as_bytes());
    let found = match Files::of_recorded(binary, search) {
        Err(_) => Err("the build that ran is gone; record again, without --no-archive"),
        Ok(files) => symbolizer::with(&files, &module, |symbolizer| {
            let file = files.binary.object();
            // A hook reached by a jump is counted in its function's caller, which may be the system's.
            match (CoverageHook::find(&file, symbolizer), files.dwarf().is_some()) {
                (Some(hook), true) => hooked_code(&file, &hook, symbolizer, &module),
                (None, has_lines) if has_lines || !is_users_own => Ok(HookedCode::default()),
                _ => Err("it has no debug information; build it with -g, or give --debug-dir"),
            }
        }),
    };
    found.unwrap_or_else(|reason| HookedCode {
        functions: Vec::new(),
        problems: vec![format!("{module} has no line counts: {reason}.")],
    })
}

fn hooked_code(
    file: &object::File,
    hook: &CoverageHook,
    symbolizer: &mut Symbolizer,
    module: &str,
) -> Result<HookedCode, &'static str> {
    let disassembler = arch::disassembler(file).ok_or("kymo finds blocks only in x86-64 and AArch64 code")?;
    let decode = |range: &Range<u64>| DecodedFunction::new(disassembler, file, range.clone());
    let mut ranges = symbolizer.function_ranges();
    let mut external_entries = BTreeSet::new();
    ranges.retain(|range| {
        let code = decode(range);
        external_entries.extend(code.jumps_out());
        code.calls(hook)
    });
    if ranges.is_empty() {
        return Err("no direct call to the hook is in its code; keep the binary, and leave out -mcmodel=large");
    }

    let context = BinaryContext { file, hook, external_entries: &external_entries };
    let (mut code, mut without_lines, mut optimised) = (HookedCode::default(), Vec::new(), Vec::new());
    for range in ranges {
        let blocks = decode(&range).blocks(&context);
        let lines = lines::covered(&blocks, &range, symbolizer);
        if lines.is_empty() {
            without_lines.push(range.start);
        } else if symbolizer.is_optimised(range.start) {
            optimised.push(range.start);
        }
        code.functions.push(HookedFunction { blocks, lines });
    }
    let mut named = |starts: &[u64]| {
        let first = symbolizer.frames(*starts.first()?).swap_remove(0).function;
        Some(match starts.len() - 1 {
            0 => format!("{first} in {module}"),
            more => format!("{first} and {more} more in {module}"),
        })
    };
    let missing = named(&without_lines).map(|it| format!("No line counts for {it}: build every file with -g."));
    let inexact = named(&optimised).map(|it| {
        format!("Line counts for {it} are of optimised code, so they are approximate: -O0 gives exact ones.")
    });
    code.problems.extend(missing.into_iter().chain(inexact));
    Ok(code)
}
