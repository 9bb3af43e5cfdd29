//! The driver's calls that allocate and free device memory.

use kymo_format::device::{Device, Kind, Measure, Measures, Operation};

use super::super::allocations::{self, Allocation};
use super::super::sites::SiteHint;
use super::super::tracker::{EventOrigin, OperationTracker};
use super::api::{self, Call, Cupti};
use super::roles::{MemoryCall, Scope};
use crate::recorder::Image;

/// The name of the free of all that a context held.
const RESET: &[u8] = b"[reset]";

/// # Safety
/// `call` must be the entry to a function of this kind.
pub unsafe fn enter(tracker: &mut OperationTracker, image: &Image, cupti: &Cupti, kind: MemoryCall, call: &Call) {
    if tracker.innermost().is_some() {
        return;
    }
    // SAFETY: the caller's promise. Each function has the arguments that are read for it.
    let argument = |index| unsafe { call.argument(index) };
    let (device, bytes) = match kind {
        MemoryCall::Alloc | MemoryCall::AllocFromPool => (cupti.device_of(call), argument(1)),
        MemoryCall::AllocPitched => (cupti.device_of(call), 0),
        // SAFETY: the third argument is null, or points to the properties.
        MemoryCall::Create => match unsafe { (argument(2) as *const api::MemoryProperties).as_ref() } {
            Some(wanted) if wanted.place == api::ON_DEVICE => (Device::Nvidia(wanted.device as u16), argument(1)),
            _ => return,
        },
        // Memory from other calls, and libgomp's for a kernel's arguments, was never counted.
        MemoryCall::Free => {
            return tracker.begin_free(image, EventOrigin::Driver, argument(0), &[]).unwrap_or_default();
        }
        MemoryCall::Release => return release(tracker, image, argument(0)),
        MemoryCall::Unmap => return unmap(tracker, image, argument(0), argument(1)),
        MemoryCall::Retain | MemoryCall::Map => return,
    };
    let operation = Operation { kind: Kind::Alloc, device, ..Operation::default() };
    tracker.begin(image, EventOrigin::Driver, operation, SiteHint::Callers, Measures::ONCE.with(Measure::Bytes, bytes));
}

/// # Safety
/// `call` must be the return from a function of this kind.
pub unsafe fn leave(tracker: &mut OperationTracker, image: &Image, kind: MemoryCall, call: &Call) {
    // SAFETY: the caller's promise. A call that succeeded has written through the arguments that are followed.
    let (argument, written) = (|index| unsafe { call.argument(index) }, |index| unsafe { call.written(index) });
    match kind {
        MemoryCall::Alloc | MemoryCall::AllocPitched => {
            let Some(open) = tracker.ending(image, EventOrigin::Driver) else { return };
            if kind == MemoryCall::AllocPitched {
                let (pitch, rows) = (written(1), argument(3));
                open.measures[Measure::Bytes] = pitch.saturating_mul(rows);
            }
            tracker.end_allocation(image, EventOrigin::Driver, written(0));
            allocations::with(|table| table.bind(written(0), call.context as u64));
        }
        MemoryCall::AllocFromPool | MemoryCall::Create => {
            tracker.end_allocation(image, EventOrigin::Driver, written(0))
        }
        MemoryCall::Retain => allocations::with(|table| table.retain(written(0))),
        // SAFETY: the call has returned.
        MemoryCall::Map if unsafe { call.has_succeeded() } => {
            let (address, bytes, handle) = (argument(0), argument(1), argument(3));
            allocations::with(|table| table.map(address, bytes, handle));
        }
        _ => _ = tracker.end(image, EventOrigin::Driver),
    }
}

fn release(tracker: &mut OperationTracker, image: &Image, handle: u64) {
    if allocations::with(|table| table.release(handle)) {
        // One call may free several.
        tracker.end(image, EventOrigin::Driver);
        tracker.begin_free(image, EventOrigin::Driver, handle, &[]);
    }
}

/// A range may cover several mappings, one after another.
fn unmap(tracker: &mut OperationTracker, image: &Image, mut address: u64, bytes: u64) {
    let end = address.saturating_add(bytes);
    while address < end
        && let Some(mapping) = allocations::with(|table| table.unmap(address))
    {
        release(tracker, image, mapping.handle);
        address = address.saturating_add(mapping.bytes);
    }
}

/// Frees what goes with a context that is about to be destroyed, as by `cudaDeviceReset`.
///
/// # Safety
/// The first argument of `call` must be the context or the device.
pub unsafe fn begin_reset(tracker: &mut OperationTracker, image: &Image, scope: Scope, call: &Call) {
    // SAFETY: the caller's promise. A device's number has 32 bits.
    let should_free = |allocation: &Allocation| unsafe {
        match scope {
            Scope::Context => allocation.context == call.argument(0),
            Scope::Device => {
                call.arguments.cast::<u32>().as_ref().map(|&it| Device::Nvidia(it as u16)) == Some(allocation.device)
            }
        }
    };
    let Some((device, measures)) = allocations::with(|table| {
        let (device, bytes) = table.free_bound(should_free)?;
        Some((device, Measures::ONCE.with(Measure::Bytes, bytes).with(Measure::HeldBytes, table.held_bytes(device))))
    }) else {
        return;
    };
    let operation = Operation { kind: Kind::Free, device, name: RESET, ..Operation::default() };
    tracker.begin(image, EventOrigin::Driver, operation, SiteHint::Callers, measures);
}
