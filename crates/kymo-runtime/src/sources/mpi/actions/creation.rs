//! Making and freeing communicators, windows and files.

use kymo_format::mpi::Pattern;
use kymo_mpi_abi::Handle;

use super::Invocation;
use super::collectives::{self, Joined};
use crate::sources::mpi::book::{self, Group, mix};
use crate::sources::mpi::function::{Arguments, Role};
use crate::sources::mpi::kinds::Action;
use crate::sources::mpi::library::Library;

type Groups = (&'static Group, Option<&'static Group>);

/// The handle that `Object` points to.
fn object(arguments: &Arguments, mpi: &Library) -> Option<Handle> {
    // SAFETY: the argument points to a handle, and a file's is a pointer in every family.
    unsafe {
        match arguments.function.action {
            Action::OpenFile | Action::CloseFile => arguments.element(Role::Object, 0),
            _ => mpi.handle_at(arguments.word(Role::Object)?, 0),
        }
    }
}

/// Makes the call, as a collective on its parent if it has a known one.
fn create(call: &mut Invocation, mpi: &Library) -> (i32, Option<Joined>) {
    match call.open(mpi) {
        Some(parent) => collectives::join(call, mpi, parent, Pattern::AllToAll),
        None => (call.time(), None),
    }
}

/// The same from either side of an intercommunicator.
fn hash_of((group, remote): Groups) -> u64 {
    group.hash.wrapping_add(remote.map_or(0, |remote| remote.hash))
}

fn child_id(parent: &Joined, groups: Groups) -> u64 {
    mix(mix(parent.communicator.id, parent.ordinal), hash_of(groups))
}

fn enrol(call: &Invocation, handle: Handle, id: u64, groups: Groups, rank: u32) -> Option<()> {
    let book = &mut *book::open();
    let key = book.communicators.add(call.log.image, &mut book.channels, id, groups, rank)?;
    book.communicators.name(handle, key).into_iter().for_each(|stale| book.release(stale));
    Some(())
}

/// Asks MPI nothing, since the result of `MPI_Comm_idup` may not be used yet.
pub fn duplicate(call: &mut Invocation, mpi: &Library) -> i32 {
    let (code, parent) = create(call, mpi);
    if let Some(parent) = parent
        && let Some(handle) = object(call.arguments, mpi)
    {
        let groups = (parent.communicator.group, parent.communicator.remote);
        enrol(call, handle, child_id(&parent, groups), groups, parent.communicator.rank);
    }
    code
}

pub fn derive(call: &mut Invocation, mpi: &Library) -> i32 {
    let (code, parent) = create(call, mpi);
    let tag = call.arguments.int(Role::Tag).unwrap_or(-1) as u64;
    if code == 0
        && let Some(handle) = object(call.arguments, mpi).filter(|&handle| handle != mpi.predefined.no_communicator)
    {
        adopt(call, mpi, handle, |groups| match &parent {
            Some(parent) => Some(child_id(parent, groups)),
            None => book::open().communicators.next_id_from(mix(tag, hash_of(groups))),
        });
    }
    code
}

/// Enters a valid communicator in the book, with the members that MPI says it has.
pub fn adopt(
    call: &mut Invocation,
    mpi: &Library,
    handle: Handle,
    id: impl FnOnce(Groups) -> Option<u64>,
) -> Option<()> {
    let mut group = |is_remote| {
        let members = mpi.members(handle, is_remote, &mut call.scratch.ranks)?;
        book::open().communicators.group(call.log.image, members)
    };
    let groups = (group(false)?, if mpi.is_inter(handle) { Some(group(true)?) } else { None });
    enrol(call, handle, id(groups)?, groups, mpi.rank(handle)?)
}

pub fn free(call: &mut Invocation, mpi: &Library) -> i32 {
    call.log.enter();
    let code = forgetting(call.arguments, mpi, || call.arguments.pass_on());
    call.log.exit();
    code
}

/// Runs a call that frees its `Object`.
#[inline(never)]
pub fn forgetting(arguments: &Arguments, mpi: &Library, call: impl FnOnce() -> i32) -> i32 {
    let handle = object(arguments, mpi);
    let known = handle.and_then(|handle| book::open().communicators.number_of(handle));
    let code = call();
    if let Some((handle, number)) = handle.zip(known).filter(|_| code == 0) {
        let mut book = book::open();
        book.communicators.unname(handle, number).into_iter().for_each(|key| book.release(key));
    }
    code
}
