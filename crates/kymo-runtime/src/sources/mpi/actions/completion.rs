//! Starting, completing, cancelling and freeing requests.

use kymo_format::mpi::Event;
use kymo_mpi_abi::{Handle, Status};

use super::{Invocation, collectives, operation};
use crate::sources::mpi::function::{Output, Role};
use crate::sources::mpi::handles::{self, HandleTables, Key, Request};
use crate::sources::mpi::kinds::Completion;
use crate::sources::mpi::library::MpiLibrary;
use crate::sources::mpi::log::MpiLog;

/// A request that the call is working on, with its handle as it was before.
#[derive(Clone, Copy)]
pub struct RequestInUse {
    handle: Handle,
    key: Key,
}

/// Marks those of the call's requests that `take` accepts as in use, and lists each in the scratch buffer at its index
/// in the program's array.
#[inline(always)]
fn begin_use(
    call: &mut Invocation,
    tables: &mut HandleTables,
    mpi: &MpiLibrary,
    mut take: impl FnMut(&mut HandleTables, &mut MpiLog, Key) -> Option<()>,
) {
    // Some are left from the previous call if its error handler never returned.
    end_use(call, tables);
    let array = call.arguments.word(Role::Request).unwrap_or(0);
    for index in 0..call.arguments.count(Role::Length).unwrap_or(1) as usize {
        // SAFETY: the array has this length.
        let Some(handle) = (unsafe { mpi.handle_at(array, index) }) else { break };
        let key = tables.requests.find(handle).filter(|(_, request)| !request.is_in_use).map(|(key, _)| key);
        let used = key.filter(|&key| take(tables, call.log, key).is_some()).map(|key| RequestInUse { handle, key });
        if call.scratch.requests.push(used).is_some()
            && let Some(request) = used.and_then(|used| tables.requests.all.get(used.key))
        {
            request.is_in_use = true;
        }
    }
}

#[inline(always)]
fn end_use(call: &mut Invocation, tables: &mut HandleTables) {
    for used in call.scratch.requests.iter().flatten() {
        if let Some(request) = tables.requests.all.get(used.key) {
            request.is_in_use = false;
        }
    }
    call.scratch.requests.truncate(0);
}

/// Lets `change` borrow a request and the rest of the tables at once, by working on a copy.
#[inline(always)]
fn update<T>(
    tables: &mut HandleTables,
    key: Key,
    change: impl FnOnce(&mut HandleTables, &mut Request) -> T,
) -> Option<T> {
    let mut request = *tables.requests.all.get(key)?;
    let result = change(tables, &mut request);
    *tables.requests.all.get(key)? = request;
    Some(result)
}

pub fn start(call: &mut Invocation, mpi: &MpiLibrary) -> i32 {
    call.log.enter();
    begin_use(call, &mut handles::lock(), mpi, |tables, log, key| {
        update(tables, key, |tables, request| {
            if !request.is_persistent || request.posted.is_some() {
                return None;
            }
            operation::begin(tables, log, request)?;
            if let Some(collective) = request.parameters.collective {
                log.before(Event::Collective { collective, is_blocking: false });
            }
            Some(())
        })?
    });
    let code = call.run();
    let mut tables = handles::lock();
    for used in call.scratch.requests.iter().flatten() {
        update(&mut tables, used.key, |tables, request| match code {
            0 => {
                operation::report_send(call.log, request, false);
                collectives::report_transfers(tables, call.log, request.parameters.first_transfer);
            }
            _ => operation::undo(tables, request),
        });
    }
    end_use(call, &mut tables);
    code
}

pub fn complete(call: &mut Invocation, mpi: &MpiLibrary, completion: Completion) -> i32 {
    if completion == Completion::Wait {
        call.log.enter();
    }
    let (mut needs_status, mut listed) = (false, 0);
    begin_use(call, &mut handles::lock(), mpi, |tables, log, key| {
        let request = tables.requests.all.get(key).filter(|request| request.posted.is_some())?;
        needs_status |= request.needs_status();
        // A request that both sends and receives is listed twice.
        if log.wants_awaited() && listed + 2 <= Event::MAX_AWAITED {
            let request = *request;
            listed += 1 + usize::from(request.sending.is_some() && request.receiving.is_some());
            operation::await_messages(tables, log, &request);
            if let Some(collective) = request.parameters.collective {
                log.before(Event::AwaitsCollective {
                    communicator: collective.communicator,
                    ordinal: collective.ordinal,
                });
            }
        }
        Some(())
    });
    if needs_status {
        call.provide_statuses(mpi, call.arguments.count(Role::Length).unwrap_or(1) as usize);
    }
    let outcome = if completion == Completion::Wait { Ok(call.run()) } else { call.run_poll() };
    let mut tables = match outcome {
        Ok(code) if mpi.took_effect(code) => end_all(call, mpi, false),
        Ok(code) if mpi.class_of(code) == mpi.in_status => end_all(call, mpi, true),
        Ok(_) => discard_freed(call, mpi),
        Err(()) => handles::lock(),
    };
    end_use(call, &mut tables);
    outcome.unwrap_or(0)
}

