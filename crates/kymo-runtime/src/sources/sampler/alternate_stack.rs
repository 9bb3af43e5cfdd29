//! Gives each thread a signal stack, so that a sample needs no room on a stack that is nearly full.
//!
//! The program's own alternate stack takes the place of kymo's, unless even the kernel's frame would overflow it.

use core::ffi::c_int;

use libc::{SS_DISABLE, stack_t};
use rustix::io::Errno;

use super::thread::{self, SIGNAL_STACK_BYTES, Thread};
use crate::signal_actions;
use crate::{arch, os, recorder};

const NONE: stack_t = stack_t { ss_sp: core::ptr::null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };
/// What a program's handler is assumed to need for itself.
const HANDLER_BYTES: usize = 16 << 10;

next_functions! {
    fn sigaltstack(*const stack_t, *mut stack_t) -> c_int;
}

/// What a signal puts on the stack, up to the point where the handler leaves it.
fn signal_frame_bytes() -> usize {
    const AT_MINSIGSTKSZ: libc::c_ulong = 51;
    // SAFETY: `getauxval` only reads.
    (os::keeping_errno(|| unsafe { libc::getauxval(AT_MINSIGSTKSZ) }) as usize).max(arch::OLD_SIGNAL_FRAME_BYTES) + 512
}

/// Returns the stack before the change.
fn exchange(new: Option<&stack_t>) -> Result<stack_t, Errno> {
    let mut old = NONE;
    let new = new.map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: both pointers are valid or null.
    unsafe { os::call(libc::SYS_sigaltstack, [new as usize, &raw mut old as usize]) }.map(|_| old)
}

fn ours(thread: &Thread) -> stack_t {
    stack_t { ss_sp: thread.stacks.get() as *mut _, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES }
}

pub fn install(thread: &Thread) {
    thread.program_stack.set(NONE);
    if let Ok(current) = exchange(None) {
        let _ = adopt(thread, current);
    }
}

/// Makes `wanted` the stack that the program believes in.
fn adopt(thread: &Thread, wanted: stack_t) -> Result<stack_t, Errno> {
    let is_disabled = wanted.ss_flags & SS_DISABLE != 0;
    if is_disabled || wanted.ss_size < signal_frame_bytes() {
        thread.program_stack.set(if is_disabled { NONE } else { wanted });
        return exchange(Some(&ours(thread)));
    }
    if wanted.ss_size < 2 * signal_frame_bytes() + HANDLER_BYTES {
        os::keeping_errno(signal_actions::protect_small_stacks);
    }
    Ok(wanted)
}

pub fn remove() {
    if let Some(thread) = thread::current()
        && exchange(None).is_ok_and(|current| current.ss_sp == ours(thread).ss_sp)
    {
        let _ = exchange(Some(&thread.program_stack.get()));
    }
}

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    let Some(thread) = thread::current().filter(|_| recorder::own_image().is_some()) else {
        return call_next!(sigaltstack(new, old));
    };
    // SAFETY: the program passes null or valid pointers.
    let (wanted, old) = unsafe { (new.as_ref().copied(), old.as_mut()) };
    let believed = thread.program_stack.get();
    // The kernel checks the request first, and no sample may come until the stack is known to be large enough.
    let previous = os::signal::with_all_blocked(|| {
        let previous = exchange(wanted.as_ref())?;
        wanted.map(|wanted| adopt(thread, wanted)).transpose().map(|_| previous)
    });
    match (previous, old) {
        (Err(errno), _) => return os::fail(errno.raw_os_error()),
        (Ok(previous), Some(old)) if previous.ss_sp != ours(thread).ss_sp => *old = previous,
        (Ok(_), Some(old)) if believed.ss_size == 0 => *old = NONE,
        (Ok(previous), Some(old)) => *old = stack_t { ss_flags: believed.ss_flags | previous.ss_flags, ..believed },
        (Ok(_), None) => {}
    }
    0
}
