//! What the link stubs and the Rust crate call. Results go through pointers, so that an absent kymo leaves them alone.

use core::ffi::{c_char, c_int, c_long};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kymo_format::capture::{self, Capture, Refusal};
use kymo_format::control::Steering;
use kymo_format::counters::Backend;
use kymo_format::fact::{CaptureRefused, Name};

use super::{capture as captures, user};
use crate::os::text::CStrBuffer;
use crate::recorder::{self, program_text, steering};

/// Bounds the facts of a program that passes bad settings in a loop.
const MAX_REFUSALS_WRITTEN: u32 = 8;
const MAX_REFUSED_NAME_BYTES: usize = 200;

static REFUSALS: AtomicU32 = AtomicU32::new(0);

/// A handle is the counter's index plus one, so that a null pointer is none.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn __kymo_counter_new(
    name: *const c_char,
    name_length: c_long,
    unit: *const c_char,
    unit_length: c_long,
    handle: &mut usize,
) {
    let Some(image) = recorder::own_image() else { return };
    // SAFETY: the program's own arguments.
    let (name, unit) = unsafe { (program_text::name(image, name, name_length), program_text::text(unit, unit_length)) };
    *handle = user::find_or_make(image, name, unit).map_or(*handle, |index| index + 1);
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __kymo_counter_add(handle: usize, amount: i64) {
    user::add(handle.wrapping_sub(1), amount);
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __kymo_counter_set(handle: usize, value: f64) {
    user::set(handle.wrapping_sub(1), value);
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn __kymo_capture_set(
    period_us: u32,
    counters: *const c_char,
    counters_length: c_long,
    backends: *const c_char,
    backends_length: c_long,
    status: &mut c_int,
) {
    let Some(image) = recorder::own_image() else { return };
    // SAFETY: the program's own arguments.
    let lists =
        unsafe { [program_text::text(counters, counters_length), program_text::text(backends, backends_length)] };
    let is_cut = counters_length.max(backends_length) > Name::MAX_TEXT_BYTES as c_long;
    let refused = match if is_cut { Err(Refusal::TooManyNames) } else { parse(period_us, lists) } {
        Ok(_) if (1..capture::MIN_PERIOD_US).contains(&period_us) => (CaptureRefused::SHORT_PERIOD, &[][..]),
        Ok(capture) => {
            steering::replace(|old| Steering { capture, ..old });
            return captures::wait_for_perf();
        }
        Err(Refusal::UnknownCounter(name)) => (CaptureRefused::UNKNOWN_COUNTER, name),
        Err(Refusal::UnknownBackend(name)) => (CaptureRefused::UNKNOWN_BACKEND, name),
        Err(Refusal::TooManyNames) => (CaptureRefused::TOO_MANY_NAMES, &[][..]),
    };
    *status = -1;
    if REFUSALS.fetch_update(Relaxed, Relaxed, |count| (count < MAX_REFUSALS_WRITTEN).then_some(count + 1)).is_ok() {
        let (cause, name) = refused;
        image.write(CaptureRefused { cause, name: name.get(..MAX_REFUSED_NAME_BYTES).unwrap_or(name) });
    }
}

/// If no backend is named, those of the named counters are used. If no counter is named either, `process` is.
fn parse<'a>(period_us: u32, [counters, backends]: [&'a [u8]; 2]) -> Result<Capture, Refusal<'a>> {
    let named = Capture { period_us, ..Capture::default() }.with_backends(backends)?;
    let (is_implied, is_open) = (named.backends().next().is_none(), named.backends().any(Backend::is_open));
    let mut capture = named.with_counters(counters, |capture, name, built_in| {
        let backend = built_in.or_else(|| user::exists(name).then_some(Backend::User));
        if let Some(backend) = backend
            && is_implied
        {
            capture.activate(backend);
        }
        backend.is_some() || is_open
    })?;
    if capture.backends().next().is_none() {
        capture.activate(Backend::Process);
    }
    Ok(capture)
}

/// As the stubs and the Rust crate declare it. They pass it zeroed, so each list ends in a NUL.
#[repr(C)]
struct CaptureSettings {
    period_us: u32,
    counters: [u8; 1024],
    backends: [u8; 64],
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __kymo_capture_get(lists: &mut CaptureSettings) {
    let Steering { capture, .. } = steering::current();
    let mut backends = CStrBuffer::<64>::new();
    for (index, backend) in capture.backends().enumerate() {
        backends.push(if index == 0 { b"" } else { b"," }).push(backend.name().as_bytes());
    }
    lists.period_us = capture.period_us;
    lists.counters.iter_mut().zip(capture.names()).for_each(|(place, &byte)| *place = byte);
    lists.backends.iter_mut().zip(backends.as_c_str().to_bytes()).for_each(|(place, &byte)| *place = byte);
}
