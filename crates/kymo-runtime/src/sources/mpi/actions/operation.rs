//! The steps of a send, receive or collective. They are the same whether one blocking call does them all, or a request
//! carries the operation from one call to another.

use kymo_format::fact::Notice;
use kymo_format::mpi::{ANY_RANK, ANY_TAG, Envelope, Event, Message, OUTSIDE, Ordinal, Posted};
use kymo_mpi_abi::{Handle, Status};

use crate::sources::mpi::handles::{self, Communicator, HandleTables, Key, Request};
use crate::sources::mpi::library::MpiLibrary;
use crate::sources::mpi::log::MpiLog;

#[inline(always)]
pub fn message(log: &MpiLog, envelope: Envelope, ordinal: Ordinal, bytes: u64) -> Message {
    if ordinal == Ordinal::Unknown {
        log.image.notice(Notice::MPI_UNORDERED, None);
    }
    // Processes of other worlds all have the one rank `OUTSIDE`, so their messages cannot be matched.
    Message { envelope, ordinal: if envelope.peer == OUTSIDE { Ordinal::Unknown } else { ordinal }, bytes }
}

#[inline(always)]
pub fn envelope(communicator: &Communicator, peer: Option<i32>, tag: Option<i32>) -> Option<Envelope> {
    let peer = peer.map_or(Some(ANY_RANK), |peer| communicator.world_rank(peer))?;
    Some(Envelope { communicator: communicator.number, peer, tag: tag.unwrap_or(ANY_TAG) })
}

#[inline(always)]
pub fn posted_now(log: &MpiLog) -> Posted {
    Posted { site: log.call().site, tick: log.call().entered }
}

/// Numbers the operation in its channels. It comes before the real call, so that the order is that in which MPI sees
/// them.
#[inline(always)]
pub fn begin(tables: &mut HandleTables, log: &MpiLog, request: &mut Request) -> Option<()> {
    let communicator = tables.communicators.get(request.communicator)?;
    request.posted = Some(posted_now(log));
    request.is_cancelling = false;
    if let Some((peer, tag)) = request.parameters.send {
        let envelope = envelope(communicator, Some(peer), Some(tag))?;
        request.sending = Some((envelope, tables.channels.send(communicator.set(), peer, tag)));
    }
    if let Some((source, tag)) = request.parameters.receive {
        request.receiving = tables.channels.post(communicator.set(), source, tag);
    }
    if let Some(collective) = &mut request.parameters.collective {
        collective.ordinal = communicator.next_collective;
        communicator.next_collective += 1;
    }
    Some(())
}

/// For an operation that MPI rejected.
#[cold]
pub fn undo(tables: &mut HandleTables, request: &mut Request) {
    request.posted = None;
    if let Some((_, Some(send))) = request.sending.take() {
        tables.channels.undo_send(send);
    }
    if let Some(receive) = request.receiving.take() {
        tables.channels.withdraw(receive);
    }
    if let Some((_, communicator)) = request.parameters.collective.zip(tables.communicators.get(request.communicator)) {
        communicator.next_collective = communicator.next_collective.saturating_sub(1);
    }
}

/// Logs the messages that the call may block on, so that a hung rank shows what it waits for.
#[inline(always)]
pub fn await_messages(tables: &mut HandleTables, log: &mut MpiLog, request: &Request) -> Option<()> {
    if let Some((envelope, _)) = request.sending.filter(|_| !request.completed_immediately) {
        log.before(Event::Awaits { envelope, is_send: true });
    }
    let (source, tag) = request.parameters.receive?;
    let envelope = envelope(tables.communicators.get(request.communicator)?, source, tag)?;
    log.before(Event::Awaits { envelope, is_send: false });
    Some(())
}

#[inline(always)]
fn outgoing_message(log: &MpiLog, request: &Request) -> Option<Message> {
    let (envelope, outgoing) = request.sending?;
    let ordinal = outgoing.map_or(Ordinal::Unknown, |outgoing| Ordinal::Known(outgoing.ordinal));
    Some(message(log, envelope, ordinal, request.parameters.bytes))
}

