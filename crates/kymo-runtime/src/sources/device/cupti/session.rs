//! Turns CUPTI's records on and off, and fetches them.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use kymo_format::device::gap;

use super::super::log;
use super::api::{self, Cupti};
use super::{CUPTI, Gap, buffers, check, correlation, records};
use crate::recorder::{self, Image};

/// In the order in which they are turned on. With the first, CUPTI times a graph as a whole and leaves its nodes
/// alone. Tracing those has crashed programs whose graphs have conditional nodes, and has leaked device memory.
const NEEDED_RECORDS: [u32; 3] = [api::GRAPH_RECORD, api::KERNEL_RECORD, api::COPY_RECORD];
/// A kill loses the records that CUPTI still holds, so they are fetched this often while the program makes calls.
const FLUSH_PERIOD_US: u64 = 500_000;
/// How long the end of a session waits for another thread's call into CUPTI, which may be waiting for the loader.
const MAX_WAIT_US: u64 = 1_000_000;
/// That of CUDA 12.6. Before it, detaching CUPTI crashes a program that goes on to use its graphs.
const FIRST_VERSION_TO_DETACH_FROM_GRAPHS: u32 = 24;

/// Held by the one thread that is changing or flushing CUPTI.
static IS_BUSY: AtomicBool = AtomicBool::new(false);
static IS_TRACING: AtomicBool = AtomicBool::new(false);
static FLUSH_DUE_US: AtomicU64 = AtomicU64::new(0);
/// Streams that are being captured into graphs. A call that CUPTI makes meanwhile might void the capture.
static CAPTURES: AtomicU32 = AtomicU32::new(0);
static HAS_GRAPHS: AtomicBool = AtomicBool::new(false);

/// Which CUPTI the program is about to use.
#[derive(Clone, Copy, PartialEq)]
pub enum Successor {
    SameCopy,
    OtherCopy,
}

/// On a failure the subscription is given up.
pub fn begin(image: &Image, cupti: &'static Cupti) -> Result<(), Gap> {
    correlation::prepare();
    // SAFETY: CUPTI's own functions, and the callbacks stay loaded.
    unsafe {
        let registered = check((cupti.register_buffers)(buffers::give, records::take_buffer));
        if let Err(refusal) = registered.and_then(|()| start_tracing(cupti)) {
            stop_tracing(cupti);
            (cupti.unsubscribe)(cupti.subscriber);
            return Err(refusal);
        }
        CUPTI.set(Some(cupti));
        set_unflushed(image, true);
        // Registered after the driver's own exit handlers, so it runs while the driver still works.
        libc::atexit(flush_at_exit);
    }
    Ok(())
}

fn start_tracing(cupti: &Cupti) -> Result<(), Gap> {
    IS_TRACING.store(true, Relaxed);
    // SAFETY: CUPTI has buffers for its records.
    let enable = |kind| check(unsafe { (cupti.enable_records)(kind) });
    NEEDED_RECORDS.into_iter().try_for_each(enable)?;
    let _ = enable(api::PEER_COPY_RECORD);
    Ok(())
}

fn stop_tracing(cupti: &Cupti) {
    IS_TRACING.store(false, Relaxed);
    for kind in [api::PEER_COPY_RECORD].into_iter().chain(NEEDED_RECORDS.into_iter().rev()) {
        // SAFETY: no preconditions.
        unsafe { (cupti.disable_records)(kind) };
    }
}

/// Does nothing if the session has ended, another thread is using CUPTI, or a stream is being captured.
fn try_with_cupti(work: impl FnOnce(&Cupti)) {
    if CAPTURES.load(Relaxed) == 0 && !IS_BUSY.swap(true, Acquire) {
        if let Some(cupti) = CUPTI.get() {
            work(cupti);
        }
        IS_BUSY.store(false, Release);
    }
}

/// Before a call that gives the device work, so that a pause costs the device nothing.
#[inline(always)]
pub fn set_tracing(image: &Image, is_wanted: bool) {
    if IS_TRACING.load(Relaxed) != is_wanted {
        try_with_cupti(|cupti| {
            if !is_wanted {
                stop_tracing(cupti);
            } else if let Err(refusal) = start_tracing(cupti) {
                refusal.report(image);
            }
        });
    }
}

/// Fetches the buffers whose work has finished. It waits for no kernel, and may be called from a driver's callback.
pub fn flush() {
    // SAFETY: CUPTI has started.
    try_with_cupti(|cupti| _ = unsafe { (cupti.flush)(0) });
}

/// For records that would otherwise be lost unseen. Those of unfinished work come without times, which is reported.
pub fn flush_unfinished_too() {
    // SAFETY: CUPTI has started.
    try_with_cupti(|cupti| _ = unsafe { (cupti.flush)(api::FORCED_FLUSH) });
}

pub fn flush_if_due(image: &Image) {
    let now_us = image.clock.microseconds();
    let postpone = |due_us| (due_us <= now_us).then_some(now_us + FLUSH_PERIOD_US);
    if FLUSH_DUE_US.fetch_update(Relaxed, Relaxed, postpone).is_ok() {
        flush();
    }
}

pub fn note_capture_begun() {
    CAPTURES.fetch_add(1, Relaxed);
}

pub fn note_capture_ended() {
    let _ = CAPTURES.fetch_update(Relaxed, Relaxed, |captures| captures.checked_sub(1));
}

pub fn note_graph() {
    HAS_GRAPHS.store(true, Relaxed);
}

/// Takes the last records, and leaves CUPTI to a tool of the program's.
#[cold]
pub fn end(successor: Successor) {
    let Some(image) = recorder::own_image().filter(|_| CUPTI.get().is_some()) else { return };
    let deadline_us = image.clock.microseconds() + MAX_WAIT_US;
    while IS_BUSY.swap(true, Acquire) && image.clock.microseconds() < deadline_us {
        rustix::thread::sched_yield();
    }
    if let Some(cupti) = CUPTI.get() {
        // SAFETY: CUPTI has started, and this is none of its callbacks. It is detached only with no work in flight.
        unsafe {
            let is_idle = (cupti.flush)(0) == api::SUCCESS && buffers::are_all_back() && CAPTURES.load(Relaxed) == 0;
            stop_tracing(cupti);
            flush_all(image, cupti);
            (cupti.unsubscribe)(cupti.subscriber);
            CUPTI.set(None);
            let can_detach = cupti.version >= FIRST_VERSION_TO_DETACH_FROM_GRAPHS || !HAS_GRAPHS.load(Relaxed);
            if successor == Successor::OtherCopy && is_idle && can_detach {
                (cupti.detach)();
            }
        }
        Gap::of(gap::CUPTI_YIELDED).report(image);
    }
    IS_BUSY.store(false, Release);
}

fn set_unflushed(image: &Image, is_unflushed: bool) {
    if let Some(flag) = log::gap(image, gap::CUPTI_UNFLUSHED, &[]) {
        flag.store(is_unflushed.into(), Relaxed);
    }
}

fn flush_all(image: &Image, cupti: &Cupti) {
    // SAFETY: CUPTI has started.
    let status = unsafe { (cupti.flush)(api::FORCED_FLUSH) };
    set_unflushed(image, status != api::SUCCESS || !buffers::are_all_back());
}

extern "C" fn flush_at_exit() {
    if let Some((cupti, image)) = CUPTI.get().zip(recorder::own_image()) {
        flush_all(image, cupti);
    }
}
