//! The library that `kymo run` preloads. Each layer uses only those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | `lifecycle` | Follows the process through start, threads, libraries, fork, exec and exit. |
//! | `sources` | One folder for each thing that is recorded. They never call each other. |
//! | `regions` | Each thread's stack of open regions, which sources share. |
//! | `signals` | Shares signals with the program. |
//! | `unwind` | Call stacks, and the binaries that addresses belong to. |
//! | `recorder` | The image's files. |
//! | `os`, `arch` | System calls, memory, and the few things that need assembly. |
//!
//! It runs inside other people's programs, so it has no `std` and no `malloc`, and no signal handler of its takes a
//! lock. It makes its own system calls, which leave `errno` alone and bypass other preloaded tools. Unless a module
//! says otherwise, its functions may run in a signal handler.
//!
//! Every process of a job pays for each page that its start touches. So large statics go in the section `.bss.tables`,
//! which leaves the small ones together, and tables hold no pointers that the loader would have to relocate.
//!
//! The unit tests export no symbol, so that they run on the plain C library. `--cfg kymo_preload` adds what a shared
//! library without `std` needs.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(test, allow(dead_code, reason = "nothing is exported there; the library itself is checked"))]

#[macro_use]
mod arch;
#[macro_use]
mod os;

mod lifecycle;
mod recorder;
mod regions;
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
