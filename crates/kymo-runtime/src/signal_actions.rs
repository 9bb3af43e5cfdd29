//! Keeps kymo's handler installed for the signals that sources claim, while the program sees, and gets, the action
//! that it set.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

use libc::{SA_ONSTACK, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_ERR, SIG_IGN, sighandler_t};

use crate::os::signal::{bit, change_mask, mask_of};
use crate::recorder;

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

pub const SAMPLING_SIGNAL: c_int = libc::SIGURG;

/// A signal's two owners.
struct Claim {
    /// 0 if the signal is the program's alone.
    our_handler: AtomicUsize,
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
}

static CLAIMS: [Claim; 65] = [const {
    Claim {
        our_handler: AtomicUsize::new(0),
        handler: AtomicUsize::new(SIG_DFL),
        flags: AtomicI32::new(0),
        mask: AtomicU64::new(0),
    }
}; 65];
/// The signals whose handlers kymo has changed to block, or not to block, the sampling signal.
static CHANGED_MASKS: AtomicU64 = AtomicU64::new(0);
static HAS_SMALL_STACK: AtomicBool = AtomicBool::new(false);
/// The signals that have had a handler, kymo's or the program's.
static HANDLED: AtomicU64 = AtomicU64::new(0);

next_functions! {
    fn sigaction(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    fn signal(c_int, sighandler_t) -> sighandler_t;
    fn __sysv_signal(c_int, sighandler_t) -> sighandler_t;
}

fn action(handler: sighandler_t, flags: c_int, mask: u64) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`.
    let mut action = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..unsafe { core::mem::zeroed() } };
    *mask_of(&mut action.sa_mask) = mask;
    action
}

fn claim_on(number: c_int) -> Option<&'static Claim> {
    CLAIMS.get(number as usize).filter(|claim| claim.our_handler.load(Relaxed) != 0)
}

impl Claim {
    fn program_action(&self) -> libc::sigaction {
        action(self.handler.load(SeqCst), self.flags.load(SeqCst), self.mask.load(SeqCst))
    }

    fn set_program_action(&self, number: c_int, mut wanted: libc::sigaction) {
        self.flags.store(wanted.sa_flags, SeqCst);
        self.mask.store(*mask_of(&mut wanted.sa_mask), SeqCst);
        self.handler.store(wanted.sa_sigaction, SeqCst);
        // Samples never interrupt a system call, so restarting is the program's choice.
        let chosen =
            if wanted.sa_sigaction > SIG_IGN { wanted.sa_flags & (SA_RESTART | SA_ONSTACK) } else { SA_RESTART };
        let stack = if number == SAMPLING_SIGNAL { SA_ONSTACK } else { 0 };
        let ours = action(self.our_handler.load(Relaxed), SA_SIGINFO | stack | chosen, u64::MAX);
        call_next!(sigaction(number, &ours, core::ptr::null_mut()));
    }
}

fn note_handler(number: c_int, handler: sighandler_t) {
    if handler > SIG_IGN {
        HANDLED.fetch_or(bit(number), Relaxed);
    }
}

/// Keeps handlers off this thread while its state is half made, and returns the signals to unblock afterwards.
///
/// Signals with no handler still act at once. Blocking a fault would kill, and the sampler sees to its own signal.
pub fn hold_handlers() -> u64 {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    let exempt = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SAMPLING_SIGNAL];
    let wanted = exempt.into_iter().fold(HANDLED.load(Relaxed), |wanted, number| wanted & !bit(number));
    if wanted == 0 { 0 } else { wanted & !change_mask(libc::SIG_BLOCK, wanted) }
}

pub fn release_handlers(held: u64) {
    if held != 0 {
        change_mask(libc::SIG_UNBLOCK, held);
    }
}

/// From now on `handler` gets the signal, with all signals blocked. Not safe in a signal handler.
pub fn claim(number: c_int, handler: Handler) {
    if let Some(claim) =
        CLAIMS.get(number as usize).filter(|claim| claim.our_handler.swap(handler as usize, Relaxed) == 0)
    {
        let _ = (next::signal(), next::__sysv_signal());
        note_handler(number, handler as usize);
        let mut inherited = action(SIG_DFL, 0, 0);
        call_next!(sigaction(number, core::ptr::null(), &mut inherited));
        claim.set_program_action(number, inherited);
    }
}

/// Runs the program's handler, if it has one, as the kernel would have.
pub fn forward(info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    let number = info.si_signo;
    let Some(claim) = claim_on(number) else { return };
    let mut wanted = claim.program_action();
    if wanted.sa_sigaction <= SIG_IGN {
        return;
    }
    if wanted.sa_flags & libc::SA_RESETHAND != 0 {
        claim.handler.store(SIG_DFL, SeqCst);
    }
    let deferred = if wanted.sa_flags & libc::SA_NODEFER == 0 { bit(number) } else { 0 };
    change_mask(libc::SIG_SETMASK, *mask_of(&mut context.uc_sigmask) | *mask_of(&mut wanted.sa_mask) | deferred);
    // SAFETY: the program installed it as a handler. One that takes only the number ignores the rest.
    unsafe {
        core::mem::transmute::<usize, Handler>(wanted.sa_sigaction)(number, info, core::ptr::from_mut(context).cast())
    };
}

/// From now on, no sample lands on top of a handler that runs on an alternate stack: both might not fit.
pub fn protect_small_stacks() {
    if HAS_SMALL_STACK.swap(true, Relaxed) {
        return;
    }
    for number in (1..=64).filter(|&number| claim_on(number).is_none()) {
        let mut current = action(SIG_DFL, 0, 0);
        // SAFETY: both pointers are valid. Setting an action again applies the new policy to it.
        unsafe {
            if sigaction(number, core::ptr::null(), &mut current) == 0 && current.sa_flags & SA_ONSTACK != 0 {
                sigaction(number, &current, core::ptr::null_mut());
            }
        }
    }
}

/// False in a child of `vfork`, which shares this state with its parent, but not the actions.
fn is_in_charge() -> bool {
    claim_on(SAMPLING_SIGNAL).is_some() && recorder::image().is_none_or(|image| image.pid == crate::os::pid())
}

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
unsafe extern "C" fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    if !(1..=64).contains(&number) || !is_in_charge() {
        return call_next!(sigaction(number, new, old));
    }
    // SAFETY: the program passes null or a valid action.
    let mut wanted = unsafe { new.as_ref() }.copied();
    let mut previous = action(SIG_DFL, 0, 0);
    if let Some(claim) = claim_on(number) {
        previous = claim.program_action();
        wanted.into_iter().for_each(|wanted| claim.set_program_action(number, wanted));
    } else {
        // A handler that blocks everything, as many do, would go unsampled.
        let changes_mask = wanted.as_mut().map(|wanted| {
            note_handler(number, wanted.sa_sigaction);
            let must_block = wanted.sa_flags & SA_ONSTACK != 0 && HAS_SMALL_STACK.load(Relaxed);
            let mask = mask_of(&mut wanted.sa_mask);
            let asked = core::mem::replace(
                mask,
                if must_block { *mask | bit(SAMPLING_SIGNAL) } else { *mask & !bit(SAMPLING_SIGNAL) },
            );
            asked != *mask
        });
        if call_next!(sigaction(number, wanted.as_ref().map_or(core::ptr::null(), core::ptr::from_ref), &mut previous))
            != 0
        {
            return -1;
        }
        let changed_before = match changes_mask {
            Some(true) => CHANGED_MASKS.fetch_or(bit(number), Relaxed),
            Some(false) => CHANGED_MASKS.fetch_and(!bit(number), Relaxed),
            None => CHANGED_MASKS.load(Relaxed),
        };
        if changed_before & bit(number) != 0 {
            *mask_of(&mut previous.sa_mask) ^= bit(SAMPLING_SIGNAL);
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
            if let Some(claim) = claim_on(number).filter(|_| handler != SIG_ERR && is_in_charge()) {
                let previous = claim.handler.load(SeqCst);
                claim.set_program_action(number, action(handler, $flags, 0));
                return previous;
            }
            if (1..=64).contains(&number) && is_in_charge() {
                CHANGED_MASKS.fetch_and(!bit(number), Relaxed);
                note_handler(number, handler);
            }
            call_next!($next(number, handler) else SIG_ERR)
        }
    )*};
}

wrap_signal! {
    signal => signal, SA_RESTART;
    bsd_signal => signal, SA_RESTART;
    sysv_signal => __sysv_signal, libc::SA_RESETHAND | libc::SA_NODEFER;
    __sysv_signal => __sysv_signal, libc::SA_RESETHAND | libc::SA_NODEFER;
}
