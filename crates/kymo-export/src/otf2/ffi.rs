//! The system's OTF2 library, loaded at run time so that building kymo does not need it. All of this crate's `unsafe`
//! is here. The signatures are those of version 3.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// Debian renames it, since another library is called libotf.
const NAMES: [&str; 4] = ["libotf2.so.10", "libopen-trace-format2.so.10", "libotf2.so", "libopen-trace-format2.so"];
const EVENT_CHUNK_BYTES: u64 = 1 << 20;
/// The largest chunk that OTF2 allows. A communicator's group must fit into one chunk.
const DEFINITION_CHUNK_BYTES: u64 = 16 << 20;
const BYTES_A_MEMBER: u64 = 10;
const WRITE_MODE: u8 = 0;
const POSIX_FILES: u8 = 1;
const NO_COMPRESSION: u8 = 1;
const FLUSH: u8 = 1;
pub const DOUBLE: u8 = 10;

type Handle = *mut c_void;
type Text = *const c_char;
type OnError = extern "C" fn(Handle, Text, u64, Text, c_int, Text, Handle) -> c_int;

/// The library's first error. Some, such as a full disk while closing, are in no return value.
static FAILURE: AtomicI32 = AtomicI32::new(0);

fn note(code: c_int) {
    if code > 0 {
        _ = FAILURE.compare_exchange(0, code, Relaxed, Relaxed);
    }
}

/// Takes the place of the library's own printing.
extern "C" fn on_error(_: Handle, _: Text, _: u64, _: Text, code: c_int, _: Text, _: Handle) -> c_int {
    note(code);
    code
}

extern "C" fn always_flush(_: Handle, _: u8, _: u64, _: Handle, _: bool) -> u8 {
    FLUSH
}

/// The pre-flush and post-flush callbacks. With a null post-flush, a flush leaves no event of its own.
#[repr(C)]
struct FlushCallbacks(extern "C" fn(Handle, u8, u64, Handle, bool) -> u8, usize);

static FLUSH_CALLBACKS: FlushCallbacks = FlushCallbacks(always_flush, 0);

/// `raw` functions are called by the code below. Those that take numbers alone become safe methods.
macro_rules! library {
    (
        raw { $($raw:ident = $raw_symbol:literal ($($type:ty),*) -> $result:ty;)* }
        events { $($event:ident = $event_symbol:literal ($($event_field:ident: $event_type:ty),*);)* }
        definitions { $($definition:ident = $symbol:literal ($($field:ident: $field_type:ty),*);)* }
    ) => {
        pub struct Library {
            $($raw: unsafe extern "C" fn($($type),*) -> $result,)*
            $($event: unsafe extern "C" fn(Handle, Handle, u64, $($event_type),*) -> c_int,)*
            $($definition: unsafe extern "C" fn(Handle, $($field_type),*) -> c_int,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn bind(loaded: libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of version 3's headers. An older library lacks the functions for
                // nonblocking collectives, and so is refused. The pointers live beside the library that they point into.
                unsafe {
                    Ok(Self {
                        $($raw: *loaded.get(concat!("OTF2_", $raw_symbol))?,)*
                        $($event: *loaded.get(concat!("OTF2_EvtWriter_", $event_symbol))?,)*
                        $($definition: *loaded.get(concat!("OTF2_GlobalDefWriter_Write", $symbol))?,)*
                        _loaded: loaded,
                    })
                }
            }
        }

        #[allow(clippy::too_many_arguments, reason = "the library's own")]
        impl Events<'_> {
            $(pub fn $event(&self, time: u64, $($event_field: $event_type),*) {
                if is_well() {
                    // SAFETY: the writer is open, and a null list of attributes is none.
                    note(unsafe { (self.archive.library.$event)(self.writer, null_mut(), time, $($event_field),*) });
                }
            })*
        }

        #[allow(clippy::too_many_arguments, reason = "the library's own")]
        impl Definitions<'_> {
            $(pub fn $definition(&self, $($field: $field_type),*) {
                // SAFETY: the writer is open for as long as its archive.
                note(unsafe { (self.library.$definition)(self.writer, $($field),*) });
            })*
        }
    };
}

