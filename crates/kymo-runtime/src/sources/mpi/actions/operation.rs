//! The life of a send, receive or collective, which is the same whether one call or several see it through.

use kymo_format::fact::Notice;
use kymo_format::mpi::{ANY_RANK, ANY_TAG, Envelope, Event, Message, OUTSIDE, Ordinal, Posted};
use kymo_mpi_abi::{Handle, Status};

use crate::sources::mpi::book::{Book, Communicator, Key, Request};
use crate::sources::mpi::library::Library;
use crate::sources::mpi::log::Log;

#[inline(always)]
pub fn message(log: &Log, envelope: Envelope, ordinal: Ordinal, bytes: u64) -> Message {
    if ordinal == Ordinal::Unknown {
        log.image.notice(Notice::MPI_UNORDERED, None);
    }
    // All processes of other worlds look alike.
    Message { envelope, ordinal: if envelope.peer == OUTSIDE { Ordinal::Unknown } else { ordinal }, bytes }
}

#[inline(always)]
pub fn envelope(communicator: &Communicator, peer: Option<i32>, tag: Option<i32>) -> Option<Envelope> {
    let peer = peer.map_or(Some(ANY_RANK), |peer| communicator.world_rank(peer))?;
    Some(Envelope { communicator: communicator.number, peer, tag: tag.unwrap_or(ANY_TAG) })
}

#[inline(always)]
pub fn posted_now(log: &Log) -> Posted {
    Posted { site: log.call().site, tick: log.call().entered }
}

/// Takes the operation's places in its channels before MPI sees it, and so before anything that it causes.
#[inline(always)]
pub fn begin(book: &mut Book, log: &Log, request: &mut Request) -> Option<()> {
    let communicator = book.communicators.get(request.communicator)?;
    request.posted = Some(posted_now(log));
    request.is_cancelling = false;
    if let Some((peer, tag)) = request.plan.send {
        let envelope = envelope(communicator, Some(peer), Some(tag))?;
        request.sending = Some((envelope, book.channels.send(communicator.space(), peer, tag)));
    }
    if let Some((source, tag)) = request.plan.receive {
        request.receiving = book.channels.post(communicator.space(), source, tag);
    }
    if let Some(collective) = &mut request.plan.collective {
        collective.ordinal = communicator.next_collective;
        communicator.next_collective += 1;
    }
    Some(())
}

/// For an operation that MPI rejected.
#[cold]
pub fn undo(book: &mut Book, request: &mut Request) {
    request.posted = None;
    request.sending.take().and_then(|(_, outgoing)| outgoing).map(|outgoing| book.channels.unsend(outgoing));
    request.receiving.take().into_iter().for_each(|pending| book.channels.withdraw(pending));
    if let Some((_, communicator)) = request.plan.collective.zip(book.communicators.get(request.communicator)) {
        communicator.next_collective = communicator.next_collective.saturating_sub(1);
    }
}

/// Says what the call may block on.
#[inline(always)]
pub fn await_messages(book: &mut Book, log: &mut Log, request: &Request) -> Option<()> {
    if let Some((envelope, _)) = request.sending.filter(|_| !request.was_over_at_once) {
        log.before(Event::Awaits { envelope, is_send: true });
    }
    let (source, tag) = request.plan.receive?;
    let envelope = envelope(book.communicators.get(request.communicator)?, source, tag)?;
    log.before(Event::Awaits { envelope, is_send: false });
    Some(())
}

#[inline(always)]
fn outgoing_message(log: &Log, request: &Request) -> Option<Message> {
    let (envelope, outgoing) = request.sending?;
    let ordinal = outgoing.map_or(Ordinal::Unknown, |outgoing| Ordinal::Known(outgoing.ordinal));
    Some(message(log, envelope, ordinal, request.plan.bytes))
}

#[inline(always)]
pub fn report_send(log: &mut Log, request: &Request, is_blocking: bool) {
    if let Some(message) = outgoing_message(log, request) {
        log.after(Event::Sent { message, is_synchronous: request.plan.is_synchronous, is_blocking });
    }
}

/// Without a status, what the receive took stays unknown.
#[inline(always)]
pub fn end_receive(
    book: &mut Book,
    log: &mut Log,
    request: &mut Request,
    status: Option<Status>,
    posted: Option<Posted>,
) -> Option<()> {
    let pending = request.receiving.take()?;
    let communicator = book.communicators.get(request.communicator)?;
    let status = match (request.plan.receive_bytes, request.plan.receive) {
        (Some(bytes), Some((Some(source), Some(tag)))) => Some(Status { source, tag, bytes, ..Status::default() }),
        (Some(_), _) => None,
        (None, _) => status,
    };
    match status.map(|status| (status, envelope(communicator, Some(status.source), Some(status.tag)))) {
        Some((Status { is_cancelled: true, .. }, _)) if request.is_cancelling => {
            book.channels.withdraw(pending);
            log.after(Event::ReceiveCancelled { posted: posted? });
        }
        Some((Status { source, tag, bytes, .. }, Some(envelope))) => {
            book.channels.arrive(pending, source, tag);
            let message = message(log, envelope, book.channels.finish(pending), bytes);
            log.after(Event::Received { message, posted });
        }
        _ => _ = book.channels.abandon(pending),
    }
    if !book.channels.resolved.is_empty() {
        report_resolved(book, log);
    }
    Some(())
}

#[inline(never)]
pub fn report_resolved(book: &mut Book, log: &mut Log) {
    book.channels.resolved.iter().for_each(|&(token, ordinal)| log.after(Event::Resolved { token, ordinal }));
    book.channels.resolved.truncate(0);
}

/// Ends a nonblocking operation that the call has completed.
pub fn complete(book: &mut Book, log: &mut Log, request: &mut Request, status: Option<Status>) -> Option<()> {
    let posted = request.posted.take()?;
    if let Some(message) = outgoing_message(log, request) {
        let (_, outgoing) = request.sending.take()?;
        if request.is_cancelling && status.is_some_and(|status| status.is_cancelled) {
            let later = outgoing.map_or(0, |outgoing| book.channels.unsend(outgoing));
            log.after(Event::SendCancelled { message, later, posted });
        } else if !request.was_over_at_once {
            log.after(Event::SendDone { message, is_synchronous: request.plan.is_synchronous, posted });
        }
    }
    if let Some(collective) = request.plan.collective {
        log.after(Event::CollectiveDone { collective, posted });
    }
    end_receive(book, log, request, status, Some(posted))
}

/// Files a request, with its hold on the communicator, under the handle that the call returned.
#[inline(always)]
pub fn keep(book: &mut Book, log: &mut Log, mpi: &Library, handle: Option<Handle>, mut request: Request) {
    match handle.filter(|&handle| !mpi.is_finished_request(handle)) {
        Some(handle) => book.requests.add(handle, request).into_iter().for_each(|stale| discard(book, handle, stale)),
        None => {
            request.sending = None;
            complete(book, log, &mut request, None);
            book.release(request.communicator);
        }
    }
}

/// Forgets a request, complete or not.
#[inline(always)]
pub fn discard(book: &mut Book, handle: Handle, key: Key) {
    if let Some(request) = book.requests.remove(handle, key) {
        request.receiving.and_then(|pending| book.channels.abandon(pending));
        book.release(request.communicator);
    }
}
