//! Sends, receives and probes.

use kymo_format::mpi::{Event, Message, Ordinal};
use kymo_mpi_abi::Handle;

use super::{Invocation, operation};
use crate::sources::mpi::book::{self, Book, Key, Plan, Request};
use crate::sources::mpi::function::Role;
use crate::sources::mpi::kinds::Start;
use crate::sources::mpi::library::Library;
use crate::sources::mpi::log::Log;

/// Leaves out `MPI_PROC_NULL`, and ranks that MPI is about to reject.
#[inline(always)]
fn plan(call: &Invocation, book: &mut Book, mpi: &Library, communicator: Key) -> Plan {
    let size = book.communicators.get(communicator).map_or(0, |it| it.peers().members.len());
    let is_member = |&rank: &i32| (rank as usize) < size;
    let source = call.arguments.int(Role::Source).filter(|source| *source == mpi.any_source || is_member(source));
    let tag = call.arguments.int(Role::RecvTag).filter(|&tag| tag != mpi.any_tag);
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
        let (status, mut book) = (call.status(mpi, 0), book::open());
        operation::end_receive(&mut book, call.log, &mut request, status, None);
        book.release(communicator);
        return code;
    }
    if call.arguments.has(Role::Dest) && request.receiving.is_some() && !mpi.has_isendrecv_status {
        let own_size = call.bytes(mpi, Role::RecvCount, Role::RecvType);
        request.plan.receive_bytes = own_size.or_else(|| call.bytes(mpi, Role::Count, Role::Type));
    }
    let (handle, mut book) = (call.handle_in(Role::Request, mpi), book::open());
    if let Some(handle) = handle
        && request.sending.is_some()
        && request.receiving.is_none()
        && !is_synchronous
        && !mpi.is_finished_request(handle)
        && !book.requests.was_ever_pending(handle)
    {
        drop(book);
        keep_unproven_send(call.log, mpi, handle, request);
        return code;
    }
    operation::keep(&mut book, call.log, mpi, handle, request);
    code
}

/// A library may give one handle to all sends that were over at once, and none of those may be taken to wait. Only
/// asking tells such a handle from an ordinary one, until that has once been found pending.
#[inline(never)]
fn keep_unproven_send(log: &mut Log, mpi: &Library, handle: Handle, request: Request) {
    let was_over_at_once = mpi.is_over(handle);
    let mut book = book::open();
    if !was_over_at_once {
        book.requests.note_pending(handle);
    }
    // Another thread may be completing the shared handle, whose one entry is then its to end.
    let is_in_use = was_over_at_once && book.requests.find(handle).is_some_and(|(_, other)| other.is_claimed);
    operation::keep(&mut book, log, mpi, (!is_in_use).then_some(handle), Request { was_over_at_once, ..request });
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
    let has_found = outcome == Ok(0) && request.plan.receive.is_some();
    let Some(status) = has_found.then(|| call.status(mpi, 0)).flatten() else {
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
    let took_place = mpi.took_place(code);
    let status = if took_place { call.status(mpi, 0) } else { None };
    let mut book = book::open();
    request.posted = Some(operation::posted_now(call.log));
    if !took_place {
        operation::keep(&mut book, call.log, mpi, message, request);
    } else if is_blocking {
        operation::end_receive(&mut book, call.log, &mut request, status, None);
        book.release(request.communicator);
    } else {
        operation::keep(&mut book, call.log, mpi, call.handle_in(Role::Request, mpi), request);
    }
    code
}
