//! The transfers, allocations and waits that GCC's runtime raises no OpenACC events for.
//!
//! Every byte that libgomp moves goes through a plugin's functions, which it finds with `dlsym`. So libgomp's own
//! calls of `dlsym`, and nobody else's, are redirected here, and it gets wrappers for those functions.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kymo_format::device::{Device, Kind, Measure, Measures, Operation, gap};

use super::allocations::{Fingerprint, HostTransfer};
use super::cupti;
use super::log::add_gap;
use super::sites::SiteHint;
use super::tracker::{self, EventOrigin};
use crate::arch::CallFrame;
use crate::os::binary::Binary;
use crate::os::resolve::{self, RealFunction};

const NVPTX: usize = 0;
const GCN: usize = 1;
const SYNCHRONOUS: c_int = -2;

#[derive(Clone, Copy)]
enum PluginFunction {
    Upload,
    Download,
    QueueUpload,
    QueueDownload,
    Alloc,
    Free,
    Synchronize,
    Init,
}

/// By plugin and function.
static REAL: [[AtomicUsize; 8]; 2] = [const { [const { AtomicUsize::new(0) }; 8] }; 2];

/// From libgomp's constructor, which is before it loads any plugin.
pub fn watch_plugins(libgomp: &Binary) {
    // SAFETY: it returns the real function or one that calls it, and the loader runs one constructor at a time.
    unsafe { libgomp.redirect(c"dlsym", look_up as *const ()) };
}

pub fn is_watched(device: Device) -> bool {
    match device {
        Device::Nvidia(_) => real::<NVPTX>(PluginFunction::Upload) != 0,
        Device::Radeon(_) => real::<GCN>(PluginFunction::Upload) != 0,
        _ => false,
    }
}

fn real<const PLUGIN: usize>(function: PluginFunction) -> usize {
    REAL.get(PLUGIN).and_then(|plugin| plugin.get(function as usize)).map_or(0, |address| address.load(Relaxed))
}

unsafe extern "C" fn look_up(plugin: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: libgomp passes a library that it has opened and a C string, and a plugin's type takes no arguments.
    unsafe {
        let kind = resolve::look_up(plugin, c"GOMP_OFFLOAD_get_type");
        let kind = kind.map(|function| core::mem::transmute::<usize, unsafe extern "C" fn() -> c_int>(function)());
        // Last, since libgomp reads its error.
        let found = libc::dlsym(plugin, name) as usize;
        let name = CStr::from_ptr(name).to_bytes();
        match kind.filter(|_| found != 0) {
            Some(5) => wrap::<NVPTX>(name, found),
            Some(8) => wrap::<GCN>(name, found),
            _ => None,
        }
        .unwrap_or(found)
    }
}

fn wrap<const PLUGIN: usize>(name: &[u8], found: usize) -> Option<usize> {
    let (function, wrapper) = match name.strip_prefix(b"GOMP_OFFLOAD_")? {
        b"host2dev" => (PluginFunction::Upload, copy::<PLUGIN, true, false> as *const ()),
        b"dev2host" => (PluginFunction::Download, copy::<PLUGIN, false, false> as *const ()),
        b"openacc_async_host2dev" => (PluginFunction::QueueUpload, copy::<PLUGIN, true, true> as *const ()),
        b"openacc_async_dev2host" => (PluginFunction::QueueDownload, copy::<PLUGIN, false, true> as *const ()),
        b"alloc" => (PluginFunction::Alloc, alloc::<PLUGIN> as *const ()),
        b"free" => (PluginFunction::Free, free::<PLUGIN> as *const ()),
        b"openacc_async_synchronize" => (PluginFunction::Synchronize, synchronize::<PLUGIN> as *const ()),
        b"init_device" => (PluginFunction::Init, init::<PLUGIN> as *const ()),
        _ => return None,
    };
    let known = REAL.get(PLUGIN)?.get(function as usize)?.compare_exchange(0, found, Relaxed, Relaxed);
    // A second build of the same plugin goes unwatched.
    known.err().is_none_or(|other| other == found).then_some(wrapper as usize)
}

/// All of the argument registers are passed on, so a version that adds an argument gets it.
type Arguments = [usize; 6];
type Registers = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

/// # Safety
/// `function` must take these arguments, or the first of them.
unsafe fn call(function: usize, [a, b, c, d, e, f]: Arguments) -> usize {
    // SAFETY: the caller's promise.
    unsafe { core::mem::transmute::<usize, Registers>(function)(a, b, c, d, e, f) }
}

/// Of a C `bool`, only the lowest byte is set.
fn is_true(result: usize) -> bool {
    result as u8 != 0
}

fn begin<const PLUGIN: usize>(kind: Kind, ordinal: usize, bytes: usize) {
    let device = if PLUGIN == NVPTX { Device::Nvidia(ordinal as u16) } else { Device::Radeon(ordinal as u16) };
    let measures = Measures::ONCE.with(Measure::Bytes, bytes as u64);
    let operation = Operation { kind, device, ..Operation::default() };
    tracker::with(|tracker, image| tracker.begin(image, EventOrigin::Plugin, operation, SiteHint::Caller, measures));
}

fn begin_wait(origin: EventOrigin) {
    tracker::with(|tracker, image| {
        let operation = Operation { kind: Kind::Wait, device: tracker.device, ..Operation::default() };
        tracker.begin(image, origin, operation, SiteHint::Caller, Measures::ONCE);
    });
}

