//! Continues a worker's stack in its opener's, and folds away the OpenMP runtime's frames.

use kymo_format::runtime_libraries::OPENMP;
use kymo_job::{Code, Instruction, Location};
use kymo_symbols::UNKNOWN_HOST;

use super::frame::Frame;

pub const WAIT: &str = "[openmp wait]";
/// What a runtime calls for its own ends.
const SYSTEM: [&str; 6] = ["libc", "libpthread", "libdl", "ld", "libhwloc", "[vdso]"];
/// Entry points that do a job, and keep their names. Time in any other is waiting.
const WORKING_PREFIXES: [&str; 7] =
    ["omp_get_", "omp_in_", "omp_init_", "__kmpc_for_static_", "__kmpc_dispatch_", "__kmpc_omp_task_", "GOMP_loop_"];

fn is_in(libraries: &[&str], code: &Code, instruction: Instruction) -> bool {
    let module = code.locations(instruction).first().and_then(|it| code.function(it.function).module.as_deref());
    // A wheel's private copy is called `libgomp-a34b3233.so.1`.
    module.and_then(|module| module.split(['.', '-']).next()).is_some_and(|stem| libraries.contains(&stem))
}

pub fn is_in_runtime(code: &Code, instruction: Instruction) -> bool {
    is_in(&OPENMP, code, instruction)
}

/// libgomp is also the runtime of OpenACC and of `target`, which have no teams of their own.
pub fn is_offloading(name: &str) -> bool {
    ["GOACC_", "acc_", "GOMP_target"].iter().any(|prefix| name.starts_with(prefix))
}

/// Whether an entry point of the runtime does a job. Time in any other is waiting.
pub fn is_working(name: &str) -> bool {
    matches!(name, "GOMP_task" | "__kmpc_omp_task")
        || is_offloading(name)
        || WORKING_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !name.starts_with("GOMP_loop_end")
}

/// Both are root first. A worker's stack is left as it is unless it passes through the runtime.
pub fn join(mut opener: Vec<Instruction>, worker: Vec<Instruction>, code: &Code) -> Vec<Instruction> {
    let Some(start) = worker.iter().position(|&at| is_in_runtime(code, at)) else { return worker };
    while opener.pop_if(|at| is_in_runtime(code, *at)).is_some() {}
    opener.extend(&worker[start..]);
    opener
}

/// For each frame that is left, root first, its function and those inlined into it.
pub fn fold(stack: &[Frame], code: &Code, wait: Location) -> Vec<Vec<Location>> {
    let mut frames: Vec<Vec<Location>> = Vec::new();
    // Where the stack last entered the runtime, if it has not left, and whether the next frame is the program's body.
    let (mut entry, mut is_calling_body) = (None, false);
    for &Frame { at, locations } in stack {
        let mut locations = locations.to_vec();
        let Some(first) = locations.first_mut() else {
            is_calling_body = true;
            continue;
        };
        if is_in_runtime(code, at) {
            entry.get_or_insert(*first);
            is_calling_body = code.plain_name(first.function) == "__kmp_invoke_microtask";
            continue;
        } else if entry.is_some() && !is_calling_body && is_in(&SYSTEM, code, at) {
            continue;
        }
        entry = None;
        // The body takes the place of the function that it came from.
        let is_host = |host: &mut Location| [code.name(*host), UNKNOWN_HOST].contains(&code.name(*first));
        if code.is_outlined(at)
            && let Some(host) = frames.last_mut().and_then(|frame| frame.pop_if(is_host))
        {
            first.function = host.function;
            frames.pop_if(|frame| frame.is_empty());
        }
        frames.push(locations);
    }
    frames.extend(entry.map(|entry| vec![if is_working(code.plain_name(entry.function)) { entry } else { wait }]));
    frames
}
