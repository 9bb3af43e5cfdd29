//! Starting, completing, cancelling and freeing requests.
//!
//! A call that completes requests looks up only those that it has completed, afterwards. So a poll that finds nothing
//! never touches the tables, however many requests it has.

use kymo_format::mpi::{Event, Ordinal};
use kymo_mpi_abi::{Handle, Status};

use super::{Invocation, Scratch, collectives, operation};
use crate::sources::mpi::function::{Arguments, Output, Role};
use crate::sources::mpi::handles::{self, HandleTables, Key, Request, Serial};
use crate::sources::mpi::kinds::Completion;
use crate::sources::mpi::library::MpiLibrary;
use crate::sources::mpi::log::MpiLog;

/// A call's requests, as they were before it.
#[derive(Clone, Copy)]
pub struct Before {
    /// The handle of a function that takes just one. Otherwise the scratch buffer has them.
    only: Option<Handle>,
    count: usize,
    /// MPI may give a handle to another thread before this call has returned. Such a request has a later serial.
    serial: Serial,
}

impl Before {
    #[inline(always)]
    pub fn note(arguments: Arguments, scratch: &mut Scratch, mpi: &MpiLibrary) -> Self {
        let (array, serial) = (arguments.word(Role::Request).unwrap_or(0), Serial::next());
        let Some(count) = arguments.count(Role::Length).map(|count| count as usize) else {
            // SAFETY: without a `Length`, the role is a pointer to one handle.
            let only = unsafe { mpi.handle_at(array, 0) };
            return Self { only, count: only.is_some().into(), serial };
        };
        let copy = &mut scratch.handles;
        if array == 0 || copy.lengthen(count).is_none() {
            return Self { only: None, count: 0, serial };
        }
        // SAFETY: the array has this length, and the copy has a whole word for each handle.
        unsafe { copy_handles(array as *const u8, copy.as_mut_ptr().cast(), count, mpi.handle_bytes) };
        Self { only: None, count, serial }
    }

    #[inline(always)]
    fn handle(self, call: &Invocation, mpi: &MpiLibrary, index: usize) -> Option<Handle> {
        match call.arguments.has(Role::Length) {
            _ if index >= self.count => None,
            // SAFETY: the copy has `count` handles.
            true => unsafe { mpi.handle_at(call.scratch.handles.as_ptr() as usize, index) },
            false => self.only,
        }
    }
}

