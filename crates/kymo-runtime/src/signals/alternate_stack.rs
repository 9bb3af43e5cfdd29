//! Keeps kymo's signal stack installed on each thread, and only remembers the one that the program installs.
//!
//! A sample so needs no room on a stack that is nearly full, nor touches an alternate stack that is small, in use or
//! freed. `delivery` takes the program's handlers to the stack that they would have had.

use core::ffi::{c_int, c_void};
use core::ops::Range;

use libc::{SS_DISABLE, SS_ONSTACK, stack_t};
use rustix::io::Errno;

use super::thread::{self, ThreadSignals};
use crate::{arch, os};

const NONE: stack_t = stack_t { ss_sp: core::ptr::null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };
/// The kernel disables such a stack for the length of each handler, which kymo cannot imitate. So it is left installed.
const SS_AUTODISARM: c_int = 1 << 31;

next_functions! {
    fn sigaltstack(*const stack_t, *mut stack_t) -> c_int;
}

pub fn extent(stack: &stack_t) -> Range<usize> {
    stack.ss_sp as usize..(stack.ss_sp as usize).saturating_add(stack.ss_size)
}

/// Whether `address` is on the alternate stack that the program installed for this thread.
pub fn is_on_programs_stack(address: u64) -> bool {
    thread::current().is_some_and(|thread| thread.program_stack().contains(&(address as usize)))
}

/// Returns the stack before the change.
fn exchange(new: Option<&stack_t>) -> Result<stack_t, Errno> {
    let mut old = NONE;
    let new = new.map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: both pointers are valid or null.
    unsafe { os::syscall(libc::SYS_sigaltstack, [new as usize, &raw mut old as usize]) }.map(|_| old)
}

fn to_c(stack: Range<usize>) -> stack_t {
    if stack.is_empty() { NONE } else { stack_t { ss_sp: stack.start as *mut _, ss_flags: 0, ss_size: stack.len() } }
}

pub fn install(thread: &ThreadSignals) {
    thread.set_program_stack(0..0);
    // Most threads have none, and then one call is enough.
    match exchange(Some(&to_c(thread.stack()))) {
        Ok(displaced) if displaced.ss_flags & SS_DISABLE != 0 => {}
        Ok(displaced) if displaced.ss_flags & SS_AUTODISARM != 0 => _ = exchange(Some(&displaced)),
        Ok(displaced) => thread.set_program_stack(extent(&displaced)),
        // The thread is running on its stack.
        Err(_) => _ = exchange(None).map(|current| adopt(thread, current)),
    }
}

/// Puts kymo's stack in the place of one that the kernel has accepted.
fn adopt(thread: &ThreadSignals, installed: stack_t) {
    let is_disabled = installed.ss_flags & SS_DISABLE != 0;
    if is_disabled || installed.ss_flags & SS_AUTODISARM == 0 {
        thread.set_program_stack(if is_disabled { 0..0 } else { extent(&installed) });
        let _ = exchange(Some(&to_c(thread.stack())));
    }
}

pub fn remove(thread: &ThreadSignals) {
    // One that the program installed by a raw system call is put back.
    if let Ok(displaced) = exchange(Some(&to_c(thread.program_stack())))
        && extent(&displaced) != thread.stack()
    {
        let _ = exchange(Some(&displaced));
    }
}

/// In a handler of kymo's: runs `work` on kymo's stack, even if the program has installed another by a raw system call.
pub fn on_own_stack(mut work: &mut dyn FnMut()) {
    unsafe extern "C" fn after_switch(work: *mut c_void) {
        if let Some(thread) = thread::current() {
            // A SIGBUS would otherwise land on the program's stack, over the frames of the handler that was just left.
            // When that handler returns, the kernel restores the program's setting.
            let _ = exchange(Some(&to_c(thread.stack())));
        }
        // SAFETY: `on_own_stack` passes this type.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }
    let Some(thread) = thread::current() else { return };
    if thread.stack().contains(&(arch::stack_pointer() as usize)) {
        return work();
    }
    // SAFETY: the stack is this thread's, and no handler is on it, since the signal would have landed there too.
    unsafe { arch::call_on_stack((&raw mut work).cast(), after_switch, thread.stack().end) };
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    let Some(thread) = thread::current().filter(|_| super::manages_signals()) else {
        return call_next!(sigaltstack(new, old));
    };
    // SAFETY: the program passes null or valid pointers.
    let (wanted, old) = unsafe { (new.as_ref().copied(), old.as_mut()) };
    let mut shown = to_c(thread.program_stack());
    if extent(&shown).contains(&(arch::stack_pointer() as usize)) {
        if wanted.is_some() {
            return os::fail_with_errno(libc::EPERM);
        }
        shown.ss_flags = SS_ONSTACK;
    }
    // The kernel checks the request, and no sample may come until kymo's stack is back.
    let previous = os::signal::with_all_blocked(|| {
        let previous = exchange(wanted.as_ref())?;
        if let Some(installed) = wanted {
            adopt(thread, installed);
        }
        Ok::<_, Errno>(previous)
    });
    match (previous, old) {
        (Err(errno), _) => return os::fail_with_errno(errno.raw_os_error()),
        (Ok(previous), Some(old)) => *old = if extent(&previous) == thread.stack() { shown } else { previous },
        (Ok(_), None) => {}
    }
    0
}
