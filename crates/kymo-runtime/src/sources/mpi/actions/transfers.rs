//! One-sided transfers and file access.

use kymo_format::mpi::{Event, Pattern};

use super::{Invocation, collectives};
use crate::sources::mpi::book;
use crate::sources::mpi::function::Role;
use crate::sources::mpi::kinds::Access;
use crate::sources::mpi::library::Library;

pub fn one_sided(call: &mut Invocation, mpi: &Library, access: Access) -> i32 {
    let window = {
        let book = &mut *book::open();
        call.find(book, mpi).and_then(|key| book.communicators.get(key).copied())
    };
    let Some(window) = window else { return call.time_unfollowed() };
    let code = call.time();
    let Some(target) = call.arguments.int(Role::Dest).and_then(|rank| window.world_rank(rank)).filter(|_| code == 0)
    else {
        return code;
    };
    // The atomic calls move one element.
    let origin = |call: &Invocation| {
        let datatype = call.arguments.word(Role::Type).map(|word| mpi.handle(word));
        datatype.map_or(0, |datatype| mpi.bytes(call.arguments.count(Role::Count).unwrap_or(1), datatype))
    };
    if access != Access::Read && call.arguments.word(Role::Op).map(|op| mpi.handle(op)) != Some(mpi.predefined.no_op) {
        call.log.after(Event::OneSided { target, bytes: origin(call), is_get: false });
    }
    if access != Access::Write {
        let bytes = call.bytes(mpi, Role::RecvCount, Role::RecvType).unwrap_or_else(|| origin(call));
        call.log.after(Event::OneSided { target, bytes, is_get: true });
    }
    code
}

/// A read may end early, which only a blocking call's status tells.
pub fn file(call: &mut Invocation, mpi: &Library, access: Access) -> i32 {
    call.ask_for_statuses(mpi, 1);
    let code = match call.open(mpi) {
        Some(file) => collectives::join(call, mpi, file, Pattern::Loose).0,
        None => call.time(),
    };
    if code == 0 {
        let asked = call.bytes(mpi, Role::Count, Role::Type).unwrap_or(0);
        let done =
            if access == Access::Read { call.status(mpi, 0).map_or(asked, |status| status.bytes) } else { asked };
        call.log.after(Event::File { bytes: done.min(asked), is_write: access == Access::Write });
    }
    code
}