/// A few are copied one by one. MPI has just stored them so, and a wider load would stall.
///
/// # Safety
/// Both arrays must have room for `count` handles.
#[inline(always)]
unsafe fn copy_handles(from: *const u8, to: *mut u8, count: usize, handle_bytes: usize) {
    const FEW: usize = 8;
    // SAFETY: the caller's promise. MPI's handles are aligned to their size.
    unsafe {
        match (count, handle_bytes) {
            (..=FEW, 4) => {
                (0..count).for_each(|at| to.cast::<u32>().add(at).write(from.cast::<u32>().add(at).read_volatile()))
            }
            (..=FEW, _) => {
                (0..count).for_each(|at| to.cast::<u64>().add(at).write(from.cast::<u64>().add(at).read_volatile()))
            }
            _ => to.copy_from_nonoverlapping(from, count * handle_bytes),
        }
    }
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

#[inline(always)]
pub fn start(call: &mut Invocation, mpi: &MpiLibrary) -> i32 {
    call.log.enter();
    let (array, mut tables) = (call.arguments.word(Role::Request).unwrap_or(0), handles::lock());
    call.scratch.started.truncate(0);
    for index in 0..call.arguments.count(Role::Length).unwrap_or(1) as usize {
        // SAFETY: the array has this length.
        let Some(handle) = (unsafe { mpi.handle_at(array, index) }) else { break };
        let idle =
            tables.requests.find(handle).filter(|(_, request)| request.is_persistent && request.posted.is_none());
        if let Some(key) = idle.map(|(key, _)| key).filter(|&key| call.scratch.started.push(key).is_some()) {
            update(&mut tables, key, |tables, request| {
                operation::begin(tables, call.log, request);
                if let Some(collective) = request.parameters.collective {
                    call.log.before(Event::Collective { collective, is_blocking: false });
                }
            });
        }
    }
    drop(tables);
    let code = call.run();
    let mut tables = handles::lock();
    for &key in call.scratch.started.iter() {
        match tables.requests.all.get(key).filter(|_| code == 0) {
            Some(request) => {
                operation::report_send(call.log, request, false);
                let first_transfer = request.parameters.first_transfer;
                collectives::report_transfers(&mut tables, call.log, first_transfer);
            }
            None => _ = update(&mut tables, key, operation::undo),
        }
    }
    code
}

#[inline(always)]
pub fn complete(call: &mut Invocation, mpi: &MpiLibrary, completion: Completion) -> i32 {
    if completion == Completion::Wait {
        call.log.enter();
    }
    let before = Before::note(call.arguments, call.scratch, mpi);
    if call.log.wants_awaited() {
        call.aside(move |call| list_awaited(call, mpi, before));
    }
    let is_one_status = call.arguments.has(Role::Index);
    call.provide_statuses(mpi, if is_one_status { 1 } else { before.count });
    let Ok(code) = (if completion == Completion::Wait { Ok(call.run()) } else { call.run_poll() }) else { return 0 };
    end_completed(call, mpi, before, code);
    code
}

/// After a call that was no failed poll, and has returned `code`.
#[inline(always)]
pub fn end_completed(call: &mut Invocation, mpi: &MpiLibrary, before: Before, code: i32) {
    if code == 0 {
        return end_all(call, mpi, before, false);
    }
    call.aside(move |call| match mpi.class_of(code) == mpi.in_status {
        is_in_status if is_in_status || mpi.took_effect(code) => end_all(call, mpi, before, is_in_status),
        _ => discard_freed(call, mpi, before),
    });
}

fn list_awaited(call: &mut Invocation, mpi: &MpiLibrary, before: Before) {
    let (mut tables, mut listed) = (handles::lock(), 0);
    for index in 0..before.count {
        let found = before.handle(call, mpi, index).and_then(|handle| tables.requests.find(handle));
        let Some(request) = found.map(|(_, request)| *request).filter(|request| request.posted.is_some()) else {
            continue;
        };
        operation::await_messages(&mut tables, call.log, &request);
        if let Some(collective) = request.parameters.collective {
            call.log
                .before(Event::AwaitsCollective { communicator: collective.communicator, ordinal: collective.ordinal });
        }
        // A request that both sends and receives is listed twice.
        listed += 1 + usize::from(request.sending.is_some() && request.receiving.is_some());
        if listed + 2 > Event::MAX_AWAITED {
            break;
        }
    }
}

/// Ends the requests that the call has completed.
#[inline(always)]
fn end_all(call: &mut Invocation, mpi: &MpiLibrary, before: Before, has_errors_in_statuses: bool) {
    let (one, some) = (call.arguments.output(Output::Index), call.arguments.output(Output::Outcount));
    // `MPI_UNDEFINED` is negative.
    let count = one.map(|_| 1).or(some.map(|count| count.max(0) as usize)).unwrap_or(before.count).min(before.count);
    let mut tables = handles::lock();
    for place in 0..count {
        // SAFETY: the call has filled in `count` indices.
        let index = one.or_else(|| unsafe { call.arguments.element(Role::Indices, place) }).unwrap_or(place as i32);
        let Some(handle) = before.handle(call, mpi, index as usize) else { continue };
        let Some((key, request)) = tables.requests.find_before(handle, before.serial) else { continue };
        // SAFETY: the call has filled in `count` statuses, if it was given any.
        let mut status = call.status_address(mpi, place).map(|address| unsafe { mpi.read_status(address) });
        if request.posted.is_none() {
            continue;
        } else if has_errors_in_statuses || mpi.has_opaque_status() && request.needs_status() {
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
        if end_plain_receive(call.log, &mut tables, handle, key, status).is_none() {
            end(call.log, &mut tables, handle, key, status);
        }
    }
}

/// The fast path of [`end`]. In any unusual case it returns `None`, having done nothing.
#[inline(always)]
fn end_plain_receive(
    log: &mut MpiLog,
    tables: &mut HandleTables,
    handle: Handle,
    key: Key,
    status: Option<Status>,
) -> Option<()> {
    let request = tables.requests.all.get(key).filter(|request| request.sending.is_none() && !request.is_cancelling)?;
    let (Status { source, tag, bytes, .. }, posted) = (status?, request.posted);
    let envelope = operation::envelope(tables.communicators.get(request.communicator)?, Some(source), Some(tag))?;
    let ordinal = tables.channels.finish_first(request.receiving?)?;
    (request.posted, request.receiving) = (None, None);
    if !request.is_persistent {
        operation::discard(tables, handle, key);
    }
    log.after(Event::Received { message: operation::message(log, envelope, Ordinal::Known(ordinal), bytes), posted });
    Some(())
}

#[inline(never)]
fn end(log: &mut MpiLog, tables: &mut HandleTables, handle: Handle, key: Key, status: Option<Status>) -> Option<()> {
    let mut request = *tables.requests.all.get(key)?;
    operation::complete(tables, log, &mut request, status);
    let stored = tables.requests.all.get(key)?;
    (stored.posted, stored.sending, stored.receiving) = (None, None, request.receiving);
    if !request.is_persistent {
        operation::discard(tables, handle, key);
    }
    Some(())
}

/// After an error that says nothing about the single requests. MPI has set the handles of those that it freed to null,
/// so they are found by comparing.
fn discard_freed(call: &mut Invocation, mpi: &MpiLibrary, before: Before) {
    let (array, mut tables) = (call.arguments.word(Role::Request).unwrap_or(0), handles::lock());
    for index in 0..before.count {
        // SAFETY: the program's array has that many.
        let now = unsafe { mpi.handle_at(array, index) };
        if let Some(handle) = before.handle(call, mpi, index).filter(|&handle| Some(handle) != now)
            && let Some((key, _)) = tables.requests.find_before(handle, before.serial)
        {
            operation::discard(&mut tables, handle, key);
        }
    }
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
    let (handle, serial) = (call.request_handle(mpi), Serial::next());
    let needs_status = |&handle: &Handle| {
        handles::lock()
            .requests
            .find(handle)
            .is_some_and(|(_, request)| request.posted.is_some() && request.needs_status())
    };
    // The last chance to learn whether a message was taken, on which later ordinals depend.
    // SAFETY: a request stays in the tables only until MPI frees it.
    let status = handle.filter(needs_status).and_then(|handle| unsafe { mpi.status_of(handle) });
    let code = call.run();
    let mut tables = handles::lock();
    if let Some(handle) = handle.filter(|_| code == 0)
        && let Some((key, _)) = tables.requests.find_before(handle, serial)
    {
        if status.is_some() {
            update(&mut tables, key, |tables, request| operation::complete(tables, call.log, request, status));
        }
        operation::discard(&mut tables, handle, key);
    }
    code
}
