//! Starting, completing, cancelling and freeing requests.

use kymo_format::mpi::Event;
use kymo_mpi_abi::{Handle, Status};

use super::{Invocation, collectives, operation};
use crate::sources::mpi::book::{self, Book, Key, Request};
use crate::sources::mpi::function::Role;
use crate::sources::mpi::kinds::Completion;
use crate::sources::mpi::library::Library;
use crate::sources::mpi::log::Log;

/// A request that the call is working on, with its handle as it was before.
#[derive(Clone, Copy)]
pub struct Claim {
    handle: Handle,
    key: Key,
}

/// Claims those of the call's requests that `take` accepts, each at its index in the array.
#[inline(always)]
fn claim(
    call: &mut Invocation,
    book: &mut Book,
    mpi: &Library,
    mut take: impl FnMut(&mut Book, &mut Log, Key) -> Option<()>,
) {
    // Claims are left over only where an error handler did not return.
    release(call, book);
    let array = call.arguments.word(Role::Request).unwrap_or(0);
    for index in 0..call.arguments.count(Role::Length).unwrap_or(1) as usize {
        // SAFETY: the array has this length.
        let Some(handle) = (unsafe { mpi.handle_at(array, index) }) else { break };
        let key = book.requests.find(handle).filter(|(_, request)| !request.is_claimed).map(|(key, _)| key);
        let claim = key.filter(|&key| take(book, call.log, key).is_some()).map(|key| Claim { handle, key });
        if call.scratch.claims.push(claim).is_some()
            && let Some(request) = claim.and_then(|claim| book.requests.all.get(claim.key))
        {
            request.is_claimed = true;
        }
    }
}

#[inline(always)]
fn release(call: &mut Invocation, book: &mut Book) {
    for claim in call.scratch.claims.iter().flatten() {
        book.requests.all.get(claim.key).into_iter().for_each(|request| request.is_claimed = false);
    }
    call.scratch.claims.truncate(0);
}

/// Lets `change` work on a request and the rest of the book at once.
#[inline(always)]
fn update<T>(book: &mut Book, key: Key, change: impl FnOnce(&mut Book, &mut Request) -> T) -> Option<T> {
    let mut request = *book.requests.all.get(key)?;
    let result = change(book, &mut request);
    *book.requests.all.get(key)? = request;
    Some(result)
}

pub fn start(call: &mut Invocation, mpi: &Library) -> i32 {
    call.log.enter();
    claim(call, &mut book::open(), mpi, |book, log, key| {
        update(book, key, |book, request| {
            (request.is_persistent && request.posted.is_none()).then(|| operation::begin(book, log, request))??;
            if let Some(collective) = request.plan.collective {
                log.before(Event::Collective { collective, is_blocking: false });
            }
            Some(())
        })?
    });
    let code = call.run();
    let mut book = book::open();
    for claim in call.scratch.claims.iter().flatten() {
        update(&mut book, claim.key, |book, request| match code {
            0 => {
                operation::report_send(call.log, request, false);
                collectives::report_shares(book, call.log, request.plan.first_share);
            }
            _ => operation::undo(book, request),
        });
    }
    release(call, &mut book);
    code
}

pub fn complete(call: &mut Invocation, mpi: &Library, completion: Completion) -> i32 {
    if completion == Completion::Wait {
        call.log.enter();
    }
    let (mut needs_status, mut listed) = (false, 0);
    claim(call, &mut book::open(), mpi, |book, log, key| {
        let request = book.requests.all.get(key).filter(|request| request.posted.is_some())?;
        needs_status |= request.needs_status();
        // A request that both sends and receives is listed twice.
        if log.wants_awaited() && listed + 2 <= Event::MAX_AWAITED {
            let request = *request;
            listed += 1 + usize::from(request.sending.is_some() && request.receiving.is_some());
            operation::await_messages(book, log, &request);
            if let Some(collective) = request.plan.collective {
                log.before(Event::AwaitsCollective {
                    communicator: collective.communicator,
                    ordinal: collective.ordinal,
                });
            }
        }
        Some(())
    });
    if needs_status {
        call.ask_for_statuses(mpi, call.arguments.count(Role::Length).unwrap_or(1) as usize);
    }
    let outcome = if completion == Completion::Wait { Ok(call.run()) } else { call.run_poll() };
    let mut book = match outcome {
        Ok(code) if mpi.took_place(code) => end_all(call, mpi, false),
        Ok(code) if mpi.class_of(code) == mpi.in_status => end_all(call, mpi, true),
        Ok(_) => discard_freed(call, mpi),
        Err(()) => book::open(),
    };
    release(call, &mut book);
    outcome.unwrap_or(0)
}

