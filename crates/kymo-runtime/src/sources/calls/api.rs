//! The program's own regions. The stubs that programs link find these functions by name, so they never change.

use core::ffi::{c_char, c_long};

use kymo_format::fact::Name;

use crate::recorder::{self, program_text};
use crate::regions;

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn __kymo_region_begin(name: *const c_char, length: c_long) {
    let Some(image) = recorder::image() else { return };
    // SAFETY: the program's own arguments.
    let text = unsafe { program_text::name(image, name, length) };
    regions::begin(image, Name { kind: Name::REGION, text, ..Name::default() });
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn __kymo_region_end(name: *const c_char, length: c_long) {
    let Some(image) = recorder::image() else { return };
    // SAFETY: the program's own arguments.
    let text = program_text::or_unnamed(unsafe { program_text::text(name, length) });
    regions::end_named(image, Name::REGION, text);
}
