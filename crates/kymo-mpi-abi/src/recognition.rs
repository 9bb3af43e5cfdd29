//! Tells a loaded library's family, before or after `MPI_Init`.

use core::ffi::{CStr, c_int};

use crate::families::{Abi, Handle, Handles, MPICH, OPEN_MPI, Predefined, STANDARD};

/// A loaded library, with those that it needs.
///
/// # Safety
/// An address must be that of the symbol which was asked for, since [`recognise`] may call it.
pub unsafe trait LoadedSymbols {
    fn address(&self, name: &CStr) -> Option<usize>;
}

/// `None` for a library of no known family.
pub fn recognise(library: &impl LoadedSymbols) -> Option<(&'static Abi, Predefined)> {
    // The standard ABI comes first, since a library that has it may be a layer over another family's.
    let abi = match standard_version(library) {
        Some(1) => &STANDARD,
        Some(_) => return None,
        // `MPI_DUP_FN` is this function in MPICH's ABI.
        None if library.address(c"MPIR_Dup_fn").is_some() => &MPICH,
        None => &OPEN_MPI,
    };
    let object = |name| library.address(name).map(|address| address as Handle);
    let predefined = match abi.handles {
        Handles::Numbers(handles) => handles,
        Handles::Objects(names) => Predefined {
            world: object(names.world)?,
            self_communicator: object(names.self_communicator)?,
            null_communicator: object(names.null_communicator)?,
            no_op: object(names.no_op)?,
            null_info: object(names.null_info)?,
            byte: object(names.byte)?,
            completed_request: names.completed_request.and_then(object),
        },
    };
    Some((abi, predefined))
}

/// The major version of the standard ABI that the library has. Every MPI 5 library has the function, and those with an
/// ABI of their own answer -1.
fn standard_version(library: &impl LoadedSymbols) -> Option<c_int> {
    type GetVersion = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
    let (address, mut major, mut minor) = (library.address(c"PMPI_Abi_get_version")?, 0, 0);
    // SAFETY: this is the function's signature, and it may be called at any time.
    let code = unsafe { core::mem::transmute::<usize, GetVersion>(address)(&raw mut major, &raw mut minor) };
    (code == 0 && major > 0).then_some(major)
}
