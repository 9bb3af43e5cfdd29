//! Each thread's stack of open *regions*: spans of its time that have a name, and that nest.
//!
//! Instrumented functions, the program's own regions and Flang's hooks all share it, and so may any source with such
//! spans: it calls [`begin`] and one of the `end` functions, with a kind of name of its own. Pauses, the budget, the
//! size limit, `longjmp`, signal handlers and forks are then taken care of.
//!
//! The stack holds regions that are not recorded too. So every end finds its beginning, whatever was paused, throttled
//! or excluded in between.
//!
//! | Module | Job |
//! |---|---|
//! | `thread` | One thread's state, and the guard that keeps signal handlers out of it. |
//! | `stack` | The open regions, and whether each event is recorded, summed, counted or ignored. |
//! | `log`, `budget` | Writing the records, and choosing the names that are only summed or counted. |
//! | `sums` | Adding up the calls that there is no room to record. |
//! | `jumps`, `shared_storage` | The wrappers of `longjmp` and `clone`, which would otherwise corrupt the stack. |

mod budget;
mod jumps;
mod log;
mod shared_storage;
pub mod stack;
mod sums;
pub mod thread;

use kymo_format::fact::Name;

use crate::recorder::{Image, counts, names, state};

/// Before the program's code runs. Not safe in a signal handler.
pub fn prepare() {
    jumps::look_up_next();
    shared_storage::look_up_next();
}

/// Opens a region on the calling thread. In a signal handler that interrupted another hook, it is only counted.
#[inline]
pub fn begin(image: &'static Image, name: Name) {
    let done = thread::with(image, |thread| thread.stack.enter_named(image, names::intern(image, name)));
    if done.is_none() && state::current().is_recording() {
        counts::add_shared(image, name);
    }
}

/// Closes the innermost open region of this kind, for an interface that pushes and pops.
#[inline]
pub fn end_innermost(image: &'static Image, kind: u32) {
    thread::with(image, |thread| match thread.stack.open.iter().rposition(|region| region.named(kind).is_some()) {
        Some(index) => thread.stack.close(image, index),
        None => counts::add_repair(image, Name::UNMATCHED_END, &[]),
    });
}

/// Closes the innermost open region of this kind and name, for an interface whose regions may overlap.
#[inline]
pub fn end_named(image: &'static Image, kind: u32, text: &[u8]) {
    thread::with(image, |thread| {
        let newest_first = thread.stack.open.iter().enumerate().rev();
        let mut of_kind = newest_first.filter_map(|(index, region)| Some((index, region.named(kind)?))).enumerate();
        let Some((newer_regions, (index, _))) = of_kind.find(|(_, (_, name))| name.fact.text == text) else {
            return counts::add_repair(image, Name::UNMATCHED_END, text);
        };
        thread.stack.close(image, index);
        if newer_regions > 0 {
            counts::add_repair(image, Name::OVERLAP, text);
        }
    });
}
