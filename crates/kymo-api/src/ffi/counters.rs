//! The runtime's functions for counters and their capture.

use core::ffi::{c_int, c_long};

use super::runtime::RuntimeFunction;

type New = unsafe extern "C" fn(*const u8, c_long, *const u8, c_long, &mut usize);
type SetCapture = unsafe extern "C" fn(u32, *const u8, c_long, *const u8, c_long, &mut c_int);

static NEW: RuntimeFunction = RuntimeFunction::new(c"__kymo_counter_new");
static ADD: RuntimeFunction = RuntimeFunction::new(c"__kymo_counter_add");
static SET: RuntimeFunction = RuntimeFunction::new(c"__kymo_counter_set");
static SET_CAPTURE: RuntimeFunction = RuntimeFunction::new(c"__kymo_capture_set");
static GET_CAPTURE: RuntimeFunction = RuntimeFunction::new(c"__kymo_capture_get");

/// The runtime fills it in. Each list ends in a NUL.
#[derive(Clone, PartialEq, Eq)]
#[repr(C)]
pub struct CaptureSettings {
    pub period_us: u32,
    pub counters: [u8; 1024],
    pub backends: [u8; 64],
}

pub fn new(name: &str, unit: &str) -> usize {
    let mut handle = 0;
    // SAFETY: that is the function's type, and it reads only the bytes that it is given.
    unsafe {
        if let Some(new) = NEW.function::<New>() {
            new(name.as_ptr(), name.len() as c_long, unit.as_ptr(), unit.len() as c_long, &mut handle);
        }
    }
    handle
}

#[inline]
pub fn add(handle: usize, amount: i64) {
    // SAFETY: that is the function's type, and it takes any handle.
    if let Some(add) = unsafe { ADD.function::<extern "C" fn(usize, i64)>() } {
        add(handle, amount);
    }
}

#[inline]
pub fn set(handle: usize, value: f64) {
    // SAFETY: that is the function's type, and it takes any handle.
    if let Some(set) = unsafe { SET.function::<extern "C" fn(usize, f64)>() } {
        set(handle, value);
    }
}

/// Whether it was accepted.
pub fn set_capture(period_us: u32, counters: &str, backends: &str) -> bool {
    let (mut status, lengths) = (0, [counters.len() as c_long, backends.len() as c_long]);
    // SAFETY: that is the function's type, and it reads only the bytes that it is given.
    unsafe {
        if let Some(set) = SET_CAPTURE.function::<SetCapture>() {
            set(period_us, counters.as_ptr(), lengths[0], backends.as_ptr(), lengths[1], &mut status);
        }
    }
    status == 0
}

pub fn capture() -> CaptureSettings {
    let mut settings = CaptureSettings { period_us: 0, counters: [0; _], backends: [0; _] };
    // SAFETY: that is the function's type.
    if let Some(get) = unsafe { GET_CAPTURE.function::<extern "C" fn(&mut CaptureSettings)>() } {
        get(&mut settings);
    }
    settings
}