fn end(origin: EventOrigin) {
    tracker::with(|tracker, image| tracker.end(image, origin));
}

/// Declares wrappers that see their argument registers as one array. They return what the real function does.
macro_rules! wrappers {
    ($(fn $name:ident<PLUGIN $(, $flag:ident)*>($arguments:ident) $body:block)*) => {$(
        unsafe extern "C" fn $name<const PLUGIN: usize $(, const $flag: bool)*>(
            a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
        ) -> usize {
            let $arguments: Arguments = [a, b, c, d, e, f];
            $body
        }
    )*};
}

wrappers! {
    fn copy<PLUGIN, IS_UPLOAD, IS_QUEUED>(arguments) {
        let [ordinal, to, from, bytes, ..] = arguments;
        let (kind, function, host_address) = match (IS_UPLOAD, IS_QUEUED) {
            (true, false) => (Kind::Upload, PluginFunction::Upload, from as u64),
            (true, true) => (Kind::Upload, PluginFunction::QueueUpload, from as u64),
            (false, false) => (Kind::Download, PluginFunction::Download, to as u64),
            (false, true) => (Kind::Download, PluginFunction::QueueDownload, to as u64),
        };
        if bytes > 0 {
            begin::<PLUGIN>(kind, ordinal, bytes);
        }
        // SAFETY: libgomp's own call.
        let result = unsafe { call(real::<PLUGIN>(function), arguments) };
        tracker::with(|tracker, image| {
            // What a routine passes for the host's side may be memory that only the driver can read.
            if is_true(result) && tracker.ending(image, EventOrigin::Plugin).is_some() && tracker.is_in_clause() {
                let (has_arrived, bytes) = (IS_UPLOAD || !IS_QUEUED, bytes as u64);
                // SAFETY: a clause names a variable of the host's, whose bytes the driver has just accepted.
                let fingerprint = has_arrived.then(|| unsafe { Fingerprint::of(host_address, bytes) }).flatten();
                tracker.check_for_repeat(&HostTransfer { is_upload: IS_UPLOAD, host_address, bytes, fingerprint });
            }
            tracker.end(image, EventOrigin::Plugin);
        });
        result
    }

    fn alloc<PLUGIN>(arguments) {
        let [ordinal, bytes, ..] = arguments;
        begin::<PLUGIN>(Kind::Alloc, ordinal, bytes);
        // SAFETY: libgomp's own call.
        let address = unsafe { call(real::<PLUGIN>(PluginFunction::Alloc), arguments) };
        tracker::with(|tracker, image| tracker.end_allocation(image, EventOrigin::Plugin, address as u64));
        address
    }

    fn free<PLUGIN>(arguments) {
        let [_, address, ..] = arguments;
        tracker::with(|tracker, image| {
            let begun = tracker.begin_free(image, EventOrigin::Plugin, address as u64, &[]);
            add_gap(image, gap::UNKNOWN_FREE, (begun.is_none() && address != 0).into());
        });
        // SAFETY: libgomp's own call.
        let result = unsafe { call(real::<PLUGIN>(PluginFunction::Free), arguments) };
        end(EventOrigin::Plugin);
        result
    }

    fn synchronize<PLUGIN>(arguments) {
        begin_wait(EventOrigin::Plugin);
        // SAFETY: libgomp's own call.
        let result = unsafe { call(real::<PLUGIN>(PluginFunction::Synchronize), arguments) };
        end(EventOrigin::Plugin);
        result
    }

    fn init<PLUGIN>(arguments) {
        if PLUGIN == NVPTX {
            cupti::start();
        }
        let [ordinal, ..] = arguments;
        begin::<PLUGIN>(Kind::Init, ordinal, 0);
        // SAFETY: libgomp's own call.
        let result = unsafe { call(real::<PLUGIN>(PluginFunction::Init), arguments) };
        end(EventOrigin::Plugin);
        result
    }
}

static REAL_WAIT: RealFunction = RealFunction::new();

/// `GOACC_wait(queue, count, ...)`. A directive counts once, however many queues it finds busy.
#[cfg_attr(not(test), unsafe(no_mangle))]
#[unsafe(naked)]
#[allow(non_snake_case)]
unsafe extern "C" fn GOACC_wait() {
    jump_with_context!(wait_directive, REAL_WAIT)
}

unsafe extern "C" fn wait_directive(real: &RealFunction, frame: *const CallFrame) {
    const QUEUES_PER_CALL: usize = 4;
    // SAFETY: the frame is the live call's, whose second argument counts those that follow.
    unsafe {
        let Some(function) = real.address(|| c"GOACC_wait", (*frame).return_address) else { return };
        let function = core::mem::transmute::<usize, unsafe extern "C" fn(c_int, c_int, ...)>(function);
        let argument = |index| CallFrame::argument(frame, index).read() as c_int;
        let (waiter, count) = (argument(0), argument(1).max(0) as usize);
        // With `async`, it is a queue that waits and not the host.
        if waiter == SYNCHRONOUS {
            begin_wait(EventOrigin::WaitDirective);
        }
        // libgomp takes the queues one by one, so a long list can be passed on in parts.
        for first in (0..count.max(1)).step_by(QUEUES_PER_CALL) {
            let length = (count - first).min(QUEUES_PER_CALL);
            let [a, b, c, d] =
                core::array::from_fn(|index| if index < length { argument(2 + first + index) } else { 0 });
            function(waiter, length as c_int, a, b, c, d);
        }
    }
    end(EventOrigin::WaitDirective);
}