/// Returns the open book.
#[inline(always)]
fn end_all(call: &mut Invocation, mpi: &Library, has_errors_in_statuses: bool) -> book::Guard {
    let (one, some) = (call.arguments.output(Role::Index), call.arguments.output(Role::Outcount));
    let requests = call.scratch.claims.len();
    // `MPI_UNDEFINED` is negative.
    let count = one.map(|_| 1).or(some.map(|count| count.max(0) as usize)).unwrap_or(requests).min(requests);
    let mut book = book::open();
    for place in 0..count {
        // SAFETY: the call has filled in `count` indices.
        let index = one.or_else(|| unsafe { call.arguments.element(Role::Indices, place) }).unwrap_or(place as i32);
        let Some(&Some(claim)) = call.scratch.claims.get(index as usize) else { continue };
        // SAFETY: the call has filled in `count` statuses, if it was given any.
        let mut status = call.status_address(mpi, place).map(|address| unsafe { mpi.read_status(address) });
        let needs_status = |book: &mut Book| book.requests.all.get(claim.key).is_some_and(|it| it.needs_status());
        if has_errors_in_statuses || mpi.has_opaque_status() && needs_status(&mut book) {
            drop(book);
            let error = status.filter(|_| has_errors_in_statuses).map_or(0, |status| status.error);
            let is_pending = mpi.class_of(error) == mpi.pending;
            status = if mpi.took_place(error) { call.status(mpi, place) } else { None };
            book = book::open();
            if is_pending {
                continue;
            }
        }
        end(call.log, &mut book, claim, status);
        call.scratch.claims.get_mut(index as usize).map(Option::take);
    }
    book
}

#[inline(always)]
fn end(log: &mut Log, book: &mut Book, claim: Claim, status: Option<Status>) {
    let is_persistent = update(book, claim.key, |book, request| {
        operation::complete(book, log, request, status);
        request.is_claimed = false;
        request.is_persistent
    });
    if is_persistent == Some(false) {
        operation::discard(book, claim.handle, claim.key);
    }
}

/// After an error that says nothing of the requests, only their handles tell which are gone. Returns the open book.
#[cold]
fn discard_freed(call: &mut Invocation, mpi: &Library) -> book::Guard {
    let (array, mut book) = (call.arguments.word(Role::Request).unwrap_or(0), book::open());
    for (index, place) in call.scratch.claims.iter_mut().enumerate() {
        // SAFETY: there are as many claims as requests.
        if let Some(claim) = place.take_if(|claim| unsafe { mpi.handle_at(array, index) } != Some(claim.handle)) {
            operation::discard(&mut book, claim.handle, claim.key);
        }
    }
    book
}

/// Noted first, since another thread's wait may return before this call does.
pub fn cancel(call: &mut Invocation, mpi: &Library) -> i32 {
    if let Some(handle) = call.handle_in(Role::Request, mpi) {
        let book = &mut *book::open();
        if let Some((_, request)) = book.requests.find(handle) {
            request.is_cancelling = true;
            request.receiving.into_iter().for_each(|pending| book.channels.begin_cancelling(pending));
        }
    }
    call.time()
}

pub fn free(call: &mut Invocation, mpi: &Library) -> i32 {
    call.log.enter();
    let mut needs_status = false;
    claim(call, &mut book::open(), mpi, |book, _, key| {
        let request = book.requests.all.get(key)?;
        needs_status = request.posted.is_some() && request.needs_status();
        Some(())
    });
    let claim = call.scratch.claims.first().copied().flatten();
    // The last chance to learn whether a message was taken, on which later ordinals depend.
    let status = claim.filter(|_| needs_status).and_then(|claim| mpi.status_of(claim.handle));
    let code = call.run();
    let mut book = book::open();
    release(call, &mut book);
    if let Some(Claim { handle, key }) = claim.filter(|_| code == 0) {
        if status.is_some() {
            update(&mut book, key, |book, request| operation::complete(book, call.log, request, status));
        }
        operation::discard(&mut book, handle, key);
    }
    code
}