/// Ends the requests that the call has completed. Returns the tables, still locked.
#[inline(always)]
fn end_all(call: &mut Invocation, mpi: &MpiLibrary, has_errors_in_statuses: bool) -> handles::TablesGuard {
    let (one, some) = (call.arguments.output(Output::Index), call.arguments.output(Output::Outcount));
    let requests = call.scratch.requests.len();
    // `MPI_UNDEFINED` is negative.
    let count = one.map(|_| 1).or(some.map(|count| count.max(0) as usize)).unwrap_or(requests).min(requests);
    let mut tables = handles::lock();
    for place in 0..count {
        // SAFETY: the call has filled in `count` indices.
        let index = one.or_else(|| unsafe { call.arguments.element(Role::Indices, place) }).unwrap_or(place as i32);
        let Some(&Some(used)) = call.scratch.requests.get(index as usize) else { continue };
        // SAFETY: the call has filled in `count` statuses, if it was given any.
        let mut status = call.status_address(mpi, place).map(|address| unsafe { mpi.read_status(address) });
        let needs_status =
            |tables: &mut HandleTables| tables.requests.all.get(used.key).is_some_and(|it| it.needs_status());
        if has_errors_in_statuses || mpi.has_opaque_status() && needs_status(&mut tables) {
            drop(tables);
            let error = status.filter(|_| has_errors_in_statuses).map_or(0, |status| status.error);
            let is_pending = mpi.class_of(error) == mpi.pending;
            let address = call.status_address(mpi, place).filter(|_| mpi.took_effect(error));
            // SAFETY: as above.
            status = address.map(|address| unsafe { mpi.status_at(address) });
            tables = handles::lock();
            if is_pending {
                continue;
            }
        }
        end(call.log, &mut tables, used, status);
        if let Some(listed) = call.scratch.requests.get_mut(index as usize) {
            *listed = None;
        }
    }
    tables
}

#[inline(always)]
fn end(log: &mut MpiLog, tables: &mut HandleTables, used: RequestInUse, status: Option<Status>) {
    let is_persistent = update(tables, used.key, |tables, request| {
        operation::complete(tables, log, request, status);
        request.is_in_use = false;
        request.is_persistent
    });
    if is_persistent == Some(false) {
        operation::discard(tables, used.handle, used.key);
    }
}

/// After an error that says nothing about the single requests. MPI has set the handles of those that it freed to null,
/// so they are found by comparing. Returns the tables, still locked.
#[cold]
fn discard_freed(call: &mut Invocation, mpi: &MpiLibrary) -> handles::TablesGuard {
    let (array, mut tables) = (call.arguments.word(Role::Request).unwrap_or(0), handles::lock());
    for (index, place) in call.scratch.requests.iter_mut().enumerate() {
        // SAFETY: the list is as long as the program's array.
        if let Some(used) = place.take_if(|used| unsafe { mpi.handle_at(array, index) } != Some(used.handle)) {
            operation::discard(&mut tables, used.handle, used.key);
        }
    }
    tables
}

/// The request is marked before the call, since another thread's wait for it may return before this call does.
pub fn cancel(call: &mut Invocation, mpi: &MpiLibrary) -> i32 {
    if let Some(handle) = call.request_handle(mpi) {
        let tables = &mut *handles::lock();
        if let Some((_, request)) = tables.requests.find(handle) {
            request.is_cancelling = true;
            if let Some(receive) = request.receiving {
                tables.channels.begin_cancelling(receive);
            }
        }
    }
    call.time()
}

pub fn free(call: &mut Invocation, mpi: &MpiLibrary) -> i32 {
    call.log.enter();
    let mut needs_status = false;
    begin_use(call, &mut handles::lock(), mpi, |tables, _, key| {
        let request = tables.requests.all.get(key)?;
        needs_status = request.posted.is_some() && request.needs_status();
        Some(())
    });
    let used = call.scratch.requests.first().copied().flatten();
    // The last chance to learn whether a message was taken, on which later ordinals depend.
    // SAFETY: a request stays in the tables only until MPI frees it.
    let status = used.filter(|_| needs_status).and_then(|used| unsafe { mpi.status_of(used.handle) });
    let code = call.run();
    let mut tables = handles::lock();
    end_use(call, &mut tables);
    if let Some(RequestInUse { handle, key }) = used.filter(|_| code == 0) {
        if status.is_some() {
            update(&mut tables, key, |tables, request| operation::complete(tables, call.log, request, status));
        }
        operation::discard(&mut tables, handle, key);
    }
    code
}
