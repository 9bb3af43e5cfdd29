//! Keeps the program's signal actions, for the signals where the kernel has kymo's handler in their place.
//!
//! Those are the signals that kymo has *claimed* for its own use, and those whose handlers ask for an alternate stack
//! or would block a signal that kymo needs.
//!
//! Some libraries, UCX among them, set actions by raw system calls. The helper then installs kymo's handler again, but
//! through a different *trampoline*. Each trampoline stands for one action of the program's. So a library that kept the
//! previous handler can call it or put it back, and gets the action that it displaced, not its own.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use libc::{SA_NODEFER, SA_ONSTACK, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_ERR, SIG_IGN, sighandler_t};

use super::{RESERVABLE, USUAL_SAMPLING_SIGNAL, delivery, manages_signals, mask};
use crate::arch::signal_frame::SignalFrame;
use crate::os::signal::{self, ALL_BUT_SIGBUS, SignalAction, bit, change_mask, mask_of};

/// Runs with [`ALL_BUT_SIGBUS`] blocked. True if the signal was kymo's alone.
pub type Handler = fn(&libc::siginfo_t, &libc::ucontext_t) -> bool;

const SA_RESTORER: u64 = 0x0400_0000;
const TRAMPOLINES: [unsafe extern "C" fn(); 4] = [trampoline::<0>, trampoline::<1>, trampoline::<2>, trampoline::<3>];

struct SignalState {
    /// A [`Handler`], or 0 if the signal is not claimed.
    claim: AtomicUsize,
    /// The trampoline that was last seen installed. Always 0 for a signal that is not claimed.
    trampoline: AtomicUsize,
    actions: [ProgramAction; TRAMPOLINES.len()],
}

struct ProgramAction {
    handler: AtomicUsize,
    flags: AtomicU64,
    mask: AtomicU64,
}

// SAFETY: it holds only atomics, and 0 is `SIG_DFL`.
static SIGNALS: [SignalState; 65] = unsafe { core::mem::zeroed() };
/// The signals that have had a handler, kymo's or the program's.
static HANDLED: AtomicU64 = AtomicU64::new(0);
/// The C library's code for returning from a handler, where the kernel has none of its own.
static RESTORER: AtomicUsize = AtomicUsize::new(0);

