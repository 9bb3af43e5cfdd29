//! The tool for OpenACC's profiling interface. Callbacks may run under the runtime's lock, so they never call it.

use core::ffi::c_int;

use kymo_format::device::{Device, Kind, Measure, Measures, Operation, gap};
use zerocopy::FromBytes;

use super::allocations::HostTransfer;
use super::log::add_gap;
use super::sites::{FrameVariable, SiteHint};
use super::tracker::{self, EventOrigin, OperationTracker};
use super::{cupti, libgomp, runtime_text};
use crate::os::binary::Binary;
use crate::recorder::{self, Image};

/// `acc_event_t`. From `ENTER_DATA` on, and for the first two, an event's end has the next number.
mod event {
    pub const DEVICE_INIT: u8 = 1;
    pub const DEVICE_SHUTDOWN: u8 = 3;
    pub const RUNTIME_SHUTDOWN: u8 = 5;
    pub const CREATE: u8 = 6;
    pub const DELETE: u8 = 7;
    pub const ALLOC: u8 = 8;
    pub const FREE: u8 = 9;
    pub const ENTER_DATA: u8 = 10;
    pub const EXIT_DATA: u8 = 12;
    pub const UPDATE: u8 = 14;
    pub const COMPUTE: u8 = 16;
    pub const LAUNCH: u8 = 18;
    pub const UPLOAD: u8 = 20;
    pub const DOWNLOAD: u8 = 22;
    pub const WAIT: u8 = 24;
    pub const LAST: u8 = 25;
}

/// Offsets in `acc_prof_info`.
mod profile {
    pub const VERSION: usize = 8;
    pub const DEVICE_TYPE: usize = 12;
    pub const DEVICE_NUMBER: usize = 16;
    pub const THREAD: usize = 20;
    pub const ASYNC: usize = 24;
    pub const FILE: usize = 40;
    pub const FUNCTION: usize = 48;
    pub const LINE: usize = 56;
}

/// Offsets in `acc_event_info`, for data and for launches.
mod detail {
    pub const CONSTRUCT: usize = 8;
    pub const IS_IMPLICIT: usize = 12;
    pub const NAME: usize = 24;
    pub const BYTES: usize = 32;
    pub const HOST_ADDRESS: usize = 40;
    pub const DEVICE_ADDRESS: usize = 48;
    pub const GANGS: usize = 32;
    pub const WORKERS: usize = 40;
    pub const VECTOR_LENGTH: usize = 48;
}

const DATA_CONSTRUCT: i32 = 3;
const HOST_DATA_CONSTRUCT: i32 = 6;
const SYNCHRONOUS: i64 = -2;
const GCC_VERSION: i32 = 201_711;

type Callback = unsafe extern "C" fn(Info, Info, Info);
pub type Register = unsafe extern "C" fn(c_int, Callback, c_int);

/// One of the interface's structs. Each starts with a type and the number of its bytes that are valid.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Info(*const i32);

impl Info {
    #[inline(always)]
    fn field<T: FromBytes>(self, offset: usize) -> Option<T> {
        // SAFETY: only a callback makes these, and the runtime vouches for the first two words and the valid bytes.
        unsafe {
            let valid_bytes = self.0.as_ref().map(|_| self.0.add(1).read())?;
            ((offset + size_of::<T>()) as i32 <= valid_bytes).then(|| self.0.byte_add(offset).cast::<T>().read())
        }
    }

    /// Empty if it is absent, or a number where another vendor has a pointer.
    #[inline(always)]
    fn text<'a>(self, offset: usize) -> &'a [u8] {
        // SAFETY: the runtime's string lasts as long as the callback.
        unsafe { runtime_text::at(self.field(offset).unwrap_or(0)) }
    }

    /// A size or a count. Runtimes give -1 for one that they do not know.
    fn amount(self, offset: usize) -> Option<u64> {
        self.field::<i64>(offset)?.try_into().ok()
    }
}

/// `acc_register_library` in `jumps/device_tool.c` calls this. A runtime that gets here twice still calls each callback
/// once.
#[cfg_attr(not(test), unsafe(export_name = "__kymo_openacc_register"))]
pub unsafe extern "C" fn register(add: Option<Register>) {
    let Some(add) = add.filter(|_| recorder::image().is_some()) else { return };
    let libgomp = Binary::at(add as usize as u64).filter(|binary| binary.stem() == b"libgomp");
    if let Some(binary) = &libgomp {
        libgomp::watch_plugins(binary);
    }
    let callback = if libgomp.is_some() { on_event::<true> } else { on_event::<false> };
    // SAFETY: the runtime's own function, with events that it knows.
    (1..=event::LAST).for_each(|event| unsafe { add(event.into(), callback, 0) });
}