library! {
    raw {
        on_error = "Error_RegisterCallback"(OnError, Handle) -> Handle;
        describe = "Error_GetDescription"(c_int) -> Text;
        open = "Archive_Open"(Text, Text, u8, u64, u64, u8, u8) -> Handle;
        close = "Archive_Close"(Handle) -> c_int;
        on_flush = "Archive_SetFlushCallbacks"(Handle, *const FlushCallbacks, Handle) -> c_int;
        be_serial = "Archive_SetSerialCollectiveCallbacks"(Handle) -> c_int;
        set_creator = "Archive_SetCreator"(Handle, Text) -> c_int;
        open_event_files = "Archive_OpenEvtFiles"(Handle) -> c_int;
        close_event_files = "Archive_CloseEvtFiles"(Handle) -> c_int;
        open_local_files = "Archive_OpenDefFiles"(Handle) -> c_int;
        close_local_files = "Archive_CloseDefFiles"(Handle) -> c_int;
        event_writer = "Archive_GetEvtWriter"(Handle, u64) -> Handle;
        close_event_writer = "Archive_CloseEvtWriter"(Handle, Handle) -> c_int;
        local_writer = "Archive_GetDefWriter"(Handle, u64) -> Handle;
        close_local_writer = "Archive_CloseDefWriter"(Handle, Handle) -> c_int;
        definition_writer = "Archive_GetGlobalDefWriter"(Handle) -> Handle;
        marker_writer = "Archive_GetMarkerWriter"(Handle) -> Handle;
        marker_kind = "MarkerWriter_WriteDefMarker"(Handle, u32, Text, Text, u8) -> c_int;
        marker = "MarkerWriter_WriteMarker"(Handle, u64, u64, u32, u8, u64, Text) -> c_int;
        count_events = "EvtWriter_GetNumberOfEvents"(Handle, *mut u64) -> c_int;
        metric = "EvtWriter_Metric"(Handle, Handle, u64, u32, u8, *const u8, *const f64) -> c_int;
        string = "GlobalDefWriter_WriteString"(Handle, u32, Text) -> c_int;
        group = "GlobalDefWriter_WriteGroup"(Handle, u32, u32, u8, u8, u32, u32, *const u64) -> c_int;
        metric_class = "GlobalDefWriter_WriteMetricClass"(Handle, u32, u8, *const u32, u8, u8) -> c_int;
    }
    events {
        enter = "Enter"(region: u32);
        leave = "Leave"(region: u32);
        send = "MpiSend"(receiver: u32, communicator: u32, tag: u32, bytes: u64);
        begin_send = "MpiIsend"(receiver: u32, communicator: u32, tag: u32, bytes: u64, request: u64);
        complete_send = "MpiIsendComplete"(request: u64);
        receive = "MpiRecv"(sender: u32, communicator: u32, tag: u32, bytes: u64);
        post_receive = "MpiIrecvRequest"(request: u64);
        complete_receive = "MpiIrecv"(sender: u32, communicator: u32, tag: u32, bytes: u64, request: u64);
        begin_collective = "MpiCollectiveBegin"();
        end_collective = "MpiCollectiveEnd"(operation: u8, communicator: u32, root: u32, sent: u64, received: u64);
        post_collective = "NonBlockingCollectiveRequest"(request: u64);
        complete_collective =
            "NonBlockingCollectiveComplete"(operation: u8, communicator: u32, root: u32, sent: u64, received: u64, request: u64);
    }
    definitions {
        clock = "ClockProperties"(ticks_a_second: u64, offset: u64, length: u64, realtime: u64);
        node = "SystemTreeNode"(id: u32, name: u32, class: u32, parent: u32);
        location_group = "LocationGroup"(id: u32, name: u32, kind: u8, node: u32, creator: u32);
        location = "Location"(id: u64, name: u32, kind: u8, events: u64, group: u32);
        region = "Region"(
            id: u32, name: u32, canonical_name: u32, description: u32, role: u8, paradigm: u8, flags: u32, file: u32,
            first_line: u32, last_line: u32
        );
        communicator = "Comm"(id: u32, name: u32, group: u32, parent: u32, flags: u32);
        metric_member = "MetricMember"(
            id: u32, name: u32, description: u32, kind: u8, mode: u8, value_type: u8, base: u8, exponent: i64, unit: u32
        );
    }
}

fn is_well() -> bool {
    FAILURE.load(Relaxed) == 0
}

fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

impl Library {
    /// Without a path, it is looked for where the loader looks.
    pub fn load(path: Option<&Path>) -> io::Result<Self> {
        // SAFETY: OTF2's initialisers only set up its own state.
        let open = |name: &Path| unsafe { libloading::Library::new(name.as_os_str()) }.and_then(Self::bind).ok();
        let library = path.map_or_else(|| NAMES.iter().find_map(|name| open(Path::new(name))), open);
        let remedy = "install it (Debian's otf2-tools, or a Score-P module), or name its file with --otf2-library";
        let library = library.ok_or_else(|| {
            let place = path.map_or("was not found".to_owned(), |path| format!("is not in {}", path.display()));
            io::Error::other(format!("the OTF2 library, version 3 or later, {place}; {remedy}"))
        })?;
        // SAFETY: the callback is a static function, and takes no data.
        unsafe { (library.on_error)(on_error, null_mut()) };
        Ok(library)
    }

    /// The first error so far.
    pub(super) fn check(&self) -> io::Result<()> {
        if is_well() {
            return Ok(());
        }
        // SAFETY: every code, known or not, has a static description.
        let description = unsafe { CStr::from_ptr((self.describe)(FAILURE.load(Relaxed))) };
        Err(io::Error::other(format!("the OTF2 library says: {}", description.to_string_lossy())))
    }

    fn checked(&self, handle: Handle) -> io::Result<Handle> {
        self.check()?;
        Some(handle).filter(|handle| !handle.is_null()).ok_or_else(|| io::Error::other("the OTF2 library failed"))
    }
}

/// After an error it is left open, since the library may crash as it closes a file that it could not write.
pub struct Archive<'a> {
    pub library: &'a Library,
    handle: Handle,
}

