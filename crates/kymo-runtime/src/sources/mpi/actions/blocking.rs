//! `MPI_Send` and `MPI_Recv` with a plain peer and tag. What is done before a send or after a receive adds to a
//! message's latency, so these leave the least for then. Any other case is [`point_to_point::exchange`]'s.

use kymo_format::mpi::{Envelope, Event, Ordinal};

use super::{Invocation, Start, operation, point_to_point};
use crate::sources::mpi::book::{self, Book, Key, Space};
use crate::sources::mpi::function::Role;
use crate::sources::mpi::library::Library;

#[derive(Clone, Copy)]
struct Route {
    communicator: Key,
    space: Space,
    peer: i32,
    envelope: Envelope,
}

impl Route {
    #[inline(always)]
    fn of(call: &Invocation, book: &mut Book, mpi: &Library, peer: Role, tag: Role) -> Option<Self> {
        let key = book.communicators.find(mpi.handle(call.arguments.word(Role::Comm)?))?;
        let (communicator, peer) = (book.communicators.get(key)?, call.arguments.int(peer)?);
        let tag = call.arguments.int(tag).filter(|&tag| tag >= 0)?;
        let envelope = operation::envelope(communicator, Some(peer), Some(tag))?;
        Some(Self { communicator: key, space: communicator.space(), peer, envelope })
    }

    /// The book, unless another thread has freed the communicator meanwhile.
    #[inline(always)]
    fn reopen(self) -> Option<book::Guard> {
        let mut book = book::open();
        (book.communicators.get(self.communicator)?.number == self.envelope.communicator).then_some(book)
    }
}

#[inline(always)]
fn in_general(book: book::Guard, call: &mut Invocation, mpi: &Library, is_synchronous: bool) -> i32 {
    drop(book);
    point_to_point::exchange(call, mpi, is_synchronous, Start::Now)
}

#[inline(always)]
pub fn send(call: &mut Invocation, mpi: &Library, is_synchronous: bool) -> i32 {
    let mut book = book::open();
    let Some(route) = Route::of(call, &mut book, mpi, Role::Dest, Role::Tag) else {
        return in_general(book, call, mpi, is_synchronous);
    };
    let Some(outgoing) = book.channels.send(route.space, route.peer, route.envelope.tag) else {
        return in_general(book, call, mpi, is_synchronous);
    };
    let envelope = route.envelope;
    drop(book);
    call.log.enter();
    call.log.before(Event::Awaits { envelope, is_send: true });
    let code = call.run();
    if code == 0 {
        let bytes = call.bytes(mpi, Role::Count, Role::Type).unwrap_or(0);
        let message = operation::message(call.log, envelope, Ordinal::Known(outgoing.ordinal), bytes);
        call.log.after(Event::Sent { message, is_synchronous, is_blocking: true });
    } else if let Some(mut book) = route.reopen() {
        book.channels.unsend(outgoing);
    }
    code
}

#[inline(always)]
pub fn receive(call: &mut Invocation, mpi: &Library) -> i32 {
    let mut book = book::open();
    let Some(route) = Route::of(call, &mut book, mpi, Role::Source, Role::RecvTag) else {
        return in_general(book, call, mpi, false);
    };
    let Some(ordinal) = book.channels.receive_next(route.space, route.peer, route.envelope.tag) else {
        return in_general(book, call, mpi, false);
    };
    let envelope = route.envelope;
    drop(book);
    call.log.enter();
    call.log.before(Event::Awaits { envelope, is_send: false });
    call.ask_for_statuses(mpi, 1);
    let code = call.run();
    if mpi.took_place(code) {
        let bytes = call.status(mpi, 0).map_or(0, |status| status.bytes);
        let message = operation::message(call.log, envelope, Ordinal::Known(ordinal), bytes);
        call.log.after(Event::Received { message, posted: None });
    } else if let Some(mut book) = route.reopen() {
        book.channels.unreceive(route.space, route.peer, envelope.tag);
    }
    code
}
