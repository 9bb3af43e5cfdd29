//! The CUDA driver's calls. One is an operation of its own only if no OpenACC operation encloses it.

use kymo_format::device::{Kind, Measures, Operation};

use super::super::log::Treatment;
use super::super::sites::SiteHint;
use super::super::tracker::{self, EventOrigin, OperationTracker};
use super::api::{self, Call, Cupti, DRIVER_CALLS, Handle};
use super::correlation::{self, HostCall};
use super::roles::{self, DriverRole};
use super::{CUPTI, memory, session};
use crate::recorder::{self, Image, program_text, state};

pub unsafe extern "C" fn on_call(_: Handle, domain: u32, number: u32, call: *const Call) {
    // SAFETY: CUPTI describes the call for as long as the callback lasts.
    let Some(call) = (unsafe { call.as_ref() }).filter(|_| domain == DRIVER_CALLS) else { return };
    let (Some(cupti), Some(image), Some(role)) = (CUPTI.get(), recorder::image(), roles::of(number)) else { return };
    // SAFETY: the call is one of this role.
    unsafe { if call.is_exit == 0 { enter(image, cupti, role, call) } else { leave(image, role, call) } }
}

/// CUPTI is called only outside `tracker::with`, since it may deliver records during a call, and those need the
/// tracker.
///
/// # Safety
/// `call` must be the entry to a function of this role.
unsafe fn enter(image: &Image, cupti: &Cupti, role: DriverRole, call: &Call) {
    match role {
        DriverRole::Launch | DriverRole::GraphLaunch | DriverRole::QueuedCopy | DriverRole::BlockingCopy => {
            let treatment = tracker::with(|tracker, image| {
                // SAFETY: the caller's promise.
                unsafe { begin(tracker, image, cupti, role, call) };
                remember_host_call(tracker, image, role, call)
            });
            session::set_tracing(image, treatment != Some(Treatment::Skipped) || state::current().is_recording());
        }
        // SAFETY: the caller's promise.
        DriverRole::Wait => _ = tracker::with(|tracker, image| unsafe { begin(tracker, image, cupti, role, call) }),
        DriverRole::Memory(kind) => {
            // SAFETY: the caller's promise.
            _ = tracker::with(|tracker, _| unsafe { memory::enter(tracker, image, cupti, kind, call) })
        }
        DriverRole::ContextEnd(None) => session::flush(),
        DriverRole::ContextEnd(Some(scope)) => {
            session::flush_unfinished_too();
            // SAFETY: the caller's promise.
            tracker::with(|tracker, image| unsafe { memory::begin_reset(tracker, image, scope, call) });
        }
        DriverRole::InstantiateGraph => session::note_graph(),
        DriverRole::BeginCapture | DriverRole::EndCapture => {}
    }
}

/// # Safety
/// `call` must be the return from a function of this role.
unsafe fn leave(image: &Image, role: DriverRole, call: &Call) {
    tracker::with(|tracker, image| match role {
        // SAFETY: the caller's promise.
        DriverRole::Memory(kind) => unsafe { memory::leave(tracker, image, kind, call) },
        _ => _ = tracker.end(image, EventOrigin::Driver),
    });
    match role {
        // SAFETY: the call has returned.
        DriverRole::BeginCapture if unsafe { call.has_succeeded() } => session::note_capture_begun(),
        DriverRole::EndCapture => session::note_capture_ended(),
        _ => session::flush_if_due(image),
    }
}

/// Begins the host's side of a launch or a wait.
///
/// # Safety
/// As for [`enter`].
unsafe fn begin(tracker: &mut OperationTracker, image: &Image, cupti: &Cupti, role: DriverRole, call: &Call) {
    let (kind, name) = match role {
        _ if tracker.innermost().is_some() => return,
        DriverRole::Launch => {
            // SAFETY: the caller's promise; a launch has its kernel's name.
            (Kind::Launch, unsafe { program_text::text(call.symbol, program_text::length_of(call.symbol)) })
        }
        DriverRole::GraphLaunch => (Kind::Launch, api::GRAPH),
        DriverRole::BlockingCopy => (Kind::Wait, Operation::COPY),
        DriverRole::Wait => (Kind::Wait, &[][..]),
        _ => return,
    };
    let operation = Operation { kind, device: cupti.device_of(call), name, ..Operation::default() };
    tracker.begin(image, EventOrigin::Driver, operation, SiteHint::Callers, Measures::ONCE);
}

/// Remembers where the call came from, for the device's work that it queues. Returns the treatment of that work.
fn remember_host_call(tracker: &mut OperationTracker, image: &Image, role: DriverRole, call: &Call) -> Treatment {
    let transfer = tracker.innermost().filter(|open| matches!(open.kind, Kind::Upload | Kind::Download));
    let counted_transfer = transfer
        .filter(|_| matches!(role, DriverRole::QueuedCopy | DriverRole::BlockingCopy))
        .map(|transfer| transfer.id);
    let id = counted_transfer.unwrap_or_else(|| tracker.site(image, SiteHint::Callers));
    let treatment = tracker.treatment(image.now());
    correlation::remember(
        call.correlation,
        HostCall { id, is_counted_transfer: counted_transfer.is_some(), treatment },
    );
    treatment
}
