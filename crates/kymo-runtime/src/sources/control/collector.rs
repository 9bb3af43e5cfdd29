//! gprofng's collector API, and kymo's own mark.
//!
//! Each call has its plain name, the `__` name that gprofng's API library looks up, and its Fortran name.

use core::ffi::{c_char, c_int, c_long};

use kymo_format::fact::{Mark, Name};

use crate::recorder::state::{self, Change};
use crate::recorder::{self, Image, counts, program_text};

/// Nothing is recorded after `collector_terminate_expt`, nor in a child of `vfork`.
pub fn image() -> Option<&'static Image> {
    recorder::own_image().filter(|_| !state::current().is_stopped())
}

macro_rules! changes {
    ($($change:ident, $label:literal: $($name:ident)*;)*) => {$($(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        extern "C" fn $name() {
            if let Some(image) = image() {
                state::change_and_mark(image, Change::$change, |_| $label);
            }
        }
    )*)*};
}

changes! {
    Pause, "collector_pause": collector_pause __collector_pause collector_pause_;
    Resume, "collector_resume": collector_resume __collector_resume collector_resume_;
    Stop, "collector_terminate_expt": collector_terminate_expt __collector_terminate_expt collector_terminate_expt_;
}

/// A label may be empty, as in gprofng.
///
/// # Safety
/// `label` must be null, or readable for `length` bytes.
unsafe fn mark(label: *const c_char, length: c_long, trim: fn(&[u8]) -> &[u8]) {
    let Some(image) = image() else { return };
    // SAFETY: the program's own arguments.
    let label = unsafe { program_text::text(label, length) };
    if length < 0 {
        counts::add_repair(image, Name::BAD_NAME, &[]);
    } else if length > Name::MAX_TEXT_BYTES as c_long && trim(label).len() == Name::MAX_TEXT_BYTES {
        counts::add_repair(image, Name::LONG_NAME, &[]);
    }
    state::mark(image, Mark::USER, trim(label));
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn __kymo_mark(label: *const c_char, length: c_long) {
    // SAFETY: the program's own arguments.
    unsafe { mark(label, length, |label| label) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn collector_sample(label: *const c_char) {
    // SAFETY: the program's own argument.
    unsafe { __kymo_mark(label, program_text::length_of(label)) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn __collector_sample(label: *const c_char) {
    // SAFETY: the program's own argument. gprofng's own Fortran entry comes here, with the blanks still on.
    unsafe { mark(label, program_text::length_of(label), <[u8]>::trim_ascii_end) }
}

/// Compilers pass the length in 32 bits or in 64, so only the low half can be relied on.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn collector_sample_(label: *const c_char, length: c_int) {
    // SAFETY: the program's own arguments.
    unsafe { mark(label, length.into(), <[u8]>::trim_ascii_end) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[allow(non_snake_case)]
extern "C" fn collectorAPI_initAPI() {}
