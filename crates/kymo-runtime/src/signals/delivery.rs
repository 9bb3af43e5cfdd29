//! What happens to a signal that has reached kymo's handler: kymo takes it, it is held back, or the program gets it.

use core::ffi::{c_int, c_void};

use libc::{SA_NODEFER, SA_ONSTACK, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, SIGBUS};

use super::alternate_stack::extent;
use super::thread::{self, ThreadSignals};
use super::{FALLBACK_SAMPLING_SIGNAL, USUAL_SAMPLING_SIGNAL};
use crate::arch::signal_frame::SignalFrame;
use crate::arch::{self, RED_ZONE_BYTES};
use crate::os::bare_thread;
use crate::os::signal::{self, SignalAction, Target, bit, change_mask, mask_of};

/// The program's side of a signal.
pub trait ProgramHandler {
    fn action(&self) -> SignalAction;

    /// Just before its handler runs.
    fn note_delivery(&self);

    fn has_same_handler_for_sigurg(&self) -> bool;
}

/// # Safety
/// `frame` must hold the arguments of a signal handler. If the signal is claimed, they must be all three.
#[inline(never)]
pub unsafe fn deliver(frame: &SignalFrame, is_kymos: Option<impl Fn() -> bool>, program: &impl ProgramHandler) {
    // SAFETY: the caller's promise.
    if is_kymos.is_some_and(|is_kymos| unsafe { handle_claimed(frame, is_kymos(), program.action()) }) {
        return;
    }
    let action = program.action();
    if !action.has_handler() {
        return;
    }
    program.note_delivery();
    if !frame.is_from_kernel() {
        type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
        // SAFETY: the program installed it as a handler. One that takes only the number ignores the rest.
        return unsafe {
            core::mem::transmute::<usize, Handler>(action.handler)(frame.number, frame.info, frame.context.cast())
        };
    }
    // SAFETY: the frame is the kernel's.
    unsafe { run(frame, action, program.has_same_handler_for_sigurg()) }
}

/// For a claimed signal. True if no handler of the program's is to run.
///
/// # Safety
/// As for [`deliver`].
unsafe fn handle_claimed(frame: &SignalFrame, is_kymos: bool, action: SignalAction) -> bool {
    // SAFETY: the promise to `deliver`.
    let (info, real_mask) = unsafe { (&*frame.info, mask_of(&mut (*frame.context).uc_sigmask)) };
    // `BUS_MCEERR_AO` has a positive code too, but is an advisory that does not repeat like a fault.
    let is_fault = frame.number == SIGBUS && info.si_code > 0 && info.si_code != libc::BUS_MCEERR_AO;
    if frame.number == SIGBUS && is_kymos {
        return true;
    }
    // These threads have no thread-local storage, and the program's handlers are not for them.
    if frame.number == SIGBUS && bare_thread::current().is_some() {
        change_mask(libc::SIG_BLOCK, bit(SIGBUS));
        *real_mask |= bit(SIGBUS);
        if is_fault {
            raise_default_action(info, real_mask);
        } else {
            signal::send_again(info, Target::Process);
        }
        return true;
    }
    let thread = thread::current();
    let is_blocked = thread.is_some_and(|thread| thread.programs_mask(*real_mask) & bit(frame.number) != 0);
    if is_fault && (is_blocked || action.handler == SIG_IGN) {
        raise_default_action(info, real_mask);
        return true;
    }
    let is_held = !is_kymos && thread.is_some_and(|thread| thread.hold_if_blocked(info, real_mask));
    if is_held && frame.number == USUAL_SAMPLING_SIGNAL {
        super::leave_sigurg_to_program();
    }
    if let Some(thread) = thread.filter(|_| frame.number != SIGBUS && frame.is_from_kernel()) {
        thread.switch_sampling_signal(real_mask);
    }
    if !is_kymos && !is_held && action.handler == SIG_DFL && [SIGBUS, FALLBACK_SAMPLING_SIGNAL].contains(&frame.number)
    {
        raise_default_action(info, real_mask);
    }
    is_kymos || is_held
}

/// Has the signal take its default action when the handler returns, so that a core dump shows the interrupted code.
fn raise_default_action(info: &libc::siginfo_t, real_mask: &mut u64) {
    change_mask(libc::SIG_BLOCK, bit(info.si_signo));
    *real_mask &= !bit(info.si_signo);
    // SAFETY: it has no handler.
    unsafe { signal::exchange_action(info.si_signo, Some(&SignalAction::default())) };
    signal::send_again(info, Target::ThisThread);
}

/// Starts the program's handler on the stack, and with the mask, that the kernel would have given it.
///
/// # Safety
/// `frame` must be one that the kernel made.
unsafe fn run(frame: &SignalFrame, action: SignalAction, handles_sigurg_too: bool) -> ! {
    // SAFETY: the caller passes the kernel's frame.
    let context = unsafe { &mut *frame.context };
    let (thread, installed) = (thread::current(), extent(&context.uc_stack));
    let interrupted = arch::interrupted_stack_pointer(context) as usize;
    let is_on_foreign_stack = installed.contains(&frame.start) && thread.is_none_or(|it| it.stack() != installed);
    let below_interrupted = frame.start_below(installed.end, interrupted.wrapping_sub(RED_ZONE_BYTES as usize));
    let new_start = match thread {
        // The kernel has not switched stacks.
        _ if !installed.contains(&frame.start) || installed.contains(&interrupted) => None,
        _ if !action.has(SA_ONSTACK) => Some(below_interrupted),
        Some(_) if is_on_foreign_stack || handles_sigurg_too && looks_like_go(action) => None,
        Some(thread) => start_for_alternate_stack(frame, thread, interrupted, below_interrupted),
        None => None,
    };

    let own_signal = if action.has(SA_NODEFER) { 0 } else { bit(frame.number) };
    let mut mask =
        *mask_of(&mut context.uc_sigmask) | action.mask & !thread.map_or(0, ThreadSignals::needed) | own_signal;
    if let Some(thread) = thread.filter(|_| is_on_foreign_stack && new_start.is_none()) {
        // A sample would land on top of the handler, where there may be no room.
        mask |= bit(thread.sampling_signal.get());
    }
    // SAFETY: the frame is the kernel's and at the top of its stack, and the copy goes where the kernel would put it.
    unsafe { new_start.map_or(*frame, |start| frame.copy_to(installed.end, start)).enter(action.handler, mask) }
}

/// `None` if the program's stack is too small for the frame itself. The handler is then better off where it is.
fn start_for_alternate_stack(
    frame: &SignalFrame,
    thread: &ThreadSignals,
    interrupted: usize,
    below: usize,
) -> Option<usize> {
    let programs = thread.program_stack();
    if programs.is_empty() {
        return Some(below);
    }
    let start =
        if programs.contains(&interrupted) { below } else { frame.start_below(thread.stack().end, programs.end) };
    programs.contains(&start).then_some(start)
}

/// Go's runtime asks the kernel for the alternate stack, adopts kymo's, and aborts if its handler runs anywhere else.
/// It has one handler for SIGURG and all else, set like this.
fn looks_like_go(action: SignalAction) -> bool {
    [SA_SIGINFO, SA_ONSTACK, SA_RESTART].into_iter().all(|flag| action.has(flag)) && action.mask.count_ones() > 56
}