unsafe extern "C" fn on_event<const IS_SHARED_LIBGOMP: bool>(profile: Info, detail: Info, _api: Info) {
    let is_gcc = IS_SHARED_LIBGOMP
        || (profile.field(profile::VERSION), profile.field(profile::THREAD)) == (Some(GCC_VERSION), Some(-1));
    let number = profile.field::<i32>(0).or(detail.field(0)).map(u8::try_from);
    let caller = match number {
        _ if !IS_SHARED_LIBGOMP => SiteHint::Callers,
        // SAFETY: only `GOACC_parallel_keyed` raises this event, with a struct in its own frame.
        Some(Ok(event::COMPUTE)) => SiteHint::CallerOf(unsafe { FrameVariable::new(profile.0 as u64) }),
        _ => SiteHint::Caller,
    };
    let event = OpenAccEvent { profile, detail, is_gcc, caller, device: device(profile, is_gcc) };
    if matches!(event.device, Device::Nvidia(_)) {
        cupti::start();
    }
    tracker::with(|tracker, image| {
        tracker.end(image, EventOrigin::KernelWait);
        match number {
            Some(Ok(number @ (2 | 4))) => event.end(tracker, image, number - 1),
            Some(Ok(number @ event::RUNTIME_SHUTDOWN..=event::FREE)) => event.instant(tracker, image, number),
            Some(Ok(number @ event::ENTER_DATA..=event::LAST)) if number % 2 == 1 => {
                event.end(tracker, image, number - 1);
            }
            Some(Ok(number @ 1..=event::LAST)) => event.start(tracker, image, number),
            _ => add_gap(image, gap::UNREADABLE_EVENT, 1),
        }
    });
}

#[inline(always)]
fn device(profile: Info, is_gcc: bool) -> Device {
    let number = profile.field::<i32>(profile::DEVICE_NUMBER).and_then(|it| it.try_into().ok()).unwrap_or(0);
    match (profile.field::<i32>(profile::DEVICE_TYPE), is_gcc) {
        // None, and whichever is the default.
        (None | Some(..=1), _) => Device::Unknown,
        (Some(2), _) => Device::Host,
        (Some(5), true) | (Some(4), false) => Device::Nvidia(number),
        (Some(8), true) | (Some(5), false) => Device::Radeon(number),
        _ => Device::Other(number),
    }
}

struct OpenAccEvent {
    profile: Info,
    detail: Info,
    is_gcc: bool,
    caller: SiteHint<'static>,
    device: Device,
}