impl<'a> Archive<'a> {
    /// No group has more than `most_members`.
    pub fn create(library: &'a Library, directory: &Path, name: &str, most_members: u64) -> io::Result<Self> {
        let (directory, name) = (CString::new(directory.as_os_str().as_bytes())?, c_text(name));
        let creator = c_text(concat!("kymo ", env!("CARGO_PKG_VERSION")));
        let (events, definitions) = (EVENT_CHUNK_BYTES, EVENT_CHUNK_BYTES + most_members * BYTES_A_MEMBER);
        let definitions = definitions.min(DEFINITION_CHUNK_BYTES);
        // SAFETY: the library copies the strings, the callbacks are static, and the handle is checked before its use.
        unsafe {
            let (directory, name) = (directory.as_ptr(), name.as_ptr());
            let handle = (library.open)(directory, name, WRITE_MODE, events, definitions, POSIX_FILES, NO_COMPRESSION);
            let handle = library.checked(handle)?;
            note((library.on_flush)(handle, &FLUSH_CALLBACKS, null_mut()));
            note((library.be_serial)(handle));
            note((library.set_creator)(handle, creator.as_ptr()));
            note((library.open_event_files)(handle));
            note((library.open_local_files)(handle));
            library.check().map(|()| Self { library, handle })
        }
    }

    /// Once for each location. Returns how many events `write` wrote.
    pub fn write_location(&self, location: u64, write: impl FnOnce(&Events)) -> io::Result<u64> {
        let (&Self { library, handle }, mut count) = (self, 0);
        // SAFETY: the archive and its event files are open.
        let writer = library.checked(unsafe { (library.event_writer)(handle, location) })?;
        write(&Events { archive: self, writer });
        library.check()?;
        // SAFETY: each writer is open until it is closed here, and is not used again.
        unsafe {
            note((library.count_events)(writer, &mut count));
            note((library.close_event_writer)(handle, writer));
            // Readers warn of a location without a file of definitions, even an empty one.
            note((library.close_local_writer)(handle, library.checked((library.local_writer)(handle, location))?));
        }
        library.check().map(|()| count)
    }

    pub fn definitions(&self) -> io::Result<Definitions<'_>> {
        // SAFETY: the archive is open.
        let writer = self.library.checked(unsafe { (self.library.definition_writer)(self.handle) })?;
        Ok(Definitions { library: self.library, writer })
    }

    pub fn markers(&self) -> io::Result<Markers<'_>> {
        // SAFETY: the archive is open.
        let writer = self.library.checked(unsafe { (self.library.marker_writer)(self.handle) })?;
        Ok(Markers { library: self.library, writer })
    }

    pub fn close(self) -> io::Result<()> {
        for step in [self.library.close_event_files, self.library.close_local_files, self.library.close] {
            self.library.check()?;
            // SAFETY: the archive is open until the last step, and no writer outlives `self`.
            note(unsafe { step(self.handle) });
        }
        self.library.check()
    }
}

/// One location's writer. Times must not go back.
pub struct Events<'a> {
    archive: &'a Archive<'a>,
    writer: Handle,
}

impl Events<'_> {
    pub fn metric(&self, time: u64, metric: u32, value: f64) {
        if is_well() {
            // SAFETY: the writer is open, and each array has the one element that is announced.
            note(unsafe { (self.archive.library.metric)(self.writer, null_mut(), time, metric, 1, &DOUBLE, &value) });
        }
    }
}

pub struct Definitions<'a> {
    library: &'a Library,
    writer: Handle,
}

impl Definitions<'_> {
    pub fn string(&self, id: u32, text: &str) {
        // SAFETY: the writer is open, and copies the string.
        note(unsafe { (self.library.string)(self.writer, id, c_text(text).as_ptr()) });
    }

    pub fn group(&self, id: u32, name: u32, kind: u8, paradigm: u8, members: &[u64]) {
        let count = members.len() as u32;
        // SAFETY: the writer is open, and reads no more members than there are.
        note(unsafe { (self.library.group)(self.writer, id, name, kind, paradigm, 0, count, members.as_ptr()) });
    }

    /// Defines a metric class whose only member is the metric with the same id.
    pub fn metric_class(&self, id: u32, occurrence: u8, recorder: u8) {
        // SAFETY: the writer is open, and the array has the one element that is announced.
        note(unsafe { (self.library.metric_class)(self.writer, id, 1, &id, occurrence, recorder) });
    }
}

pub struct Markers<'a> {
    library: &'a Library,
    writer: Handle,
}

impl Markers<'_> {
    pub fn define(&self, id: u32, group: &str, category: &str) {
        // SAFETY: the writer is open, and copies the strings.
        note(unsafe {
            (self.library.marker_kind)(self.writer, id, c_text(group).as_ptr(), c_text(category).as_ptr(), 0)
        });
    }

    pub fn mark(&self, time: u64, id: u32, scope: u8, place: u64, text: &str) {
        // SAFETY: the writer is open, and copies the string.
        note(unsafe { (self.library.marker)(self.writer, time, 0, id, scope, place, c_text(text).as_ptr()) });
    }
}
