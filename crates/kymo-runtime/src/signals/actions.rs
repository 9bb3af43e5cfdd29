//! The program's signal actions, wherever the kernel has kymo's in their place.
//!
//! That is so for the signals that kymo has claimed, and for handlers that ask for an alternate stack or would block
//! a signal that kymo needs.
//!
//! Some libraries, UCX among them, set actions past the wrapper. kymo then takes a claimed signal back, with another
//! *entry* as its handler. Each entry stands for one action of the program's, so a library that kept the previous handler
//! can call it or put it back, and gets the action that it displaced.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use libc::{SA_NODEFER, SA_ONSTACK, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_ERR, SIG_IGN, sighandler_t};

use super::{FIRST_CHOICE, RESERVABLE, delivery, is_in_charge, mask};
use crate::arch::signal_frame::SignalFrame;
use crate::os::signal::{self, ALL_BUT_SIGBUS, Action, bit, change_mask, mask_of};

/// Runs with [`ALL_BUT_SIGBUS`] blocked. True if the signal was kymo's alone.
pub type Handler = fn(&libc::siginfo_t, &libc::ucontext_t) -> bool;

const SA_RESTORER: u64 = 0x0400_0000;
const ENTRIES: [unsafe extern "C" fn(); 4] = [entry::<0>, entry::<1>, entry::<2>, entry::<3>];

struct Signal {
    /// A [`Handler`], or 0 if the signal is not claimed.
    claim: AtomicUsize,
    /// The entry that was last seen installed. Always 0 for a signal that is not claimed.
    entry: AtomicUsize,
    actions: [ProgramAction; ENTRIES.len()],
}

struct ProgramAction {
    handler: AtomicUsize,
    flags: AtomicU64,
    mask: AtomicU64,
}

// SAFETY: atomics only, and 0 is `SIG_DFL`.
static SIGNALS: [Signal; 65] = unsafe { core::mem::zeroed() };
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
unsafe extern "C" fn entry<const ENTRY: usize>() {
    signal_entry!(on_signal::<ENTRY>)
}

unsafe extern "C" fn on_signal<const ENTRY: usize>(
    number: c_int,
    info: *mut libc::siginfo_t,
    context: *mut libc::ucontext_t,
    start: usize,
    frame_pointer: usize,
    link: usize,
) {
    let Some((signal, stored)) = SIGNALS.get(number as usize).and_then(|it| Some((it, it.actions.get(ENTRY)?))) else {
        return;
    };
    let frame = SignalFrame { number, info, context, start, frame_pointer, link };
    // SAFETY: `claim` stored a `Handler` or 0, and the rest is a handler's arguments.
    unsafe {
        let ours = core::mem::transmute::<usize, Option<Handler>>(signal.claim.load(Relaxed));
        delivery::deliver(&frame, ours.map(|ours| move || ours(&*info, &*context)), &Arrival { signal, stored });
    }
}

/// A signal that has come in through one entry.
struct Arrival {
    signal: &'static Signal,
    stored: &'static ProgramAction,
}

impl delivery::Program for Arrival {
    fn action(&self) -> Action {
        self.stored.load()
    }

    fn note_delivery(&self) {
        // For other signals the kernel has the flag, and sees to it.
        if self.signal.is_claimed() && self.action().has(libc::SA_RESETHAND) {
            self.stored.handler.store(SIG_DFL, SeqCst);
        }
    }

    fn has_same_handler_for_sigurg(&self) -> bool {
        let urgent = SIGNALS.get(FIRST_CHOICE as usize).map(|it| it.action_of(it.entry.load(SeqCst)).handler);
        urgent == Some(self.action().handler)
    }
}

fn entry_at(handler: sighandler_t) -> Option<usize> {
    ENTRIES.iter().position(|&entry| entry as usize == handler)
}

fn entry_address(entry: usize) -> sighandler_t {
    ENTRIES.get(entry).map_or(SIG_DFL, |&entry| entry as usize)
}

fn to_c(action: Action) -> libc::sigaction {
    let (sa_sigaction, sa_flags) = (action.handler, action.flags as c_int);
    // SAFETY: all zeros is a valid `sigaction`.
    let mut converted = libc::sigaction { sa_sigaction, sa_flags, ..unsafe { core::mem::zeroed() } };
    *mask_of(&mut converted.sa_mask) = action.mask;
    converted
}

