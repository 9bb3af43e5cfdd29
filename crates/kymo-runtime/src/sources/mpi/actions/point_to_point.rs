//! Sends, receives and probes.

use kymo_format::fact::Notice;
use kymo_format::mpi::{Event, Message, Ordinal};
use kymo_mpi_abi::Handle;

use super::{Invocation, operation};
use crate::sources::mpi::function::Role;
use crate::sources::mpi::handles::{self, HandleTables, Key, Parameters, Request, TablesGuard};
use crate::sources::mpi::kinds::Start;
use crate::sources::mpi::library::MpiLibrary;
use crate::sources::mpi::log::MpiLog;

/// The call's peers and tags. It leaves out `MPI_PROC_NULL`, and ranks that MPI is about to reject.
#[inline(always)]
fn parameters(call: &Invocation, tables: &mut HandleTables, mpi: &MpiLibrary, communicator: Key) -> Parameters {
    let size = tables.communicators.get(communicator).map_or(0, |it| it.peers().members.len());
    let is_member = |&rank: &i32| (rank as usize) < size;
    let source = call.arguments.int(Role::Source).filter(|source| *source == mpi.any_source || is_member(source));
    let tag = call.arguments.int(Role::RecvTag).filter(|&tag| tag != mpi.any_tag);
    Parameters {
        send: call.arguments.int(Role::Dest).filter(is_member).zip(call.arguments.int(Role::Tag)),
        receive: source.map(|source| (Some(source).filter(is_member), tag)),
        ..Parameters::default()
    }
}

#[inline(never)]
pub fn exchange(call: &mut Invocation, mpi: &MpiLibrary, is_synchronous: bool, start: Start) -> i32 {
    let Some((mut tables, communicator)) = call.lock_communicator(mpi) else { return call.time_untracked() };
    let mut request =
        Request::new(communicator, Parameters { is_synchronous, ..parameters(call, &mut tables, mpi, communicator) });
    let is_blocking = !call.arguments.has(Role::Request);
    request.is_persistent = start == Start::Later;
    call.log.enter();
    if start == Start::Now {
        operation::begin(&mut tables, call.log, &mut request);
    }
    if is_blocking {
        if call.log.wants_awaited() {
            operation::await_messages(&mut tables, call.log, &request);
        }
        call.provide_statuses(mpi, 1);
    }
    drop(tables);

    let code = call.run();
    if !mpi.took_effect(code) {
        return reject(&mut { request }, code);
    }
    if request.parameters.send.is_some() {
        // SAFETY: the call has taken effect, and has sent.
        request.parameters.bytes = unsafe { call.bytes(mpi, Role::Count, Role::Type) }.unwrap_or(0);
        operation::report_send(call.log, &request, is_blocking);
    }
    if is_blocking {
        let (status, mut tables) = (call.status(mpi), handles::lock());
        operation::end_receive(&mut tables, call.log, &mut request, status, None);
        tables.release(communicator);
        return code;
    }
    if call.arguments.has(Role::Dest) && request.receiving.is_some() && !mpi.has_isendrecv_status {
        // SAFETY: the call has taken effect, and receives. `MPI_Isendrecv_replace` has one count and type for both.
        request.parameters.receive_bytes = unsafe {
            call.bytes(mpi, Role::RecvCount, Role::RecvType).or_else(|| call.bytes(mpi, Role::Count, Role::Type))
        };
    }
    store_begun(handles::lock(), call.log, mpi, call.request_handle(mpi), request);
    code
}

/// Stores the request of a call that has just returned `handle`.
#[inline(always)]
pub fn store_begun(
    mut tables: TablesGuard,
    log: &mut MpiLog,
    mpi: &MpiLibrary,
    handle: Option<Handle>,
    request: Request,
) {
    if let Some(handle) = handle
        && request.sending.is_some()
        && request.receiving.is_none()
        && !request.parameters.is_synchronous
        && !mpi.is_shared_completed_request(handle)
        && !tables.requests.was_ever_pending(handle)
    {
        drop(tables);
        // SAFETY: the call has just returned it.
        return store_tested_send(log, mpi, handle, request, unsafe { mpi.is_complete(handle) });
    }
    operation::store(&mut tables, log, mpi, handle, request);
}

/// A library may return one shared handle for all sends that complete immediately, and a later wait on that handle must
/// not be blamed on them. Only a test tells such a handle from an ordinary one. So each handle is tested until it has
/// once been seen pending, which a shared one never is.
#[inline(never)]
fn store_tested_send(
    log: &mut MpiLog,
    mpi: &MpiLibrary,
    handle: Handle,
    request: Request,
    completed_immediately: bool,
) {
    let mut tables = handles::lock();
    if !completed_immediately {
        tables.requests.note_pending(handle);
    }
    operation::store(&mut tables, log, mpi, Some(handle), Request { completed_immediately, ..request });
}

