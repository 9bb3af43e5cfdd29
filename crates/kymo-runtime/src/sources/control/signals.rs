//! The signals that the user named to toggle recording and to take a mark.

use core::ffi::c_int;

use kymo_format::fact::Mark;

use crate::os::signal::{bit, change_mask};
use crate::recorder::state::{self, Change};
use crate::recorder::{self, Image};

thread_variable!(HAS_BLOCKED_CONTROL_SIGNALS: bool);

fn signals(image: &Image) -> impl Iterator<Item = c_int> {
    [image.settings.toggle_signal, image.settings.mark_signal]
        .into_iter()
        .map(c_int::from)
        .filter(|number| (1..=64).contains(number))
}

fn mask() -> u64 {
    recorder::image().map_or(0, |image| signals(image).fold(0, |mask, number| mask | bit(number)))
}

pub fn claim(image: &Image) {
    signals(image).for_each(|number| crate::signals::claim(number, on_signal));
    if image.fork_depth == 0 && mask() != 0 {
        change_mask(libc::SIG_UNBLOCK, mask());
    }
}

/// Blocks the signals across an exec or a spawn. The new program has no handler until kymo starts in it, and one of
/// them would kill it.
pub fn block() {
    if mask() != 0 && change_mask(libc::SIG_BLOCK, mask()) & mask() == 0 && recorder::own_image().is_some() {
        HAS_BLOCKED_CONTROL_SIGNALS.set(true);
    }
}

pub fn unblock() {
    if HAS_BLOCKED_CONTROL_SIGNALS.get() {
        HAS_BLOCKED_CONTROL_SIGNALS.set(false);
        change_mask(libc::SIG_UNBLOCK, mask());
    }
}

/// The program's own handler, if it has one, runs as well.
fn on_signal(info: &libc::siginfo_t, _: &libc::ucontext_t) -> bool {
    if let Some(image) = recorder::own_image() {
        if info.si_signo == c_int::from(image.settings.toggle_signal) {
            state::change_and_mark(image, Change::Toggle, |is_recording| if is_recording { "resume" } else { "pause" });
        } else if !state::current().is_stopped() {
            state::mark(image, Mark::USER, b"signal");
        }
    }
    false
}