fn from_c(mut action: libc::sigaction) -> Action {
    let flags = (action.sa_flags as u32).into();
    Action { handler: action.sa_sigaction, flags, restorer: 0, mask: *mask_of(&mut action.sa_mask) }
}

impl ProgramAction {
    fn load(&self) -> Action {
        let handler = self.handler.load(SeqCst);
        Action { handler, flags: self.flags.load(SeqCst), restorer: 0, mask: self.mask.load(SeqCst) }
    }

    fn store(&self, action: Action) {
        self.flags.store(action.flags, SeqCst);
        self.mask.store(action.mask & !(bit(libc::SIGKILL) | bit(libc::SIGSTOP)), SeqCst);
        self.handler.store(action.handler, SeqCst);
    }
}

impl Signal {
    fn is_claimed(&self) -> bool {
        self.claim.load(Relaxed) != 0
    }

    fn action_of(&self, entry: usize) -> Action {
        self.actions.get(entry).map(ProgramAction::load).unwrap_or_default()
    }

    /// The program's action for a claimed signal, which is taken back if something has replaced kymo's handler.
    fn program_action(&self, number: c_int) -> Action {
        let installed = signal::action(number);
        match entry_at(installed.handler) {
            Some(entry) => self.entry.store(entry, SeqCst),
            None => self.install(number, (self.entry.load(SeqCst) + 1) % ENTRIES.len(), installed),
        }
        self.action_of(self.entry.load(SeqCst))
    }

    /// For a claimed signal. An entry that the program hands back stands for the action that it had.
    fn install(&self, number: c_int, entry: usize, wanted: Action) {
        let (entry, wanted) = entry_at(wanted.handler).map_or((entry, wanted), |entry| (entry, self.action_of(entry)));
        if let Some(stored) = self.actions.get(entry) {
            stored.store(wanted);
        }
        self.entry.store(entry, SeqCst);
        // kymo's own signals never interrupt a system call, so restarting is the program's choice.
        let restart = if wanted.has_handler() && !wanted.has(SA_RESTART) { 0 } else { SA_RESTART };
        // Mending one slot of the live file can fault in another.
        let nesting = if number == libc::SIGBUS { SA_NODEFER } else { 0 };
        let restorer = RESTORER.load(Relaxed);
        let flags = (SA_SIGINFO | SA_ONSTACK | restart | nesting) as u64 | if restorer == 0 { 0 } else { SA_RESTORER };
        let ours = Action { handler: entry_address(entry), flags, restorer, mask: ALL_BUT_SIGBUS };
        // SAFETY: an entry takes the three arguments, and the restorer is the C library's.
        unsafe { signal::exchange_action(number, Some(&ours)) };
        if number == FIRST_CHOICE && wanted.has_handler() {
            super::leave_sigurg_to_program();
        }
    }

