//! Sends, receives and probes.

use kymo_format::mpi::{Event, Message, Ordinal};

use super::{Invocation, operation};
use crate::sources::mpi::abi::ANY_TAG;
use crate::sources::mpi::book::{self, Book, Key, Plan, Request};
use crate::sources::mpi::function::Role;
use crate::sources::mpi::kinds::Start;
use crate::sources::mpi::library::Library;

/// Leaves out `MPI_PROC_NULL`, and ranks that MPI is about to reject.
#[inline(always)]
fn plan(call: &Invocation, book: &mut Book, mpi: &Library, communicator: Key) -> Plan {
    let size = book.communicators.get(communicator).map_or(0, |it| it.peers().members.len());
    let is_member = |&rank: &i32| (rank as usize) < size;
    let source = call.arguments.int(Role::Source).filter(|source| *source == mpi.any_source || is_member(source));
    let tag = call.arguments.int(Role::RecvTag).filter(|&tag| tag != ANY_TAG);
    Plan {
        send: call.arguments.int(Role::Dest).filter(is_member).zip(call.arguments.int(Role::Tag)),
        receive: source.map(|source| (Some(source).filter(is_member), tag)),
        ..Plan::default()
    }
}

#[inline(never)]
pub fn exchange(call: &mut Invocation, mpi: &Library, is_synchronous: bool, start: Start) -> i32 {
    let Some((mut book, communicator)) = call.open(mpi) else { return call.time_unfollowed() };
    let mut request = Request::new(communicator, Plan { is_synchronous, ..plan(call, &mut book, mpi, communicator) });
    let is_blocking = !call.arguments.has(Role::Request);
    request.is_persistent = start == Start::Later;
    call.log.enter();
    if start == Start::Now {
        operation::begin(&mut book, call.log, &mut request);
    }
    if is_blocking {
        operation::await_messages(&mut book, call.log, &request);
        call.ask_for_statuses(mpi, 1);
    }
    drop(book);

    let code = call.run();
    if !mpi.took_place(code) {
        return reject(&mut request, code);
    }
    if request.plan.send.is_some() {
        request.plan.bytes = call.bytes(mpi, Role::Count, Role::Type).unwrap_or(0);
        operation::report_send(call.log, &request, is_blocking);
    }
    if is_blocking {
        let (mut book, status) = (book::open(), call.status(mpi, 0));
        operation::end_receive(&mut book, call.log, &mut request, status, None);
        book.release(communicator);
        return code;
    }
    // MPICH gives no status for `MPI_Isendrecv`.
    if call.arguments.has(Role::Dest) && request.receiving.is_some() {
        let own_size = call.bytes(mpi, Role::RecvCount, Role::RecvType);
        request.plan.receive_bytes = own_size.or_else(|| call.bytes(mpi, Role::Count, Role::Type));
    }
    operation::keep(&mut book::open(), call.log, mpi, call.handle_in(Role::Request, mpi), request);
    code
}

#[cold]
pub fn reject(request: &mut Request, code: i32) -> i32 {
    let mut book = book::open();
    if request.posted.is_some() {
        operation::undo(&mut book, request);
    }
    book.release(request.communicator);
    code
}

/// A probe that returns a `Message` takes it out of matching, and so stands in its channel as a receive does.
pub fn probe(call: &mut Invocation, mpi: &Library) -> i32 {
    let Some((mut book, communicator)) = call.open(mpi) else { return call.time_unfollowed() };
    let mut request = Request::new(communicator, plan(call, &mut book, mpi, communicator));
    let (is_poll, takes_message) = (call.is_poll(), call.arguments.has(Role::Message));
    if !is_poll {
        call.log.enter();
    }
    if takes_message {
        operation::begin(&mut book, call.log, &mut request);
    }
    if call.log.wants_awaited() {
        operation::await_messages(&mut book, call.log, &request);
    }
    drop(book);

    call.ask_for_statuses(mpi, 1);
    let outcome = if is_poll { call.run_poll() } else { Ok(call.run()) };
    let Some(status) = call.status(mpi, 0).filter(|_| outcome == Ok(0) && request.plan.receive.is_some()) else {
        return reject(&mut request, outcome.unwrap_or(0));
    };
    let mut book = book::open();
    let Some(found) = book.communicators.get(communicator).copied() else { return 0 };
    let ordinal = match request.receiving {
        Some(pending) => {
            book.channels.arrive(pending, status.source, status.tag);
            book.channels.peek(pending)
        }
        None => book.channels.probe(found.space(), status.source, status.tag).map_or(Ordinal::Unknown, Ordinal::Known),
    };
    if let Some(envelope) = operation::envelope(&found, Some(status.source), Some(status.tag)) {
        call.log.after(Event::Probed { message: Message { envelope, ordinal, bytes: status.bytes } });
    }
    operation::report_resolved(&mut book, call.log);
    match call.handle_in(Role::Message, mpi) {
        Some(message) => {
            request.plan.receive = Some((Some(status.source), Some(status.tag)));
            operation::keep(&mut book, call.log, mpi, Some(message), request);
        }
        None => book.release(communicator),
    }
    0
}

pub fn receive_probed(call: &mut Invocation, mpi: &Library) -> i32 {
    call.log.enter();
    let (message, mut book) = (call.handle_in(Role::Message, mpi), book::open());
    let key = message.and_then(|message| book.requests.find(message)).map(|(key, _)| key);
    let Some(mut request) = message.zip(key).and_then(|(message, key)| book.requests.remove(message, key)) else {
        drop(book);
        return call.run();
    };
    let is_blocking = !call.arguments.has(Role::Request);
    if is_blocking {
        operation::await_messages(&mut book, call.log, &request);
        call.ask_for_statuses(mpi, 1);
    }
    drop(book);

    let code = call.run();
    let mut book = book::open();
    request.posted = Some(operation::posted_now(call.log));
    if !mpi.took_place(code) {
        operation::keep(&mut book, call.log, mpi, message, request);
    } else if is_blocking {
        let status = call.status(mpi, 0);
        operation::end_receive(&mut book, call.log, &mut request, status, None);
        book.release(request.communicator);
    } else {
        operation::keep(&mut book, call.log, mpi, call.handle_in(Role::Request, mpi), request);
    }
    code
}