next_functions! {
    fn sigaction(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    fn signal(c_int, sighandler_t) -> sighandler_t;
    fn __sysv_signal(c_int, sighandler_t) -> sighandler_t;
}

#[unsafe(naked)]
unsafe extern "C" fn trampoline<const TRAMPOLINE: usize>() {
    signal_entry!(on_signal::<TRAMPOLINE>)
}

unsafe extern "C" fn on_signal<const TRAMPOLINE: usize>(
    number: c_int,
    info: *mut libc::siginfo_t,
    context: *mut libc::ucontext_t,
    start: usize,
    frame_pointer: usize,
    link: usize,
) {
    let Some((signal, stored)) = SIGNALS.get(number as usize).and_then(|it| Some((it, it.actions.get(TRAMPOLINE)?)))
    else {
        return;
    };
    let frame = SignalFrame { number, info, context, start, frame_pointer, link };
    // SAFETY: `claim` stored a `Handler` or 0, and the rest is a handler's arguments.
    unsafe {
        let ours = core::mem::transmute::<usize, Option<Handler>>(signal.claim.load(Relaxed));
        delivery::deliver(
            &frame,
            ours.map(|ours| move || ours(&*info, &*context)),
            &DeliveredSignal { signal, stored },
        );
    }
}

/// A signal, with the action of the trampoline that it came through.
struct DeliveredSignal {
    signal: &'static SignalState,
    stored: &'static ProgramAction,
}

impl delivery::ProgramHandler for DeliveredSignal {
    fn action(&self) -> SignalAction {
        self.stored.load()
    }

    fn note_delivery(&self) {
        // For other signals the kernel has the flag, and sees to it.
        if self.signal.is_claimed() && self.action().has(libc::SA_RESETHAND) {
            self.stored.handler.store(SIG_DFL, SeqCst);
        }
    }

    fn has_same_handler_for_sigurg(&self) -> bool {
        let urgent =
            SIGNALS.get(USUAL_SAMPLING_SIGNAL as usize).map(|it| it.action_of(it.trampoline.load(SeqCst)).handler);
        urgent == Some(self.action().handler)
    }
}

fn trampoline_at(handler: sighandler_t) -> Option<usize> {
    TRAMPOLINES.iter().position(|&trampoline| trampoline as usize == handler)
}

fn trampoline_address(trampoline: usize) -> sighandler_t {
    TRAMPOLINES.get(trampoline).map_or(SIG_DFL, |&trampoline| trampoline as usize)
}

fn to_c(action: SignalAction) -> libc::sigaction {
    let (sa_sigaction, sa_flags) = (action.handler, action.flags as c_int);
    // SAFETY: all zeros is a valid `sigaction`.
    let mut converted = libc::sigaction { sa_sigaction, sa_flags, ..unsafe { core::mem::zeroed() } };
    *mask_of(&mut converted.sa_mask) = action.mask;
    converted
}

fn from_c(mut action: libc::sigaction) -> SignalAction {
    let flags = (action.sa_flags as u32).into();
    SignalAction { handler: action.sa_sigaction, flags, restorer: 0, mask: *mask_of(&mut action.sa_mask) }
}

impl ProgramAction {
    fn load(&self) -> SignalAction {
        let handler = self.handler.load(SeqCst);
        SignalAction { handler, flags: self.flags.load(SeqCst), restorer: 0, mask: self.mask.load(SeqCst) }
    }

    fn store(&self, action: SignalAction) {
        self.flags.store(action.flags, SeqCst);
        self.mask.store(action.mask & !(bit(libc::SIGKILL) | bit(libc::SIGSTOP)), SeqCst);
        self.handler.store(action.handler, SeqCst);
    }
}

impl SignalState {
    fn is_claimed(&self) -> bool {
        self.claim.load(Relaxed) != 0
    }

    fn action_of(&self, trampoline: usize) -> SignalAction {
        self.actions.get(trampoline).map(ProgramAction::load).unwrap_or_default()
    }

    /// The program's action for a claimed signal. If something has replaced kymo's handler, that is the action, and
    /// kymo's is installed again.
    fn program_action(&self, number: c_int) -> SignalAction {
        let installed = signal::action(number);
        match trampoline_at(installed.handler) {
            Some(trampoline) => self.trampoline.store(trampoline, SeqCst),
            None => self.install(number, (self.trampoline.load(SeqCst) + 1) % TRAMPOLINES.len(), installed),
        }
        self.action_of(self.trampoline.load(SeqCst))
    }

    /// Stores the program's action for a claimed signal, and installs kymo's handler. If the program passes one of the
    /// trampolines back, it means the action which that stands for.
    fn install(&self, number: c_int, trampoline: usize, wanted: SignalAction) {
        let (trampoline, wanted) = trampoline_at(wanted.handler)
            .map_or((trampoline, wanted), |trampoline| (trampoline, self.action_of(trampoline)));
        if let Some(stored) = self.actions.get(trampoline) {
            stored.store(wanted);
        }
        self.trampoline.store(trampoline, SeqCst);
        // kymo's own signals never interrupt a system call, so restarting is the program's choice.
        let restart = if wanted.has_handler() && !wanted.has(SA_RESTART) { 0 } else { SA_RESTART };
        // Recovering from a fault in one slot of the live file can fault in another.
        let nesting = if number == libc::SIGBUS { SA_NODEFER } else { 0 };
        let restorer = RESTORER.load(Relaxed);
        let flags = (SA_SIGINFO | SA_ONSTACK | restart | nesting) as u64 | if restorer == 0 { 0 } else { SA_RESTORER };
        let ours = SignalAction { handler: trampoline_address(trampoline), flags, restorer, mask: ALL_BUT_SIGBUS };
        // SAFETY: a trampoline takes the three arguments, and the restorer is the C library's.
        unsafe { signal::exchange_action(number, Some(&ours)) };
        if number == USUAL_SAMPLING_SIGNAL && wanted.has_handler() {
            super::leave_sigurg_to_program();
        }
    }

    /// What the program is shown for an action that is installed.
    fn as_program_set_it(&self, installed: SignalAction) -> SignalAction {
        trampoline_at(installed.handler).map_or(installed, |trampoline| self.action_of(trampoline))
    }
}

/// From now on `handler` gets the signal first. The first call is not safe in a signal handler.
pub fn claim(number: c_int, handler: Handler) {
    if HANDLED.load(Relaxed) == 0 {
        let _ = (next::signal(), next::__sysv_signal());
        find_restorer(number);
    }
    if let Some(signal) = SIGNALS.get(number as usize).filter(|it| it.claim.swap(handler as usize, Relaxed) == 0) {
        HANDLED.fetch_or(bit(number), Relaxed);
        signal.install(number, 0, signal::action(number));
    }
}

/// Learns the C library's restorer, which it adds to every action that it sets.
fn find_restorer(number: c_int) {
    let inherited = signal::action(number);
    call_next!(sigaction(number, &to_c(inherited), core::ptr::null_mut()));
    // SAFETY: it is the action that was installed.
    let set = unsafe { signal::exchange_action(number, Some(&inherited)) };
    RESTORER.store(if set.flags & SA_RESTORER == 0 { 0 } else { set.restorer }, Relaxed);
}

fn claimed_among(signals: u64) -> impl Iterator<Item = (c_int, &'static SignalState)> {
    (0..).zip(&SIGNALS).skip(1).filter(move |&(number, signal)| signals & bit(number) != 0 && signal.is_claimed())
}

/// On the helper thread, now and then.
pub fn reinstall_handlers() {
    for (number, signal) in claimed_among(RESERVABLE) {
        signal.program_action(number);
    }
}

/// Lets a new program inherit that a signal is ignored, which kymo's handler would otherwise reset to the default.
pub fn with_programs_ignored_signals<T>(call: impl FnOnce() -> T) -> T {
    let is_ignored = |number, signal: &SignalState| signal.as_program_set_it(signal::action(number)).handler == SIG_IGN;
    let was_set_ignored = |signal: &SignalState| signal.action_of(signal.trampoline.load(SeqCst)).handler == SIG_IGN;
    let ignored = claimed_among(RESERVABLE).filter(|&(number, it)| was_set_ignored(it) && is_ignored(number, it));
    let ignored = ignored.fold(0, |ignored, (number, _)| ignored | bit(number));
    for (number, _) in claimed_among(ignored) {
        // SAFETY: it has no handler.
        unsafe { signal::exchange_action(number, Some(&SignalAction { handler: SIG_IGN, ..SignalAction::default() })) };
    }
    let result = call();
    for (number, signal) in claimed_among(ignored).filter(|_| manages_signals()) {
        signal.install(number, signal.trampoline.load(SeqCst), signal::action(number));
    }
    result
}

/// Blocks the signals that have a handler, while this thread's state is half made. Returns those to unblock afterwards.
///
/// Signals with no handler still act at once. Faults are left out, since a blocked one kills, and so are kymo's own
/// signals, whose handlers cope.
pub fn block_handled_signals() -> u64 {
    use libc::{SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    let faults = [SIGSEGV, SIGFPE, SIGILL, SIGTRAP, SIGSYS].into_iter().fold(0, |faults, number| faults | bit(number));
    let wanted = HANDLED.load(Relaxed) & !faults & !RESERVABLE;
    if wanted == 0 { 0 } else { wanted & !change_mask(libc::SIG_BLOCK, wanted) }
}

pub fn unblock_handled_signals(held: u64) {
    if held != 0 {
        mask::unblock(held);
    }
}

fn note_handler(number: c_int, handler: sighandler_t) {
    if handler > SIG_IGN {
        HANDLED.fetch_or(bit(number), Relaxed);
    }
}

/// Returns the action before the change.
fn exchange_claimed(number: c_int, signal: &SignalState, wanted: Option<SignalAction>) -> SignalAction {
    let previous = signal.program_action(number);
    if let Some(wanted) = wanted {
        signal.install(number, signal.trampoline.load(SeqCst), wanted);
    }
    mask::update_sampling_signal();
    previous
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    let Some(signal @ SignalState { actions: [first, ..], .. }) = SIGNALS.get(number as usize).filter(|_| number != 0)
    else {
        return call_next!(sigaction(number, new, old));
    };
    // SAFETY: the program passes null or a valid action.
    let (mut new, manages_signals) = (unsafe { new.as_ref() }.copied(), manages_signals());
    let mut previous = to_c(SignalAction::default());
    if signal.is_claimed() && manages_signals {
        previous = to_c(exchange_claimed(number, signal, new.map(from_c)));
    } else {
        let displaced = first.load();
        if let Some(wanted) = new.map(from_c).filter(|it| it.has_handler() && manages_signals) {
            note_handler(number, wanted.handler);
            if (wanted.has(SA_ONSTACK) || wanted.mask & RESERVABLE != 0) && trampoline_at(wanted.handler).is_none() {
                first.store(wanted);
                let flags = wanted.flags | SA_SIGINFO as u64;
                new = Some(to_c(SignalAction {
                    handler: trampoline_address(0),
                    flags,
                    restorer: 0,
                    mask: ALL_BUT_SIGBUS,
                }));
            }
        }
        if call_next!(sigaction(number, new.as_ref().map_or(core::ptr::null(), core::ptr::from_ref), &mut previous))
            != 0
        {
            return -1;
        }
        let installed = from_c(previous);
        if trampoline_at(installed.handler).is_some() {
            // The other flags are as installed, since `siginterrupt` changes them without the wrapper.
            let flags = installed.flags & !(SA_SIGINFO as u64) | displaced.flags & SA_SIGINFO as u64;
            let shown = match signal.is_claimed() {
                true => signal.as_program_set_it(installed),
                false => SignalAction { flags, ..displaced },
            };
            previous = libc::sigaction { sa_restorer: previous.sa_restorer, ..to_c(shown) };
        }
    }
    // SAFETY: the program passes null or room for an action.
    if let Some(old) = unsafe { old.as_mut() } {
        *old = previous;
    }
    0
}

/// The older calls set an action without going through `sigaction`.
macro_rules! wrap_signal {
    ($($name:ident => $next:ident, $flags:expr;)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        unsafe extern "C" fn $name(number: c_int, handler: sighandler_t) -> sighandler_t {
            let Some(signal) = SIGNALS.get(number as usize).filter(|_| number != 0 && handler != SIG_ERR) else {
                return call_next!($next(number, handler) else SIG_ERR);
            };
            if signal.is_claimed() && manages_signals() {
                let wanted = SignalAction { handler, flags: ($flags as u32).into(), ..SignalAction::default() };
                return exchange_claimed(number, signal, Some(wanted)).handler;
            }
            note_handler(number, handler);
            let previous = call_next!($next(number, handler) else SIG_ERR);
            trampoline_at(previous).map_or(previous, |trampoline| signal.action_of(trampoline).handler)
        }
    )*};
}

wrap_signal! {
    signal => signal, SA_RESTART;
    bsd_signal => signal, SA_RESTART;
    sysv_signal => __sysv_signal, libc::SA_RESETHAND | SA_NODEFER;
    __sysv_signal => __sysv_signal, libc::SA_RESETHAND | SA_NODEFER;
}