    /// What the program is shown for an action that is installed.
    fn as_program_set_it(&self, installed: Action) -> Action {
        entry_at(installed.handler).map_or(installed, |entry| self.action_of(entry))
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

/// The C library adds it to every action that it sets.
fn find_restorer(number: c_int) {
    let inherited = signal::action(number);
    call_next!(sigaction(number, &to_c(inherited), core::ptr::null_mut()));
    // SAFETY: it is the action that was installed.
    let set = unsafe { signal::exchange_action(number, Some(&inherited)) };
    RESTORER.store(if set.flags & SA_RESTORER == 0 { 0 } else { set.restorer }, Relaxed);
}

fn claimed_among(signals: u64) -> impl Iterator<Item = (c_int, &'static Signal)> {
    (0..).zip(&SIGNALS).skip(1).filter(move |&(number, signal)| signals & bit(number) != 0 && signal.is_claimed())
}

/// On the helper thread, now and then.
pub fn take_back_replaced() {
    for (number, signal) in claimed_among(RESERVABLE) {
        signal.program_action(number);
    }
}

/// Lets a new program inherit that a signal is ignored, which kymo's handler would otherwise reset to the default.
pub fn with_real_ignoring<T>(call: impl FnOnce() -> T) -> T {
    let is_ignored = |number, signal: &Signal| signal.as_program_set_it(signal::action(number)).handler == SIG_IGN;
    let believes_ignored = |signal: &Signal| signal.action_of(signal.entry.load(SeqCst)).handler == SIG_IGN;
    let ignored = claimed_among(RESERVABLE).filter(|&(number, it)| believes_ignored(it) && is_ignored(number, it));
    let ignored = ignored.fold(0, |ignored, (number, _)| ignored | bit(number));
    for (number, _) in claimed_among(ignored) {
        // SAFETY: it has no handler.
        unsafe { signal::exchange_action(number, Some(&Action { handler: SIG_IGN, ..Action::default() })) };
    }
    let result = call();
    for (number, signal) in claimed_among(ignored).filter(|_| is_in_charge()) {
        signal.install(number, signal.entry.load(SeqCst), signal::action(number));
    }
    result
}

/// Keeps handlers off this thread while its state is half made, and returns the signals to unblock afterwards.
///
/// Signals with no handler still act at once. Blocking a fault would kill, and kymo's own look after themselves.
pub fn hold_handlers() -> u64 {
    use libc::{SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    let faults = [SIGSEGV, SIGFPE, SIGILL, SIGTRAP, SIGSYS].into_iter().fold(0, |faults, number| faults | bit(number));
    let wanted = HANDLED.load(Relaxed) & !faults & !RESERVABLE;
    if wanted == 0 { 0 } else { wanted & !change_mask(libc::SIG_BLOCK, wanted) }
}

pub fn release_handlers(held: u64) {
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
fn exchange_claimed(number: c_int, signal: &Signal, wanted: Option<Action>) -> Action {
    let previous = signal.program_action(number);
    if let Some(wanted) = wanted {
        signal.install(number, signal.entry.load(SeqCst), wanted);
    }
    mask::catch_up();
    previous
}

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
unsafe extern "C" fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    let Some(signal @ Signal { actions: [first, ..], .. }) = SIGNALS.get(number as usize).filter(|_| number != 0)
    else {
        return call_next!(sigaction(number, new, old));
    };
    // SAFETY: the program passes null or a valid action.
    let (mut new, is_in_charge) = (unsafe { new.as_ref() }.copied(), is_in_charge());
    let mut previous = to_c(Action::default());
    if signal.is_claimed() && is_in_charge {
        previous = to_c(exchange_claimed(number, signal, new.map(from_c)));
    } else {
        let displaced = first.load();
        if let Some(wanted) = new.map(from_c).filter(|it| it.has_handler() && is_in_charge) {
            note_handler(number, wanted.handler);
            if (wanted.has(SA_ONSTACK) || wanted.mask & RESERVABLE != 0) && entry_at(wanted.handler).is_none() {
                first.store(wanted);
                let flags = wanted.flags | SA_SIGINFO as u64;
                new = Some(to_c(Action { handler: entry_address(0), flags, restorer: 0, mask: ALL_BUT_SIGBUS }));
            }
        }
        if call_next!(sigaction(number, new.as_ref().map_or(core::ptr::null(), core::ptr::from_ref), &mut previous))
            != 0
        {
            return -1;
        }
        let installed = from_c(previous);
        if entry_at(installed.handler).is_some() {
            // The other flags are as installed, since `siginterrupt` changes them past the wrapper.
            let flags = installed.flags & !(SA_SIGINFO as u64) | displaced.flags & SA_SIGINFO as u64;
            let shown = match signal.is_claimed() {
                true => signal.as_program_set_it(installed),
                false => Action { flags, ..displaced },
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
        #[cfg_attr(kymo_preload, unsafe(no_mangle))]
        unsafe extern "C" fn $name(number: c_int, handler: sighandler_t) -> sighandler_t {
            let Some(signal) = SIGNALS.get(number as usize).filter(|_| number != 0 && handler != SIG_ERR) else {
                return call_next!($next(number, handler) else SIG_ERR);
            };
            if signal.is_claimed() && is_in_charge() {
                let wanted = Action { handler, flags: ($flags as u32).into(), ..Action::default() };
                return exchange_claimed(number, signal, Some(wanted)).handler;
            }
            note_handler(number, handler);
            let previous = call_next!($next(number, handler) else SIG_ERR);
            entry_at(previous).map_or(previous, |entry| signal.action_of(entry).handler)
        }
    )*};
}

wrap_signal! {
    signal => signal, SA_RESTART;
    bsd_signal => signal, SA_RESTART;
    sysv_signal => __sysv_signal, libc::SA_RESETHAND | SA_NODEFER;
    __sysv_signal => __sysv_signal, libc::SA_RESETHAND | SA_NODEFER;
}