#[cold]
pub fn reject(request: &mut Request, code: i32) -> i32 {
    let mut tables = handles::lock();
    if request.posted.is_some() {
        operation::undo(&mut tables, request);
    }
    tables.release(request.communicator);
    code
}

/// For a poll that takes no message, and that has found one with no look at the tables.
pub fn end_quick_probe(call: &mut Invocation, mpi: &MpiLibrary) {
    let Some((mut tables, communicator)) = call.lock_communicator(mpi) else {
        return call.log.image.notice(Notice::MPI_UNKNOWN_COMMUNICATOR, None);
    };
    let request = Request::new(communicator, parameters(call, &mut tables, mpi, communicator));
    drop(tables);
    end_probe(call, mpi, request, Ok(0));
}

/// `MPI_Mprobe` and `MPI_Improbe` take the message out of matching, so they are numbered in its channel as a receive
/// is.
pub fn probe(call: &mut Invocation, mpi: &MpiLibrary) -> i32 {
    let Some((mut tables, communicator)) = call.lock_communicator(mpi) else { return call.time_untracked() };
    let mut request = Request::new(communicator, parameters(call, &mut tables, mpi, communicator));
    let (is_poll, takes_message) = (call.arguments.function.is_poll(), call.arguments.has(Role::Message));
    if !is_poll {
        call.log.enter();
    }
    if takes_message {
        operation::begin(&mut tables, call.log, &mut request);
    }
    if call.log.wants_awaited() {
        operation::await_messages(&mut tables, call.log, &request);
    }
    drop(tables);

    call.provide_statuses(mpi, 1);
    let outcome = if is_poll { call.run_poll() } else { Ok(call.run()) };
    end_probe(call, mpi, request, outcome)
}

fn end_probe(call: &mut Invocation, mpi: &MpiLibrary, mut request: Request, outcome: Result<i32, ()>) -> i32 {
    let communicator = request.communicator;
    let has_found = outcome == Ok(0) && request.parameters.receive.is_some();
    let Some(status) = has_found.then(|| call.status(mpi)).flatten() else {
        return reject(&mut request, outcome.unwrap_or(0));
    };
    let mut tables = handles::lock();
    let Some(found) = tables.communicators.get(communicator).copied() else { return 0 };
    let ordinal = match request.receiving {
        Some(pending) => {
            tables.channels.mark_matched(pending, status.source, status.tag);
            tables.channels.peek(pending)
        }
        None => tables.channels.probe(found.set(), status.source, status.tag).map_or(Ordinal::Unknown, Ordinal::Known),
    };
    if let Some(envelope) = operation::envelope(&found, Some(status.source), Some(status.tag)) {
        call.log.after(Event::Probed { message: Message { envelope, ordinal, bytes: status.bytes } });
    }
    operation::report_resolved(&mut tables, call.log);
    match call.message_handle(mpi) {
        Some(message) => {
            request.parameters.receive = Some((Some(status.source), Some(status.tag)));
            operation::store(&mut tables, call.log, mpi, Some(message), request);
        }
        None => tables.release(communicator),
    }
    0
}

pub fn receive_probed(call: &mut Invocation, mpi: &MpiLibrary) -> i32 {
    call.log.enter();
    let (message, mut tables) = (call.message_handle(mpi), handles::lock());
    let found = message.and_then(|message| tables.requests.find(message)).map(|(key, request)| (key, *request));
    let Some((handle, (key, mut request))) = message.zip(found) else {
        drop(tables);
        return call.run();
    };
    tables.requests.remove(handle, key);
    let is_blocking = !call.arguments.has(Role::Request);
    if is_blocking {
        operation::await_messages(&mut tables, call.log, &request);
        call.provide_statuses(mpi, 1);
    }
    drop(tables);

    let code = call.run();
    let took_effect = mpi.took_effect(code);
    let status = if took_effect { call.status(mpi) } else { None };
    let mut tables = handles::lock();
    request.posted = Some(operation::posted_now(call.log));
    if !took_effect {
        operation::store(&mut tables, call.log, mpi, message, request);
    } else if is_blocking {
        operation::end_receive(&mut tables, call.log, &mut request, status, None);
        tables.release(request.communicator);
    } else {
        operation::store(&mut tables, call.log, mpi, call.request_handle(mpi), request);
    }
    code
}
