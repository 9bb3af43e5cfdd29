//! The fast paths of sends and receives, for a plain peer and tag.
//!
//! Work before a send or after a receive adds to the message's latency, so as much as possible is done on the other
//! side of the call. In any unusual case each returns `None`, having done nothing, and `point_to_point` takes over.

use kymo_format::mpi::{Event, Message, Ordinal};

use super::{Invocation, operation, point_to_point};
use crate::sources::mpi::function::Role;
use crate::sources::mpi::handles::{self, HandleTables, Parameters, Request, Route};
use crate::sources::mpi::library::MpiLibrary;

const SENDING: [Role; 2] = [Role::Dest, Role::Tag];
const RECEIVING: [Role; 2] = [Role::Source, Role::RecvTag];

/// `None` for a wildcard or `MPI_PROC_NULL`.
#[inline(always)]
fn route(call: &Invocation, tables: &mut HandleTables, mpi: &MpiLibrary, [peer, tag]: [Role; 2]) -> Option<Route> {
    let (peer, tag) = (call.arguments.int(peer)?, call.arguments.int(tag)?);
    if peer < 0 || tag < 0 {
        return None;
    }
    tables.route(mpi.handle(call.arguments.word(Role::Comm)?), peer, tag)
}

/// Locks the tables again after the call, unless another thread has freed the communicator meanwhile.
#[cold]
fn relock(route: Route) -> Option<handles::TablesGuard> {
    let mut tables = handles::lock();
    tables.is_current(&route).then_some(tables)
}

#[inline(always)]
pub fn send(call: &mut Invocation, mpi: &MpiLibrary, is_synchronous: bool) -> Option<i32> {
    let mut tables = handles::lock();
    let route @ Route { envelope, .. } = route(call, &mut tables, mpi, SENDING)?;
    let outgoing = tables.channels.number_send(route.channel)?;
    drop(tables);
    call.log.enter_with(Event::Awaits { envelope, is_send: true });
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
pub fn receive(call: &mut Invocation, mpi: &MpiLibrary) -> Option<i32> {
    let mut tables = handles::lock();
    let route @ Route { envelope, .. } = route(call, &mut tables, mpi, RECEIVING)?;
    let ordinal = tables.channels.number_receive(route.channel)?;
    drop(tables);
    call.log.enter_with(Event::Awaits { envelope, is_send: false });
    call.provide_statuses(mpi, 1);
    let message = operation::message(call.log, envelope, Ordinal::Known(ordinal), 0);
    let code = call.call_real();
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

#[inline(always)]
pub fn send_and_receive(call: &mut Invocation, mpi: &MpiLibrary) -> Option<i32> {
    let mut tables = handles::lock();
    let (to, from) = (route(call, &mut tables, mpi, SENDING)?, route(call, &mut tables, mpi, RECEIVING)?);
    let ordinal = tables.channels.number_receive(from.channel)?;
    let outgoing = tables.channels.number_send(to.channel)?;
    drop(tables);
    call.log.enter_with(Event::Awaits { envelope: to.envelope, is_send: true });
    call.log.before(Event::Awaits { envelope: from.envelope, is_send: false });
    call.provide_statuses(mpi, 1);
    let code = call.run();
    if mpi.took_effect(code) {
        // SAFETY: the call has taken effect, and has sent.
        let bytes = unsafe { call.bytes(mpi, Role::Count, Role::Type) }.unwrap_or(0);
        let message = operation::message(call.log, to.envelope, Ordinal::Known(outgoing.ordinal), bytes);
        call.log.after(Event::Sent { message, is_synchronous: false, is_blocking: true });
        let bytes = call.status(mpi).map_or(0, |status| status.bytes);
        let message = operation::message(call.log, from.envelope, Ordinal::Known(ordinal), bytes);
        call.log.after(Event::Received { message, posted: None });
    } else if let Some(mut tables) = relock(to) {
        tables.channels.undo_send(outgoing);
        tables.channels.undo_receive(from.channel);
    }
    Some(code)
}

/// A send that is over at once, as small ones are, needs no request.
#[inline(always)]
pub fn begin_send(call: &mut Invocation, mpi: &MpiLibrary, is_synchronous: bool) -> Option<i32> {
    let mut tables = handles::lock();
    let route @ Route { envelope, .. } = route(call, &mut tables, mpi, SENDING)?;
    let outgoing = tables.channels.number_send(route.channel)?;
    drop(tables);
    call.log.enter();
    let code = call.run();
    if code != 0 {
        if let Some(mut tables) = relock(route) {
            tables.channels.undo_send(outgoing);
        }
        return Some(code);
    }
    // SAFETY: the send has succeeded.
    let bytes = unsafe { call.bytes(mpi, Role::Count, Role::Type) }.unwrap_or(0);
    let message = operation::message(call.log, envelope, Ordinal::Known(outgoing.ordinal), bytes);
    call.log.after(Event::Sent { message, is_synchronous, is_blocking: false });
    if let Some(handle) = call.request_handle(mpi).filter(|&handle| !mpi.is_shared_completed_request(handle)) {
        let mut tables = handles::lock();
        if tables.retain(&route) {
            let parameters =
                Parameters { send: Some((route.peer, envelope.tag)), bytes, is_synchronous, ..<_>::default() };
            let (posted, sending) = (Some(operation::posted_now(call.log)), Some((envelope, Some(outgoing))));
            let request = Request { posted, sending, ..Request::new(route.communicator, parameters) };
            point_to_point::store_begun(tables, call.log, mpi, Some(handle), request);
        }
    }
    Some(0)
}

#[inline(always)]
pub fn begin_receive(call: &mut Invocation, mpi: &MpiLibrary) -> Option<i32> {
    let mut tables = handles::lock();
    let route = route(call, &mut tables, mpi, RECEIVING)?;
    let receiving = Some(tables.channels.post_on(route.channel)?);
    tables.communicators.retain(route.communicator);
    drop(tables);
    call.log.enter();
    let code = call.run();
    let parameters = Parameters { receive: Some((Some(route.peer), Some(route.envelope.tag))), ..<_>::default() };
    let posted = Some(operation::posted_now(call.log));
    if code != 0 {
        let mut request = Request { posted, receiving, ..Request::new(route.communicator, parameters) };
        return Some(point_to_point::reject(&mut request, code));
    }
    let (mut tables, handle) = (handles::lock(), call.request_handle(mpi));
    // Built last, so that it goes straight into the table.
    let request = Request { posted, receiving, ..Request::new(route.communicator, parameters) };
    operation::store(&mut tables, call.log, mpi, handle, request);
    Some(0)
}
