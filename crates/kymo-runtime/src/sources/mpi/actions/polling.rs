//! A poll that skips the clock and finds nothing. Programs make tens of millions a second, so it has a path of its own, on
//! which it costs one look-up and a count.

use super::completion::{self, Before};
use super::{Invocation, Scratch, point_to_point};
use crate::sources::mpi::function::{Arguments, Role};
use crate::sources::mpi::kinds::Action;
use crate::sources::mpi::library::MpiLibrary;

/// What a poll must note before the real call. `None` without memory for its statuses.
#[inline(always)]
pub fn prepare(mut arguments: Arguments, scratch: &mut Scratch, mpi: &MpiLibrary) -> Option<Option<Before>> {
    // Not a closure, which the compiler may leave uninlined. The arguments' positions would then be no constants.
    let before = match arguments.function.action {
        Action::Complete(_) => Some(Before::note(arguments, scratch, mpi)),
        _ => None,
    };
    if arguments.word(Role::Status) == Some(mpi.status_ignore) {
        let statuses = match arguments.count(Role::Length).filter(|_| !arguments.has(Role::Index)) {
            Some(count) => {
                scratch.statuses.lengthen(mpi.status_words(count as usize)).map(|()| scratch.statuses.as_mut_ptr())?
            }
            None => scratch.status.as_mut_ptr(),
        };
        // SAFETY: it has room for the call's statuses, and nothing else uses it during this call.
        unsafe { arguments.replace(Role::Status, statuses as usize) };
    }
    Some(before)
}

/// For a poll that has returned `code`, and has not failed.
pub fn end(call: &mut Invocation, mpi: &MpiLibrary, before: Option<Before>, code: i32) {
    call.log.exit();
    match before {
        Some(before) => completion::end_completed(call, mpi, before, code),
        None if code == 0 => point_to_point::end_quick_probe(call, mpi),
        None => {}
    }
}
