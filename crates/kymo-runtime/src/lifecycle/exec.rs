//! Wraps the calls that run another program, in this process or in a child.

use core::ffi::{CStr, c_char, c_int, c_void};

use kymo_format::fact::Exec;
use kymo_format::settings::Flag;

use super::environment::{self, Environment};
use super::exit;
use super::start_cost::Stopwatch;
use crate::{os, recorder, signals, sources};

/// The path only names the program in a message, so its end is enough.
const MAX_PATH_BYTES: usize = 256;

type Arguments = *const *const c_char;

next_functions! {
    fn execve(*const c_char, Arguments, Environment) -> c_int;
    fn execvpe(*const c_char, Arguments, Environment) -> c_int;
    fn fexecve(c_int, Arguments, Environment) -> c_int;
    fn execveat(c_int, *const c_char, Arguments, Environment, c_int) -> c_int;
    fn posix_spawn(*mut c_int, *const c_char, *const c_void, *const c_void, Arguments, Environment) -> c_int;
    fn posix_spawnp(*mut c_int, *const c_char, *const c_void, *const c_void, Arguments, Environment) -> c_int;
    fn pidfd_spawn(*mut c_int, *const c_char, *const c_void, *const c_void, Arguments, Environment) -> c_int;
    fn pidfd_spawnp(*mut c_int, *const c_char, *const c_void, *const c_void, Arguments, Environment) -> c_int;
}

pub fn look_up_next() {
    let _ = (next::execve(), next::execvpe(), next::fexecve());
}

fn follows_children() -> bool {
    recorder::inherited_image().is_some_and(|image| !image.settings.has(Flag::NO_FOLLOW))
}

/// # Safety
/// `entries` must be null or a valid environment.
unsafe fn run_program(follow: bool, entries: Environment, next: impl FnOnce(Environment) -> c_int) -> c_int {
    sources::while_running_program(|| {
        let next = |entries| signals::while_running_program(|| next(entries));
        // SAFETY: the program passes a valid environment.
        if follow { unsafe { environment::with_recording_variables(entries, next) } } else { next(entries) }
    })
}

/// Writes the image's totals, and makes the exec. The open chunks stay in the live file, so recording can go on if it
/// fails.
///
/// # Safety
/// As for [`run_program`], and `path` must be a C string if it is readable.
unsafe fn exec_with(path: *const c_char, entries: Environment, next: impl FnOnce(Environment) -> c_int) -> c_int {
    let image = recorder::own_image();
    if let Some(image) = image.filter(|image| !image.has_ended()) {
        let stopwatch = Stopwatch::start();
        let is_readable = os::foreign_memory::is_readable(path as u64);
        // SAFETY: the program passes a C string. An unreadable one is for the kernel to refuse.
        let path = if is_readable { unsafe { CStr::from_ptr(path) }.to_bytes() } else { &[] };
        let path = path.get(path.len().saturating_sub(MAX_PATH_BYTES)..).unwrap_or_default();
        exit::before_exec(image, path, stopwatch);
    }
    // SAFETY: the caller's promise.
    let result = unsafe { run_program(image.is_some() || follows_children(), entries, next) };
    if let Some(image) = image.filter(|image| !image.has_ended()) {
        image.write(Exec { tick: image.now(), failed: true, path: &[] });
    }
    result
}

macro_rules! wrap_exec {
    ($($name:ident($($parameter:ident: $type:ty),*) runs $path:expr, in $entries:expr, by |$given:ident| $next:ident $arguments:tt;)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        unsafe extern "C" fn $name($($parameter: $type),*) -> c_int {
            let next = |$given| call_next!($next $arguments);
            // SAFETY: the program's own arguments.
            unsafe { exec_with($path, $entries, next) }
        }
    )*};
}

wrap_exec! {
    execve(path: *const c_char, arguments: Arguments, entries: Environment) runs path, in entries,
        by |entries| execve(path, arguments, entries);
    execv(path: *const c_char, arguments: Arguments) runs path, in environment::current(),
        by |entries| execve(path, arguments, entries);
    execvpe(name: *const c_char, arguments: Arguments, entries: Environment) runs name, in entries,
        by |entries| execvpe(name, arguments, entries);
    execvp(name: *const c_char, arguments: Arguments) runs name, in environment::current(),
        by |entries| execvpe(name, arguments, entries);
    fexecve(file: c_int, arguments: Arguments, entries: Environment) runs c"".as_ptr(), in entries,
        by |entries| fexecve(file, arguments, entries);
    execveat(directory: c_int, path: *const c_char, arguments: Arguments, entries: Environment, flags: c_int)
        runs path, in entries, by |entries| execveat(directory, path, arguments, entries, flags);
}

unsafe extern "C" fn execle_with_list(path: *const c_char, arguments: Arguments) -> c_int {
    // SAFETY: the list ends in a null, and the environment follows it.
    unsafe {
        let count = (0..).take_while(|&index| !(*arguments.add(index)).is_null()).count();
        execve(path, arguments, (*arguments.add(count + 1)).cast())
    }
}

macro_rules! wrap_variadic {
    ($($name:ident => $with_list:ident,)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            call_with_argument_list!($with_list)
        }
    )*};
}

wrap_variadic! {
    execl => execv,
    execlp => execvp,
    execle => execle_with_list,
}

macro_rules! wrap_spawn {
    ($($name:ident),*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        unsafe extern "C" fn $name(
            pid: *mut c_int,
            path: *const c_char,
            actions: *const c_void,
            attributes: *const c_void,
            arguments: Arguments,
            entries: Environment,
        ) -> c_int {
            let next = |entries| call_next!($name(pid, path, actions, attributes, arguments, entries) else libc::ENOSYS);
            // SAFETY: the program's own arguments.
            unsafe { run_program(follows_children(), entries, next) }
        }
    )*};
}

wrap_spawn!(posix_spawn, posix_spawnp, pidfd_spawn, pidfd_spawnp);
