//! The CUDA driver's calls. They are operations of their own only where OpenACC has told of nothing around them.

use core::ffi::CStr;
use core::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use kymo_format::device::{Device, Kind, Measure, Measures, Operation};

use super::super::sites::Whence;
use super::super::tracker::{self, Tracker, Witness};
use super::CUPTI;
use super::api::{Call, Cupti, DRIVER_CALLS, Handle};
use super::causes::{self, Cause};
use crate::recorder::{self, Image, program_text};

const LAUNCH: u8 = 1;
const GRAPH_LAUNCH: u8 = 2;
const COPY: u8 = 3;
const WAIT: u8 = 4;
const ALLOC: u8 = 5;
const FREE: u8 = 6;
/// A kill loses the records that CUPTI still holds, so they are fetched this often while the program makes calls.
const FLUSH_PERIOD_US: u64 = 500_000;

/// By CUPTI's number for the function.
static ROLES: [AtomicU8; 2048] = [const { AtomicU8::new(0) }; 2048];
static FLUSH_DUE_US: AtomicU64 = AtomicU64::new(0);

fn role_of(function: &[u8]) -> Option<u8> {
    // What follows an underscore is a version, or a kind of default stream.
    Some(match (function.split(|&byte| byte == b'_').next()?, function) {
        (b"cuLaunchKernel" | b"cuLaunchKernelEx" | b"cuLaunchCooperativeKernel", _) => LAUNCH,
        (b"cuGraphLaunch", _) => GRAPH_LAUNCH,
        (b"cuCtxSynchronize" | b"cuStreamSynchronize" | b"cuEventSynchronize", _) => WAIT,
        (b"cuMemAllocManaged" | b"cuMemAllocAsync" | b"cuMemAllocFromPoolAsync", _) | (_, b"cuMemAlloc_v2") => ALLOC,
        (b"cuMemFreeAsync", _) | (_, b"cuMemFree_v2") => FREE,
        _ if function.starts_with(b"cuMemcpy") => COPY,
        _ => return None,
    })
}

/// The functions are picked by name, so that those of any version are found.
///
/// # Safety
/// `subscriber` must be this CUPTI's.
pub unsafe fn enable(cupti: &Cupti, subscriber: Handle) {
    for (number, place) in (0..).zip(&ROLES) {
        let mut name = core::ptr::null();
        // SAFETY: the caller's promise, and CUPTI's names are C strings.
        unsafe {
            let is_named = (cupti.callback_name)(DRIVER_CALLS, number, &mut name) == 0 && !name.is_null();
            if let Some(role) = is_named.then(|| role_of(CStr::from_ptr(name).to_bytes())).flatten() {
                place.store(role, Relaxed);
                (cupti.enable_callback)(1, subscriber, DRIVER_CALLS, number);
            }
        }
    }
}

pub unsafe extern "C" fn on_call(_: Handle, domain: u32, number: u32, call: *const Call) {
    let role = ROLES.get(number as usize).filter(|_| domain == DRIVER_CALLS).map(|role| role.load(Relaxed));
    let Some((cupti, role @ 1..)) = CUPTI.get().zip(role) else { return };
    // SAFETY: CUPTI describes a call of this role, for as long as the callback lasts.
    unsafe {
        let Some(call) = call.as_ref() else { return };
        if call.is_exit == 0 {
            tracker::with(|tracker, image| enter(tracker, image, cupti, role, call));
        } else {
            tracker::with(|tracker, image| leave(tracker, image, role, call));
            flush_if_due(cupti);
        }
    }
}

unsafe fn enter(tracker: &mut Tracker, image: &Image, cupti: &Cupti, role: u8, call: &Call) {
    if tracker.innermost().is_none() && role != COPY {
        // SAFETY: the caller's promise. An allocation's second argument is its size, and a free's first its address.
        unsafe {
            let argument = |index| if call.arguments.is_null() { 0 } else { call.arguments.add(index).read() };
            let (kind, name, bytes) = match role {
                LAUNCH => (Kind::Launch, program_text::text(call.symbol, program_text::length_of(call.symbol)), 0),
                GRAPH_LAUNCH => (Kind::Launch, &b"[graph]"[..], 0),
                WAIT => (Kind::Wait, &[][..], 0),
                ALLOC => (Kind::Alloc, &[][..], argument(1)),
                // Memory from other calls, and libgomp's for a kernel's arguments, was never counted.
                _ => return tracker.begin_free(image, Witness::Driver, argument(0), &[]).unwrap_or_default(),
            };
            let mut ordinal = 0;
            let is_known = !call.context.is_null() && (cupti.device_of)(call.context, &mut ordinal) == 0;
            let device = if is_known { Device::Nvidia(ordinal as u16) } else { Device::Unknown };
            let operation = Operation { kind, device, name, ..Operation::default() };
            let measures = Measures::ONCE.with(Measure::Bytes, bytes);
            tracker.begin(image, Witness::Driver, operation, Whence::Callers, measures);
        }
    }
    if matches!(role, LAUNCH | GRAPH_LAUNCH | COPY) {
        let transfer = tracker.innermost().filter(|open| matches!(open.kind, Kind::Upload | Kind::Download));
        let echoed = transfer.filter(|_| role == COPY).map(|transfer| transfer.id);
        let id = echoed.unwrap_or_else(|| tracker.site(image, Whence::Callers));
        causes::note(call.correlation, Cause { id, is_echo: echoed.is_some(), fate: tracker.fate(image.now()) });
    }
}

unsafe fn leave(tracker: &mut Tracker, image: &Image, role: u8, call: &Call) {
    if role == ALLOC {
        // SAFETY: the caller's promise. An allocation that succeeded has written through its first argument.
        let address = unsafe {
            let place = call.arguments.as_ref().filter(|_| call.result.as_ref() == Some(&0));
            place.and_then(|&place| (place as *const u64).as_ref()).copied()
        };
        tracker.end_allocation(image, Witness::Driver, address.unwrap_or(0));
    } else {
        tracker.end(image, Witness::Driver);
    }
}

fn flush_if_due(cupti: &Cupti) {
    let Some(now_us) = recorder::image().map(|image| image.clock.microseconds()) else { return };
    let postpone = |due_us| (due_us <= now_us).then_some(now_us + FLUSH_PERIOD_US);
    if FLUSH_DUE_US.fetch_update(Relaxed, Relaxed, postpone).is_ok() {
        // SAFETY: CUPTI allows this in the callback of a driver's call. It waits for no kernel.
        unsafe { (cupti.flush)(0) };
    }
}
