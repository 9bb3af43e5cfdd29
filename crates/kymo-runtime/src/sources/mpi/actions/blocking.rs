//! `MPI_Send` and `MPI_Recv` with a plain peer and tag. What is done before a send or after a receive adds to a
//! message's latency, so these leave the least for then. Each returns `None`, having done nothing, in any other case.

use kymo_format::mpi::{Event, Message, Ordinal};

use super::{Invocation, operation};
use crate::sources::mpi::book::{self, Book, Route};
use crate::sources::mpi::function::{Arguments, Role};
use crate::sources::mpi::library::Library;

/// `None` for a wildcard or `MPI_PROC_NULL`.
#[inline(always)]
fn peer_and_tag(arguments: &Arguments) -> Option<(i32, i32)> {
    let peer = arguments.int(Role::Dest).or(arguments.int(Role::Source))?;
    let tag = arguments.int(Role::Tag).or(arguments.int(Role::RecvTag))?;
    (peer >= 0 && tag >= 0).then_some((peer, tag))
}

#[inline(always)]
fn route(call: &Invocation, book: &mut Book, mpi: &Library) -> Option<Route> {
    let (peer, tag) = peer_and_tag(call.arguments)?;
    book.route(mpi.handle(call.arguments.word(Role::Comm)?), peer, tag)
}

/// The book, unless another thread has freed the communicator meanwhile.
#[cold]
fn reopen(route: Route) -> Option<book::Guard> {
    let mut book = book::open();
    book.is_current(&route).then_some(book)
}

#[inline(always)]
pub fn send(mut call: Invocation, mpi: &Library, site: u32, is_recording: bool, is_synchronous: bool) -> Option<i32> {
    let mut book = book::open();
    let route @ Route { envelope, .. } = route(&call, &mut book, mpi)?;
    let outgoing = book.channels.send_on(route.line)?;
    drop(book);
    call.log.enter_with(site, is_recording, Event::Awaits { envelope, is_send: true });
    let code = call.run();
    if code == 0 {
        let bytes = call.bytes(mpi, Role::Count, Role::Type).unwrap_or(0);
        let message = operation::message(call.log, envelope, Ordinal::Known(outgoing.ordinal), bytes);
        call.log.after(Event::Sent { message, is_synchronous, is_blocking: true });
    } else if let Some(mut book) = reopen(route) {
        book.channels.unsend(outgoing);
    }
    Some(code)
}

#[inline(always)]
pub fn receive(mut call: Invocation, mpi: &Library, site: u32, is_recording: bool) -> Option<i32> {
    let mut book = book::open();
    let route @ Route { envelope, .. } = route(&call, &mut book, mpi)?;
    let ordinal = book.channels.receive_next(route.line)?;
    drop(book);
    call.log.enter_with(site, is_recording, Event::Awaits { envelope, is_send: false });
    call.ask_for_statuses(mpi, 1);
    let message = operation::message(call.log, envelope, Ordinal::Known(ordinal), 0);
    let code = call.arguments.pass_on();
    if mpi.took_place(code) {
        let bytes = call.status(mpi, 0).map_or(0, |status| status.bytes);
        call.log.exit_with(Event::Received { message: Message { bytes, ..message }, posted: None });
    } else {
        call.log.exit();
        reopen(route).into_iter().for_each(|mut book| book.channels.unreceive(route.line));
    }
    Some(code)
}
