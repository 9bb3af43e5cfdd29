//! Each thread's stack of open *regions*: spans of its time that have a name, and that nest.
//!
//! Instrumented functions, the program's own regions and Flang's hooks all share it, and so may any source with such
//! spans: it calls [`begin`] and one of the `end` functions, with a kind of name of its own. Pauses, the budget, the
//! size limit, `longjmp`, fibers, signal handlers and forks are then taken care of.
//!
//! The stack holds regions that are not recorded too. So every end finds its beginning, whatever was paused, throttled
//! or excluded in between.
//!
//! | Module | Job |
//! |---|---|
//! | `thread` | One thread's state, and the guard that keeps signal handlers out of it. |
//! | `stack`, `open_region` | The open regions, and whether each event is recorded, summed, counted or ignored. |
//! | `log`, `budget` | Writing the records, and choosing the names that are only summed or counted. |
//! | `sums` | Adding up the calls that there is no room to record. |
//! | `switches`, `suspended` | Following a switch of stacks, and keeping the regions of the fibers that wait. |
//! | `jumps`, `contexts`, `shared_storage` | The wrappers of `longjmp`, `swapcontext` and `clone`, which would otherwise corrupt the stack. |

mod budget;
mod contexts;
mod jumps;
mod log;
pub mod open_region;
mod shared_storage;
pub mod stack;
mod sums;
mod suspended;
mod switches;
pub mod thread;

use kymo_format::fact::Name;

use self::open_region::OpenRegion;
use self::stack::RegionStack;
use crate::recorder::{Image, counts, names, state};

/// Before the program's code runs. Not safe in a signal handler.
pub fn prepare() {
    jumps::look_up_next();
    shared_storage::look_up_next();
}

/// Runs `work` on the regions of the stack that the thread is on. `None` as for [`thread::with`].
#[inline]
pub fn with_current_stack<T>(image: &'static Image, work: impl FnOnce(&mut RegionStack) -> T) -> Option<T> {
    thread::with(image, |thread| {
        thread.finder.before_named_event(image, &mut thread.stack);
        work(&mut thread.stack)
    })
}

/// In the handler of a sample, which is the only sign of some switches of stacks.
#[inline]
pub fn after_sample(image: &'static Image, context: &libc::ucontext_t) {
    if thread::has_state() {
        let stack_pointer = crate::arch::interrupted_stack_pointer(context);
        thread::with(image, |thread| thread.finder.after_sample(image, &mut thread.stack, stack_pointer));
    }
}

/// Opens a region on the calling thread. In a signal handler that interrupted another hook, it is only counted.
#[inline]
pub fn begin(image: &'static Image, name: Name) {
    let done = with_current_stack(image, |stack| stack.enter_named(image, names::intern(image, name)));
    if done.is_none() && state::current().is_recording() {
        counts::add_shared(image, name);
    }
}

/// Closes the innermost open region of this kind, for an interface that pushes and pops.
#[inline]
pub fn end_innermost(image: &'static Image, kind: u32) {
    with_current_stack(image, |stack| {
        let innermost = stack.running().find(|(_, region)| region.named(kind).is_some());
        match innermost {
            Some((index, _)) => stack.close(image, index),
            None => counts::add_repair(image, Name::UNMATCHED_END, &[]),
        }
    });
}

/// Closes the innermost open region of this kind and name, for an interface whose regions may overlap.
#[inline]
pub fn end_named(image: &'static Image, kind: u32, text: &[u8]) {
    with_current_stack(image, |stack| {
        let is_wanted = |region: &OpenRegion| region.named(kind).is_some_and(|name| name.fact.text == text);
        let of_kind = stack.open.iter().enumerate().rev().filter(|(_, region)| region.named(kind).is_some());
        let Some((newer_regions, (index, _))) = of_kind.enumerate().find(|(_, (_, region))| is_wanted(region)) else {
            // One fiber may end a region that another began.
            if !suspended::remove_region(is_wanted) {
                counts::add_repair(image, Name::UNMATCHED_END, text);
            }
            return;
        };
        stack.close(image, index);
        if newer_regions > 0 {
            counts::add_repair(image, Name::OVERLAP, text);
        }
    });
}
