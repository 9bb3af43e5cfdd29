//! The program's own regions. The stubs that programs link find these functions by name, so they never change.

use core::ffi::{c_char, c_long};

use kymo_format::fact::Name;

use super::thread::{self, Hooks};
use crate::recorder::{self, counts, names, program_text, state};

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
unsafe extern "C" fn __kymo_region_begin(name: *const c_char, length: c_long) {
    let Some(image) = recorder::image() else { return };
    // SAFETY: the program's own arguments.
    let text = unsafe { program_text::name(image, name, length) };
    let wanted = Name { kind: Name::REGION, text, ..Name::default() };
    let done = thread::with(image, |hooks| hooks.calls.enter_named(image, names::intern(image, wanted)));
    if done.is_none() && state::current().is_recording() {
        counts::add_shared(image, wanted);
    }
}

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
unsafe extern "C" fn __kymo_region_end(name: *const c_char, length: c_long) {
    let Some(image) = recorder::image() else { return };
    // SAFETY: the program's own arguments.
    let text = program_text::or_unnamed(unsafe { program_text::text(name, length) });
    thread::with(image, |Hooks { calls, .. }| {
        let mut regions = calls
            .stack
            .iter()
            .enumerate()
            .rev()
            .filter_map(|(index, open)| Some((index, open.named(Name::REGION)?)))
            .enumerate();
        let Some((newer_regions, (index, _))) = regions.find(|(_, (_, name))| name.fact.text == text) else {
            return counts::add_repair(image, Name::UNMATCHED_END, text);
        };
        calls.close(image, index);
        if newer_regions > 0 {
            counts::add_repair(image, Name::OVERLAP, text);
        }
    });
}