#[inline(always)]
pub fn report_send(log: &mut MpiLog, request: &Request, is_blocking: bool) {
    if let Some(message) = outgoing_message(log, request) {
        log.after(Event::Sent { message, is_synchronous: request.parameters.is_synchronous, is_blocking });
    }
}

/// Ends the request's receive. Without a status, which message it took stays unknown.
#[inline(always)]
pub fn end_receive(
    tables: &mut HandleTables,
    log: &mut MpiLog,
    request: &mut Request,
    status: Option<Status>,
    posted: Option<Posted>,
) -> Option<()> {
    let receive = request.receiving.take()?;
    let communicator = tables.communicators.get(request.communicator)?;
    let status = match (request.parameters.receive_bytes, request.parameters.receive) {
        (Some(bytes), Some((Some(source), Some(tag)))) => Some(Status { source, tag, bytes, ..Status::default() }),
        (Some(_), _) => None,
        (None, _) => status,
    };
    match status.map(|status| (status, envelope(communicator, Some(status.source), Some(status.tag)))) {
        Some((Status { is_cancelled: true, .. }, _)) if request.is_cancelling => {
            tables.channels.withdraw(receive);
            log.after(Event::ReceiveCancelled { posted: posted? });
        }
        Some((Status { source, tag, bytes, .. }, Some(envelope))) => {
            tables.channels.mark_matched(receive, source, tag);
            let message = message(log, envelope, tables.channels.finish(receive), bytes);
            log.after(Event::Received { message, posted });
        }
        _ => _ = tables.channels.abandon(receive),
    }
    if !tables.channels.resolved.is_empty() {
        report_resolved(tables, log);
    }
    Some(())
}

#[inline(never)]
pub fn report_resolved(tables: &mut HandleTables, log: &mut MpiLog) {
    tables.channels.resolved.iter().for_each(|&(token, ordinal)| log.after(Event::Resolved { token, ordinal }));
    tables.channels.resolved.truncate(0);
}

/// Ends a nonblocking operation that the call has completed.
pub fn complete(
    tables: &mut HandleTables,
    log: &mut MpiLog,
    request: &mut Request,
    status: Option<Status>,
) -> Option<()> {
    let posted = request.posted.take()?;
    if let Some(message) = outgoing_message(log, request) {
        let (_, outgoing) = request.sending.take()?;
        if request.is_cancelling && status.is_some_and(|status| status.is_cancelled) {
            let later = outgoing.map_or(0, |outgoing| tables.channels.undo_send(outgoing));
            log.after(Event::SendCancelled { message, later, posted });
        } else if !request.completed_immediately {
            log.after(Event::SendDone { message, is_synchronous: request.parameters.is_synchronous, posted });
        }
    }
    if let Some(collective) = request.parameters.collective {
        log.after(Event::CollectiveDone { collective, posted });
    }
    end_receive(tables, log, request, status, Some(posted))
}

/// Stores a request, with its reference to the communicator, under the handle that the call returned. An operation with
/// no handle of its own is completed here.
#[inline(always)]
pub fn store(tables: &mut HandleTables, log: &mut MpiLog, mpi: &MpiLibrary, handle: Option<Handle>, request: Request) {
    match handle.filter(|&handle| !mpi.is_shared_completed_request(handle)) {
        Some(handle) => {
            if let Some(stale) = tables.requests.add(handle, request, handles::is_shared()) {
                discard_stale(tables, handle, stale);
            }
        }
        None => complete_at_once(tables, log, &mut { request }),
    }
}

#[inline(never)]
fn complete_at_once(tables: &mut HandleTables, log: &mut MpiLog, request: &mut Request) {
    request.sending = None;
    complete(tables, log, request, None);
    tables.release(request.communicator);
}

#[inline(never)]
fn discard_stale(tables: &mut HandleTables, handle: Handle, key: Key) {
    discard(tables, handle, key);
}

/// Forgets a request, complete or not.
#[inline(always)]
pub fn discard(tables: &mut HandleTables, handle: Handle, key: Key) {
    if let Some(&mut Request { receiving, communicator, .. }) = tables.requests.all.get(key) {
        tables.requests.remove(handle, key);
        if let Some(receive) = receiving {
            tables.channels.abandon(receive);
        }
        tables.release(communicator);
    }
}
