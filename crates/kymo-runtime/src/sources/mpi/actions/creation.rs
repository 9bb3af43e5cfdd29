//! Making and freeing communicators, windows and files.

use kymo_format::mpi::Pattern;
use kymo_mpi_abi::Handle;

use super::Invocation;
use super::collectives::{self, AcceptedCollective};
use crate::sources::mpi::function::{Arguments, Role};
use crate::sources::mpi::handles::{self, Group, mix};
use crate::sources::mpi::kinds::Action;
use crate::sources::mpi::library::{LocalRank, MpiLibrary};

/// A communicator's own group and, for an intercommunicator, its remote one.
type Groups = (&'static Group, Option<&'static Group>);

/// The handle that `Object` points to.
fn object(arguments: &Arguments, mpi: &MpiLibrary) -> Option<Handle> {
    // SAFETY: the argument points to a handle, and a file's is a pointer in every family.
    unsafe {
        match arguments.function.action {
            Action::OpenFile | Action::CloseFile => arguments.element(Role::Object, 0),
            _ => mpi.handle_at(arguments.word(Role::Object)?, 0),
        }
    }
}

/// Makes the call, as a collective on its parent if it has a known one.
fn create(call: &mut Invocation, mpi: &MpiLibrary) -> (i32, Option<AcceptedCollective>) {
    match call.lock_communicator(mpi) {
        Some(parent) => collectives::run(call, mpi, parent, Pattern::AllToAll),
        None => (call.time(), None),
    }
}

/// The same from either side of an intercommunicator.
fn hash_of((group, remote): Groups) -> u64 {
    group.hash.wrapping_add(remote.map_or(0, |remote| remote.hash))
}

/// An id that every member computes alike with no communication: the parent's id, which collective on the parent made
/// it, and its members.
fn child_id(parent: &AcceptedCollective, groups: Groups) -> u64 {
    mix(mix(parent.communicator.id, parent.ordinal), hash_of(groups))
}

fn register(call: &Invocation, handle: Handle, id: u64, groups: Groups, rank: LocalRank) -> Option<()> {
    let tables = &mut *handles::lock();
    let key = tables.communicators.add(call.log.image, &mut tables.channels, id, groups, rank)?;
    if let Some(stale) = tables.communicators.bind_handle(handle, key) {
        tables.release(stale);
    }
    Some(())
}

/// Copies the parent's groups and does not query MPI, since the result of `MPI_Comm_idup` may not be used yet.
pub fn duplicate(call: &mut Invocation, mpi: &MpiLibrary) -> i32 {
    let (code, parent) = create(call, mpi);
    if let Some(parent) = parent
        && let Some(handle) = object(&call.arguments, mpi)
    {
        let groups = (parent.communicator.group, parent.communicator.remote);
        register(call, handle, child_id(&parent, groups), groups, parent.communicator.rank);
    }
    code
}

pub fn derive(call: &mut Invocation, mpi: &MpiLibrary) -> i32 {
    let (code, parent) = create(call, mpi);
    let tag = call.arguments.int(Role::Tag).unwrap_or(-1) as u64;
    if code == 0
        && let Some(handle) = object(&call.arguments, mpi).filter(|&handle| handle != mpi.predefined.null_communicator)
    {
        let id = |groups| match &parent {
            Some(parent) => Some(child_id(parent, groups)),
            None => handles::lock().communicators.next_id_from(mix(tag, hash_of(groups))),
        };
        // SAFETY: the call has just returned it.
        unsafe { register_new(call, mpi, handle, id) };
    }
    code
}

/// Adds a communicator to the tables, with the members that MPI says it has.
///
/// # Safety
/// `handle` must be a valid communicator.
pub unsafe fn register_new(
    call: &mut Invocation,
    mpi: &MpiLibrary,
    handle: Handle,
    id: impl FnOnce(Groups) -> Option<u64>,
) -> Option<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let mut group = |is_remote| {
            let members = mpi.members(handle, is_remote, &mut call.scratch.ranks)?;
            handles::lock().communicators.group(call.log.image, members)
        };
        let groups = (group(false)?, if mpi.is_inter(handle) { Some(group(true)?) } else { None });
        register(call, handle, id(groups)?, groups, mpi.rank(handle)?)
    }
}

pub fn free(call: &mut Invocation, mpi: &MpiLibrary) -> i32 {
    call.log.enter();
    let code = unregister_after(&call.arguments, mpi, || call.arguments.call_real());
    call.log.exit();
    code
}

/// Runs a call that frees its `Object`, and takes that out of the tables if it succeeds.
#[inline(never)]
pub fn unregister_after(arguments: &Arguments, mpi: &MpiLibrary, call: impl FnOnce() -> i32) -> i32 {
    let handle = object(arguments, mpi);
    let known = handle.and_then(|handle| handles::lock().communicators.number_of(handle));
    let code = call();
    if let Some((handle, number)) = handle.zip(known).filter(|_| code == 0) {
        let mut tables = handles::lock();
        if let Some(key) = tables.communicators.unbind_handle(handle, number) {
            tables.release(key);
        }
    }
    code
}
