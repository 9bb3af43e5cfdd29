//! CUPTI serves one tool at a time, and the program's own comes first: PyTorch's profiler, say, or Proton.
//!
//! A program reaches CUPTI in one of two ways, and kymo's session ends before either.
//!
//! | The program | kymo finds out through |
//! |---|---|
//! | loads another copy, alone or linked into a library | [`library_loaded`] |
//! | calls the copy that kymo uses | that copy's symbols, which lead here first |

use core::ffi::CStr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::CUPTI;
use super::api::Status;
use super::library::CuptiLibrary;
use super::session::{self, Successor};
use crate::os;
use crate::os::binary::Binary;

/// None of the guarded functions has more arguments, and all of theirs go in registers.
type GuardedFunction = unsafe extern "C" fn(usize, usize, usize, usize) -> Status;

/// What a tool may call first, each with what the program gets in its place.
const GUARDED: [(&CStr, GuardedFunction); 5] = [
    (c"cuptiSubscribe", guard::<0>),
    (c"cuptiSubscribe_v2", guard::<1>),
    (c"cuptiActivityRegisterCallbacks", guard::<2>),
    (c"cuptiActivityEnable", guard::<3>),
    (c"cuptiFinalize", guard::<4>),
];
static REAL: [AtomicUsize; GUARDED.len()] = [const { AtomicUsize::new(0) }; GUARDED.len()];

/// Whether it is CUPTI, or has it linked in. A static one may export nothing, but every version has this weak
/// reference.
pub fn holds_cupti(binary: &Binary) -> bool {
    binary.stem() == b"libcupti" || binary.has_weak_reference(c"acc_get_device_type")
}

/// Once the session has begun.
pub fn watch(cupti: &CuptiLibrary) {
    let Some(own) = cupti.binary() else { return };
    for ((name, guard), real) in GUARDED.into_iter().zip(&REAL) {
        let Some(address) = cupti.symbol(name) else { continue };
        real.store(address, Relaxed);
        // SAFETY: the guard goes on to the real function.
        unsafe { own.redefine(name, address as u64, guard as *const ()) };
        // If the program loaded this copy first, its libraries have the address already.
        let is_bound = |binary: &Binary| binary.linkage_references().any(|it| it.target() == address as u64);
        Binary::find(|binary| {
            if binary.addresses != own.addresses && is_bound(binary) {
                // SAFETY: as above, and the loader's list is locked against any other walk.
                unsafe { binary.redirect(name, guard as *const ()) };
            }
            false
        });
    }
}

unsafe extern "C" fn guard<const INDEX: usize>(a: usize, b: usize, c: usize, d: usize) -> Status {
    os::preserving_errno(|| session::end(Successor::SameCopy));
    let real = REAL.get(INDEX).map_or(0, |real| real.load(Relaxed));
    // SAFETY: the address was stored before any symbol led here, and the arguments are the program's own.
    unsafe { core::mem::transmute::<usize, GuardedFunction>(real)(a, b, c, d) }
}

/// `code` is an address in the library, whose constructors have not run yet.
pub fn library_loaded(code: u64) {
    if CUPTI.get().is_some() && Binary::at(code).is_some_and(|binary| holds_cupti(&binary)) {
        session::end(Successor::OtherCopy);
    }
}
