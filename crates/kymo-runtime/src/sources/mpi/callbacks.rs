//! Tells a callback's calls from the others that are made inside one of the program's.
//!
//! MPI and other tools call MPI to carry the outer call out, whose messages are numbered already. An attribute's
//! destructor, an error handler or a signal handler adds messages of its own, which must be numbered too.

use kymo_format::mpi::Operation;

use super::function::Entry;
use super::kinds::Action;
use super::library::Library;
use super::sites::Owner;
use crate::recorder::Image;
use crate::unwind::site;

/// A call that has not returned.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub entry: &'static Entry,
    pub return_address: u64,
}

/// Whether `inner` comes from a callback, and changes what the book holds.
pub fn must_be_followed(image: &Image, mpi: &Library, outer: OpenCall, inner: OpenCall) -> bool {
    use Action::{Control, Finalize, Init, OneSided, Poll, Time};
    let &Entry { function, is_profiling, .. } = inner.entry;
    let is_passed_on_by_tool =
        is_profiling && !outer.entry.is_profiling && core::ptr::eq(function, outer.entry.function);
    if is_passed_on_by_tool || matches!(function.action, Time | Poll | Init | Finalize | Control | OneSided(_)) {
        return false;
    }
    let caller = site::frame_of(image, inner.return_address.wrapping_sub(1));
    match Owner::of(caller, Some(mpi)) {
        // It returns into kymo after a tail call by whatever the outer call went on to.
        Owner::Kymo | Owner::Component => false,
        // MPI calls itself by the profiling names, but for some builds of its file access. So this is a callback's
        // tail call.
        Owner::Library => !is_profiling && outer.entry.function.class.operation != Operation::File,
        Owner::Binding => true,
        Owner::Other => match tool_beneath(image, mpi, outer) {
            Some(tool) => !is_profiling && caller.module() != tool,
            None => true,
        },
    }
}

/// The module that a call went on to, unless that is MPI.
fn tool_beneath(image: &Image, mpi: &Library, OpenCall { entry, return_address }: OpenCall) -> Option<u16> {
    let real = entry.real.address(|| entry.function.symbol(entry.is_profiling), return_address)?;
    Some(site::frame_of(image, real as u64).module()).filter(|&module| module != mpi.module)
}
