//! The fast paths of `MPI_Send` and `MPI_Recv`, for a plain peer and tag.
//!
//! Work before a send or after a receive adds to the message's latency, so as much as possible is done on the other
//! side of the call. In any unusual case each returns `None`, having done nothing, and `point_to_point` takes over.

use kymo_format::mpi::{Event, Message, Ordinal};

use super::{Invocation, operation};
use crate::sources::mpi::function::{Arguments, Role};
use crate::sources::mpi::handles::{self, HandleTables, Route};
use crate::sources::mpi::library::MpiLibrary;

/// `None` for a wildcard or `MPI_PROC_NULL`.
#[inline(always)]
fn peer_and_tag(arguments: &Arguments) -> Option<(i32, i32)> {
    let peer = arguments.int(Role::Dest).or(arguments.int(Role::Source))?;
    let tag = arguments.int(Role::Tag).or(arguments.int(Role::RecvTag))?;
    (peer >= 0 && tag >= 0).then_some((peer, tag))
}

#[inline(always)]
fn route(call: &Invocation, tables: &mut HandleTables, mpi: &MpiLibrary) -> Option<Route> {
    let (peer, tag) = peer_and_tag(call.arguments)?;
    tables.route(mpi.handle(call.arguments.word(Role::Comm)?), peer, tag)
}

/// Locks the tables again after the call, unless another thread has freed the communicator meanwhile.
#[cold]
fn relock(route: Route) -> Option<handles::TablesGuard> {
    let mut tables = handles::lock();
    tables.is_current(&route).then_some(tables)
}

#[inline(always)]
pub fn send(
    mut call: Invocation,
    mpi: &MpiLibrary,
    site: u32,
    is_recording: bool,
    is_synchronous: bool,
) -> Option<i32> {
    let mut tables = handles::lock();
    let route @ Route { envelope, .. } = route(&call, &mut tables, mpi)?;
    let outgoing = tables.channels.number_send(route.channel)?;
    drop(tables);
    call.log.enter_with(site, is_recording, Event::Awaits { envelope, is_send: true });
    let code = call.run();
    if code == 0 {
        // SAFETY: the send has succeeded.
        let bytes = unsafe { call.bytes(mpi, Role::Count, Role::Type) }.unwrap_or(0);
        let message = operation::message(call.log, envelope, Ordinal::Known(outgoing.ordinal), bytes);
        call.log.after(Event::Sent { message, is_synchronous, is_blocking: true });
    } else if let Some(mut tables) = relock(route) {
        tables.channels.undo_send(outgoing);
    }
    Some(code)
}

#[inline(always)]
pub fn receive(mut call: Invocation, mpi: &MpiLibrary, site: u32, is_recording: bool) -> Option<i32> {
    let mut tables = handles::lock();
    let route @ Route { envelope, .. } = route(&call, &mut tables, mpi)?;
    let ordinal = tables.channels.number_receive(route.channel)?;
    drop(tables);
    call.log.enter_with(site, is_recording, Event::Awaits { envelope, is_send: false });
    call.provide_statuses(mpi, 1);
    let message = operation::message(call.log, envelope, Ordinal::Known(ordinal), 0);
    let code = call.arguments.call_real();
    if mpi.took_effect(code) {
        let bytes = call.status(mpi).map_or(0, |status| status.bytes);
        call.log.exit_with(Event::Received { message: Message { bytes, ..message }, posted: None });
    } else {
        call.log.exit();
        if let Some(mut tables) = relock(route) {
            tables.channels.undo_receive(route.channel);
        }
    }
    Some(code)
}
