//! The library that `kymo run` preloads. Each layer uses only those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | `lifecycle` | Follows the process through start, threads, libraries, fork, exec and exit. |
//! | `sources` | One folder for each thing that is recorded. They never call each other. |
//! | `signals` | Shares signals with the program. |
//! | `unwind` | Call stacks, and the binaries that addresses belong to. |
//! | `recorder` | The image's files. |
//! | `os`, `arch` | System calls, memory, and the few things that need assembly. |
//!
//! It runs inside other people's programs, so it has no `std`, no `malloc` and no locks, and it makes its own system
//! calls, which leave `errno` alone and pass by other preloaded tools. Unless a module says otherwise, its functions
//! may run in a signal handler.
//!
//! Symbols are exported only under `--cfg kymo_preload`, so that tests and lints see an ordinary library.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(not(kymo_preload), allow(dead_code))]

#[macro_use]
mod arch;
#[macro_use]
mod os;

mod lifecycle;
mod recorder;
mod signals;
mod sources;
mod unwind;

#[cfg(kymo_preload)]
mod freestanding {
    // Before glibc 2.34 these are libraries of their own. Needing libpthread also makes it, and not this library,
    // the one that is initialised first there, which matters: those versions cannot read the clock that early.
    #[link(name = "c")]
    #[link(name = "pthread")]
    #[link(name = "dl")]
    unsafe extern "C" {}

    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo) -> ! {
        let _ = rustix::io::write(crate::os::file::standard_error(), b"kymo: internal error in the runtime\n");
        // SAFETY: `abort` has no preconditions.
        unsafe { libc::abort() }
    }

    // `core` names a personality routine. This one, hidden, lets any exception pass: _URC_CONTINUE_UNWIND.
    extern "C" fn continue_unwinding() -> i32 {
        8
    }
    core::arch::global_asm!(".globl rust_eh_personality", ".hidden rust_eh_personality", ".set rust_eh_personality, {}", sym continue_unwinding);
}