impl OpenAccEvent {
    #[inline(always)]
    fn hint(&self) -> SiteHint<'_> {
        let (function, file) = (self.profile.text(profile::FUNCTION), self.profile.text(profile::FILE));
        let line = self.profile.field::<i32>(profile::LINE).and_then(|line| line.try_into().ok()).unwrap_or(0);
        if function.is_empty() && file.is_empty() { self.caller } else { SiteHint::Source { function, file, line } }
    }

    #[inline(always)]
    fn operation<'a>(&self, kind: Kind, name: &'a [u8]) -> Operation<'a> {
        Operation { kind, device: self.device, name, ..Operation::default() }
    }

    fn bytes_moved(&self, image: &Image) -> Measures {
        let bytes = self.detail.amount(detail::BYTES);
        add_gap(image, gap::NO_SIZE, bytes.is_none().into());
        Measures::ONCE.with(Measure::Bytes, bytes.unwrap_or(0))
    }

    /// Whether the plugin's wrappers report this event better. GCC's own events for a device's start name no device.
    #[inline(always)]
    fn is_reported_by_plugin(&self, number: u8) -> bool {
        self.is_gcc && (number == event::DEVICE_INIT || libgomp::is_watched(self.device) && number <= event::FREE)
    }

    #[inline(always)]
    fn start(&self, tracker: &mut OperationTracker, image: &Image, number: u8) {
        let (origin, name) = (EventOrigin::Event(number), || self.detail.text(detail::NAME));
        let (kind, name, measures) = match number {
            event::COMPUTE => (Kind::Compute, &[][..], Measures::ONCE),
            event::ENTER_DATA | event::EXIT_DATA => return self.start_data(tracker, image, number),
            event::UPDATE => (Kind::Update, &[][..], Measures::ONCE),
            event::LAUNCH => (Kind::Launch, name(), self.launch_dimensions()),
            // GCC raises these for a kernel's arguments alone.
            event::UPLOAD if self.is_gcc => (Kind::Upload, Operation::ARGUMENTS, self.bytes_moved(image)),
            event::UPLOAD => (Kind::Upload, name(), self.bytes_moved(image)),
            event::DOWNLOAD => (Kind::Download, name(), self.bytes_moved(image)),
            event::WAIT => (Kind::Wait, &[][..], Measures::ONCE),
            _ if self.is_reported_by_plugin(number) => return,
            event::DEVICE_SHUTDOWN => (Kind::Shutdown, &[][..], Measures::ONCE),
            _ => (Kind::Init, &[][..], Measures::ONCE),
        };
        tracker.begin(image, origin, self.operation(kind, name), self.hint(), measures);
        if matches!(kind, Kind::Upload | Kind::Download) && !self.is_gcc {
            let (host_address, bytes) = (self.detail.field(detail::HOST_ADDRESS), measures[Measure::Bytes]);
            let (is_upload, host_address) = (kind == Kind::Upload, host_address.unwrap_or(0));
            tracker.check_for_repeat(&HostTransfer { is_upload, host_address, bytes, fingerprint: None });
        }
    }

    fn launch_dimensions(&self) -> Measures {
        let of = |offset| self.detail.amount(offset).unwrap_or(0);
        (Measures::ONCE.with(Measure::Gangs, of(detail::GANGS)).with(Measure::Workers, of(detail::WORKERS)))
            .with(Measure::VectorLength, of(detail::VECTOR_LENGTH))
    }

    fn start_data(&self, tracker: &mut OperationTracker, image: &Image, number: u8) {
        let (origin, is_entry) = (EventOrigin::Event(number), number == event::ENTER_DATA);
        let is_implicit = self.detail.field::<i32>(detail::IS_IMPLICIT).is_some_and(|flag| flag != 0);
        if is_implicit && tracker.is_within(Kind::Compute) {
            return tracker.begin_part(image, origin);
        }
        let is_region = matches!(self.detail.field(detail::CONSTRUCT), Some(DATA_CONSTRUCT | HOST_DATA_CONSTRUCT));
        let (name, entry_site): (&[u8], _) = match (is_region, is_entry) {
            (true, true) => (b"data", None),
            (true, false) => (b"data", tracker.leave_data_region()),
            (false, true) => (b"enter data", None),
            (false, false) => (b"exit data", None),
        };
        let (hint, measures) =
            entry_site.map_or((self.hint(), Measures::ONCE), |site| (SiteHint::Known(site), Measures::default()));
        let site = tracker.begin(image, origin, self.operation(Kind::Data, name), hint, measures);
        if is_region && is_entry {
            tracker.enter_data_region(site);
        }
    }

    #[inline(always)]
    fn end(&self, tracker: &mut OperationTracker, image: &Image, start: u8) {
        let origin = EventOrigin::Event(start);
        let Some(&mut open) = tracker.ending(image, origin) else {
            return add_gap(image, gap::END_WITHOUT_START, (!self.is_reported_by_plugin(start)).into());
        };
        // An `if` clause sends a construct to the host only after its start.
        if start == event::COMPUTE && self.device == Device::Host && open.device != Device::Host {
            let id = tracker.log.id(image, &Operation { site: open.site, ..self.operation(Kind::Compute, &[]) });
            if let Some(open) = tracker.ending(image, origin) {
                open.id = id;
            }
        }
        tracker.end(image, origin);
        if start == event::LAUNCH && self.is_gcc {
            add_gap(image, gap::TRANSFERS_UNSEEN, (!libgomp::is_watched(self.device)).into());
            if self.profile.field(profile::ASYNC) == Some(SYNCHRONOUS) {
                tracker.begin(
                    image,
                    EventOrigin::KernelWait,
                    self.operation(Kind::Wait, &[]),
                    self.caller,
                    Measures::ONCE,
                );
            }
        }
    }

    fn instant(&self, tracker: &mut OperationTracker, image: &Image, number: u8) {
        let (origin, address) = (EventOrigin::Event(number), self.detail.field(detail::DEVICE_ADDRESS).unwrap_or(0));
        let name = if number == event::RUNTIME_SHUTDOWN { &[] } else { self.detail.text(detail::NAME) };
        let (kind, measures) = match number {
            _ if self.is_reported_by_plugin(number) => return,
            event::FREE if tracker.begin_free(image, origin, address, name).is_some() => {
                tracker.end(image, origin);
                return;
            }
            event::FREE => return add_gap(image, gap::UNKNOWN_FREE, 1),
            event::ALLOC => (Kind::Alloc, self.bytes_moved(image)),
            event::CREATE => (Kind::Create, Measures::ONCE),
            event::DELETE => (Kind::Delete, Measures::ONCE),
            _ => (Kind::Shutdown, Measures::ONCE),
        };
        tracker.begin(image, origin, self.operation(kind, name), self.hint(), measures);
        if kind == Kind::Alloc {
            tracker.end_allocation(image, origin, address)
        } else {
            _ = tracker.end(image, origin)
        }
    }
}
