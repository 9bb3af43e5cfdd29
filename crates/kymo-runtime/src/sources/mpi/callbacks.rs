//! Tells a callback's MPI calls from the other calls that are made inside one of the program's.
//!
//! MPI itself, and other tools, call MPI to carry out the outer call. That call's messages are numbered already, so
//! these are ignored. But an attribute's destructor, an error handler or a signal handler sends messages of its own.
//! They must be numbered too, or every later ordinal in their channels would be off.

use kymo_format::mpi::Operation;

use super::function::Wrapper;
use super::kinds::Action;
use super::library::MpiLibrary;
use super::sites::CodeOwner;
use crate::recorder::Image;
use crate::unwind::site;

/// A call that has not returned.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub wrapper: &'static Wrapper,
    pub return_address: u64,
}

/// Whether `inner` comes from a callback, and changes the handle tables.
pub fn must_be_tracked(image: &Image, mpi: &MpiLibrary, outer: OpenCall, inner: OpenCall) -> bool {
    use Action::{Control, Finalize, Init, OneSided, Poll, Time};
    let &Wrapper { ref function, is_profiling, .. } = inner.wrapper;
    let is_passed_on_by_tool =
        is_profiling && !outer.wrapper.is_profiling && function.is_same_as(&outer.wrapper.function);
    if is_passed_on_by_tool || matches!(function.action, Time | Poll | Init | Finalize | Control | OneSided(_)) {
        return false;
    }
    let caller = site::frame_of(image, inner.return_address.wrapping_sub(1));
    match CodeOwner::of(caller, Some(mpi)) {
        // A return address in kymo means a tail call by the outer call's real function.
        CodeOwner::Kymo | CodeOwner::Component => false,
        // MPI calls itself by the `PMPI_` names, except in some builds of its file access. So an `MPI_` name that
        // returns into the library is a callback's tail call.
        CodeOwner::Library => !is_profiling && outer.wrapper.function.class.operation != Operation::File,
        CodeOwner::Binding => true,
        CodeOwner::Other => match next_tool(image, mpi, outer) {
            Some(tool) => !is_profiling && caller.module() != tool,
            None => true,
        },
    }
}

/// The module of the tool that a wrapper passed its call to. `None` if the call went straight to MPI.
fn next_tool(image: &Image, mpi: &MpiLibrary, OpenCall { wrapper, return_address }: OpenCall) -> Option<u16> {
    let real = wrapper.real.address(|| wrapper.function.symbol(wrapper.is_profiling), return_address)?;
    Some(site::frame_of(image, real as u64).module()).filter(|&module| module != mpi.module)
}
