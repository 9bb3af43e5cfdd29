//! One-sided transfers and file access.

use kymo_format::mpi::{Event, Pattern};

use super::{Invocation, collectives};
use crate::sources::mpi::function::Role;
use crate::sources::mpi::handles;
use crate::sources::mpi::kinds::Access;
use crate::sources::mpi::library::MpiLibrary;

pub fn one_sided(call: &mut Invocation, mpi: &MpiLibrary, access: Access) -> i32 {
    let window = {
        let tables = &mut *handles::lock();
        call.find(tables, mpi).and_then(|key| tables.communicators.get(key).copied())
    };
    let Some(window) = window else { return call.time_untracked() };
    let code = call.time();
    let Some(target) = call.arguments.int(Role::Dest).and_then(|rank| window.world_rank(rank)).filter(|_| code == 0)
    else {
        return code;
    };
    // The atomic calls move one element.
    let origin = |call: &Invocation| {
        let datatype = call.arguments.word(Role::Type).map(|word| mpi.handle(word));
        // SAFETY: the call has succeeded. Below, the origin's type is not used with `MPI_NO_OP` if the result has its
        // own.
        datatype.map_or(0, |datatype| unsafe { mpi.bytes(call.arguments.count(Role::Count).unwrap_or(1), datatype) })
    };
    if access != Access::Read && call.arguments.word(Role::Op).map(|op| mpi.handle(op)) != Some(mpi.predefined.no_op) {
        call.log.after(Event::OneSided { target, bytes: origin(call), is_get: false });
    }
    if access != Access::Write {
        // SAFETY: the call has succeeded, and has fetched.
        let bytes = unsafe { call.bytes(mpi, Role::RecvCount, Role::RecvType) }.unwrap_or_else(|| origin(call));
        call.log.after(Event::OneSided { target, bytes, is_get: true });
    }
    code
}

/// A read may end early, which only a blocking call's status tells.
pub fn file(call: &mut Invocation, mpi: &MpiLibrary, access: Access) -> i32 {
    call.provide_statuses(mpi, 1);
    let code = match call.lock_communicator(mpi) {
        Some(file) => collectives::run(call, mpi, file, Pattern::Loose).0,
        None => call.time(),
    };
    if code == 0 {
        // SAFETY: the call has succeeded.
        let asked = unsafe { call.bytes(mpi, Role::Count, Role::Type) }.unwrap_or(0);
        let done = if access == Access::Read { call.status(mpi).map_or(asked, |status| status.bytes) } else { asked };
        call.log.after(Event::File { bytes: done.min(asked), is_write: access == Access::Write });
    }
    code
}
