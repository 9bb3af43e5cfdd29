//! Folds a language's runtime library into the function that the program called: `pow`, `fwrite`, a Fortran `WRITE`.
//!
//! What such a library calls in the program stays, as does MPI beneath the coarray library.

use kymo_job::{Code, Function, FunctionId, Instruction, Location};
use kymo_symbols::filters::is_fortran_file;
use kymo_symbols::libraries::{self, Library};
use rustc_hash::FxHashMap;

use super::frame::Frame;

/// Where the sources of the Fortran runtimes lie, which may be linked into the program.
const LINKED_IN_SOURCES: [&str; 4] = ["/libgfortran/", "/flang/", "/flang-rt/", "/opencoarrays"];
/// What follows a function's name in those of the C library's variants for one kind of processor.
const PROCESSORS: [&str; 10] =
    ["_avx", "_evex", "_sse", "_ssse3", "_erms", "_fma", "_generic", "_asimd", "_advsimd", "_sve"];

pub struct RuntimeLibraries {
    /// For each function of theirs, the location that stands for it and all that it calls.
    folds: FxHashMap<FunctionId, Location>,
}

impl RuntimeLibraries {
    pub fn new(code: &mut Code) -> Self {
        let is_theirs = |id, function: &Function| {
            is_in_shared_runtime(function) || libraries::is_of_fortran_runtime(code.plain_name(id))
        };
        let functions = Vec::from_iter(code.functions().filter(|&(id, it)| is_theirs(id, it)).map(|(id, _)| id));
        let fold = |id| (id, Location::of(public_function(code, id)));
        Self { folds: functions.into_iter().map(fold).collect() }
    }

    /// `frames` are root first, and the first `kept` stay as they are.
    pub fn fold<'a>(&'a self, frames: &[Frame<'a>], kept: usize, code: &'a Code) -> Vec<Frame<'a>> {
        let (mut folded, mut is_inside) = (frames[..kept].to_vec(), false);
        // The binary that a runtime is linked into, while the stack is inside that runtime.
        let mut linked_into = None;
        for (index, &frame) in frames.iter().enumerate().skip(kept) {
            let Some(first) = frame.locations.first() else {
                folded.extend((!is_inside).then_some(frame));
                continue;
            };
            let (function, own_fold) = (code.function(first.function), self.folds.get(&first.function));
            let is_linked_in = linked_into.is_some() && linked_into == binary(frame.at) && is_helper(function);
            if is_inside && (own_fold.is_some() || is_linked_in) {
                continue;
            }
            // The stack may lack the entry point, which only jumped on. The call tells what it was.
            let caller = frames[..index].iter().map(|frame| frame.at).rfind(|&at| at != Instruction::Runtime);
            let is_shared = is_in_shared_runtime(function) || function.name.ends_with("@plt");
            let is_reached_from = |callee: &FunctionId| {
                is_shared
                    || code.function(*callee).module == function.module && (own_fold.is_some() || is_helper(function))
            };
            let called = caller.and_then(|at| self.folds.get(&code.callee(at).filter(is_reached_from)?));
            let Some(entry) = called.or(own_fold) else {
                (is_inside, linked_into) = (false, None);
                folded.push(frame);
                continue;
            };
            (is_inside, linked_into) = (true, binary(frame.at).filter(|_| !is_shared));
            // The C library's headers may wrap a function in an inline one of the same name.
            if let Some(caller) = folded.last_mut()
                && let [outer @ .., wrapper] = caller.locations
                && !outer.is_empty()
                && code.name(*wrapper) == code.name(*entry)
            {
                caller.locations = outer;
            }
            folded.push(Frame { locations: std::slice::from_ref(entry), ..frame });
        }
        folded
    }
}

fn binary(instruction: Instruction) -> Option<kymo_job::BinaryId> {
    if let Instruction::At(binary, _) = instruction { Some(binary) } else { None }
}

fn is_in_shared_runtime(function: &Function) -> bool {
    matches!(function.module.as_deref().and_then(Library::of), Some(Library::Language | Library::Loader))
}

/// Beneath a runtime that is linked into the program, whether a function is the runtime's too. The program's own are
/// reached for derived-type I/O and finalisation, and have a source file or a module.
fn is_helper(function: &Function) -> bool {
    match &function.file {
        Some(file) if is_fortran_file(file) => false,
        Some(file) => file.starts_with("/usr/") || LINKED_IN_SOURCES.iter().any(|it| file.contains(it)),
        None => function.name.starts_with("std::") || !function.name.contains("::"),
    }
}

/// A variant is seen without its entry point after a call through a pointer.
fn public_function(code: &mut Code, id: FunctionId) -> FunctionId {
    let public = without_processor(code.plain_name(id)).map(str::to_owned);
    match (public, code.function(id).module.clone()) {
        (Some(name), Some(module)) => code.function_called(&name, &module),
        _ => id,
    }
}

/// `memmove` of `__memmove_avx_unaligned_erms`, and `pow` of `__ieee754_pow_fma`.
fn without_processor(name: &str) -> Option<&str> {
    let name = name.strip_prefix("__ieee754_").or(name.strip_prefix("__"))?;
    Some(&name[..PROCESSORS.iter().filter_map(|processor| name.find(processor)).min().filter(|&end| end > 0)?])
}
