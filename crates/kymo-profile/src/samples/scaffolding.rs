//! Drops the frames by which the C library reaches `main` or a thread's start routine, and those by which
//! the program reaches kymo's hooks.

use kymo_job::{Code, Location};
use kymo_symbols::libraries;

use super::frame::Frame;

/// The plain name and the module of a function.
type Function<'a> = (&'a str, Option<&'a str>);

fn function(location: Location, code: &Code) -> Function<'_> {
    (code.plain_name(location.function), code.function(location.function).module.as_deref())
}

/// How many frames of a whole stack, root first, lead to `main` or a thread's start routine.
pub fn length(frames: &[Frame], code: &Code) -> usize {
    let first = frames.iter().take(3).map_while(|frame| Some(function(*frame.locations.first()?, code)));
    depth(&Vec::from_iter(first))
}

/// `frames` is a whole stack, root first: for each real frame, its function and those inlined into it.
pub fn strip(frames: &[&[Location]], code: &Code) -> Vec<Location> {
    let functions = Vec::from_iter(frames.iter().take(3).map(|frame| function(frame[0], code)));
    // Time spent in the scaffolding itself still needs a name.
    let mut stack = frames[depth(&functions).min(frames.len().saturating_sub(1))..].concat();
    if matches!(stack[..], [main, program, ..] if code.plain_name(main.function) == "main" && code.is_fortran_program(program))
    {
        stack.remove(0);
    }
    if matches!(stack[..], [.., _, leaf] if is_way_to_a_hook(code.name(leaf))) {
        stack.pop();
    }
    stack
}

fn is_way_to_a_hook(name: &str) -> bool {
    name.ends_with("@plt") && ["__cyg_profile_func_", "__fort_prof_"].iter().any(|hook| name.starts_with(hook))
}

fn depth(functions: &[Function]) -> usize {
    // A stripped C library names only what it exports.
    let is_libc = |index: usize, names: &[&str]| {
        functions.get(index).is_some_and(|&(name, module)| {
            let name = name.trim_start_matches('_');
            matches!(module.map(libraries::stem), Some("libc" | "libpthread"))
                && (name.starts_with('[') || names.contains(&name))
        })
    };
    if functions.get(1).is_some_and(|(name, _)| name.starts_with("__libc_start_main")) {
        2 + usize::from(is_libc(2, &["libc_start_call_main"]))
    } else if is_libc(0, &["clone", "clone3", "thread_start"]) {
        let is_std_thread = functions.get(2).is_some_and(|&(name, module)| {
            module.map(libraries::stem) == Some("libstdc++") && name.starts_with('[')
                || name.ends_with("execute_native_thread_routine")
        });
        1 + if is_libc(1, &["start_thread"]) { 1 + usize::from(is_std_thread) } else { 0 }
    } else {
        usize::from(functions.first().is_some_and(|&(name, _)| name == "_start"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Frames read `module:function`.
    fn root(stack: &str) -> String {
        let frames = stack.split(' ').map(|frame| frame.split_once(':').unwrap());
        let functions = Vec::from_iter(frames.map(|(module, name)| (name, Some(module))));
        functions[depth(&functions)].0.to_owned()
    }

    #[test]
    fn the_first_thread_starts_at_main_or_at_what_runs_around_it() {
        let start = "app:_start libc.so.6:__libc_start_main";
        assert_eq!(root(&format!("{start} libc.so.6:__libc_start_call_main app:main")), "main");
        assert_eq!(root(&format!("{start} libc.so.6:[libc.so.6+0x271d0] app:main")), "main");
        assert_eq!(root(&format!("{start} libc.so.6:[libc.so.6+0x271d0] libc.so.6:exit app:flush")), "exit");
        assert_eq!(root(&format!("{start} libc.so.6:exit app:flush")), "exit");
        assert_eq!(root(&format!("{start} app:[app+0x1040] app:work")), "[app+0x1040]");
        assert_eq!(root("app:[app+0x600] libc-2.28.so:__libc_start_main app:main"), "main");
        assert_eq!(root("ld.so:_dl_start_user ld.so:_dl_init"), "_dl_start_user");
    }

    #[test]
    fn other_threads_start_at_their_routine() {
        assert_eq!(root("libc.so.6:__clone3 libc.so.6:start_thread app:worker"), "worker");
        assert_eq!(root("libc.so.6:[libc.so.6+0x1] libc.so.6:[libc.so.6+0x2] app:[app+0x3]"), "[app+0x3]");
        assert_eq!(root("libc-2.28.so:clone libpthread-2.28.so:start_thread app:worker"), "worker");
        assert_eq!(root("libc.so.6:clone libc.so.6:start_thread libstdc++.so.6:[libstdc++.so.6+0x1] app:run"), "run");
        assert_eq!(root("libcurl.so.4:[libcurl.so.4+0x1] app:callback"), "[libcurl.so.4+0x1]");
    }
}
