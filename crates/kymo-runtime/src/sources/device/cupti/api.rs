//! The part of CUPTI that kymo uses. These are the layouts of CUDA 11.8 to 13.4, whose records differ only in their
//! tails.

use core::ffi::{CStr, c_char, c_void};

use kymo_format::device::Device;

/// `CUptiResult`
pub type Status = u32;
pub type Handle = *mut c_void;

pub const SUCCESS: Status = 0;
pub const INVALID_PARAMETER: Status = 1;
/// `CUPTI_ERROR_MAX_LIMIT_REACHED`, which ends the walk of a buffer.
pub const NO_MORE_RECORDS: Status = 12;
/// `CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED`
pub const HAS_SUBSCRIBER: Status = 39;

pub const DRIVER_CALLS: u32 = 1;
pub const COPY_RECORD: u32 = 1;
pub const KERNEL_RECORD: u32 = 10;
pub const PEER_COPY_RECORD: u32 = 22;
pub const GRAPH_RECORD: u32 = 51;
pub const FORCED_FLUSH: u32 = 1;
/// `CU_MEM_LOCATION_TYPE_DEVICE`
pub const ON_DEVICE: u32 = 1;

/// That of CUDA 12.8, whose copies are [`BatchedCopy`].
pub const FIRST_VERSION_WITH_BATCHES: u32 = 26;

/// What the tables call a graph's launch, and its work on the device.
pub const GRAPH: &[u8] = b"[graph]";

pub fn is_known_version(version: u32) -> bool {
    matches!(version, 18..=28 | 130_000..130_500)
}

/// `CUpti_CallbackData`
#[repr(C)]
pub struct Call {
    pub is_exit: u32,
    _function_name: *const c_char,
    /// The first of the call's arguments, which are a word each.
    pub arguments: *const u64,
    pub result: *const u32,
    /// The kernel's, for a launch.
    pub symbol: *const c_char,
    pub context: Handle,
    _context_id: u32,
    _tool_word: *mut u64,
    pub correlation: u32,
}

impl Call {
    /// # Safety
    /// The function must have this argument, and it and those before it must be a word each.
    pub unsafe fn argument(&self, index: usize) -> u64 {
        // SAFETY: the caller's promise.
        if self.arguments.is_null() { 0 } else { unsafe { self.arguments.add(index).read() } }
    }

    /// # Safety
    /// The call must have returned.
    pub unsafe fn has_succeeded(&self) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.result.as_ref() == Some(&0) }
    }

    /// The word that an argument points to, or 0 if the call failed.
    ///
    /// # Safety
    /// The call must have returned, and the argument must be one through which it writes a word.
    pub unsafe fn written(&self, index: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            if self.has_succeeded() { (self.argument(index) as *const u64).as_ref().map_or(0, |it| *it) } else { 0 }
        }
    }
}

/// The start of `CUmemAllocationProp`.
#[repr(C)]
pub struct MemoryProperties {
    _kind_and_sharing: [u32; 2],
    pub place: u32,
    pub device: u32,
}

/// `CUpti_ActivityKernel8` to `CUpti_ActivityKernel13`
#[repr(C)]
pub struct KernelRecord {
    _kind_and_configuration: [u32; 4],
    pub start_ns: u64,
    pub end_ns: u64,
    _completed_ns: u64,
    pub device: u32,
    _context: u32,
    pub stream: u32,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    _memory: [u32; 4],
    pub correlation: u32,
    _grid_id: i64,
    pub name: *const c_char,
}

/// `CUpti_ActivityMemcpy5` to `CUpti_ActivityMemcpy7`, and `CUpti_ActivityMemcpyPtoP4`
#[repr(C)]
pub struct CopyRecord {
    pub kind: u32,
    pub direction: u8,
    pub bytes: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    pub device: u32,
    _context: u32,
    pub stream: u32,
    pub correlation: u32,
    _peers: [u32; 3],
    pub peer_correlation: u32,
}

/// `CUpti_ActivityMemcpy6` and `CUpti_ActivityMemcpy7`, where one record may stand for several copies of a batch.
#[repr(C)]
pub struct BatchedCopy {
    _start: [u64; 11],
    pub copies: u64,
}

/// `CUpti_ActivityGraphTrace` and `CUpti_ActivityGraphTrace2`
#[repr(C)]
pub struct GraphRecord {
    _kind: u32,
    pub correlation: u32,
    pub start_ns: u64,
    pub end_ns: u64,
    /// `i32::MAX` if the first node runs on the host.
    pub device: u32,
    _graph_and_context: [u32; 2],
    pub stream: u32,
}

type OnCall = unsafe extern "C" fn(Handle, u32, u32, *const Call);
type GiveBuffer = extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type TakeBuffer = unsafe extern "C" fn(Handle, u32, *mut u8, usize, usize);

macro_rules! functions {
    ($($field:ident = $symbol:literal($($argument:ty),*);)*) => {
        pub struct Cupti {
            pub version: u32,
            /// kymo's handle, once it has subscribed.
            pub subscriber: usize,
            $(pub $field: unsafe extern "C" fn($($argument),*) -> Status,)*
        }

        impl Cupti {
            /// `None` if the library lacks one of the functions.
            ///
            /// # Safety
            /// `find` must give the address of CUPTI's function of each name.
            pub unsafe fn of(find: impl Fn(&CStr) -> Option<usize>) -> Option<Self> {
                Some(Self { version: 0, subscriber: 0, $(
                    // SAFETY: the symbol of this name has this signature.
                    $field: unsafe {
                        core::mem::transmute::<usize, unsafe extern "C" fn($($argument),*) -> Status>(find($symbol)?)
                    },
                )*})
            }
        }
    };
}

functions! {
    get_version = c"cuptiGetVersion"(&mut u32);
    timestamp = c"cuptiGetTimestamp"(&mut u64);
    get_device = c"cuptiGetDeviceId"(Handle, &mut u32);
    subscribe = c"cuptiSubscribe"(&mut usize, OnCall, Handle);
    unsubscribe = c"cuptiUnsubscribe"(usize);
    detach = c"cuptiFinalize"();
    callback_name = c"cuptiGetCallbackName"(u32, u32, &mut *const c_char);
    enable_callback = c"cuptiEnableCallback"(u32, usize, u32, u32);
    register_buffers = c"cuptiActivityRegisterCallbacks"(GiveBuffer, TakeBuffer);
    enable_records = c"cuptiActivityEnable"(u32);
    disable_records = c"cuptiActivityDisable"(u32);
    next_record = c"cuptiActivityGetNextRecord"(*mut u8, usize, &mut *const u32);
    dropped_records = c"cuptiActivityGetNumDroppedRecords"(Handle, u32, &mut usize);
    flush = c"cuptiActivityFlushAll"(u32);
}

impl Cupti {
    /// That of the call's context.
    pub fn device_of(&self, call: &Call) -> Device {
        let mut ordinal = 0;
        // SAFETY: the context is the one that CUPTI gave.
        let is_known = !call.context.is_null() && unsafe { (self.get_device)(call.context, &mut ordinal) } == SUCCESS;
        if is_known { Device::Nvidia(ordinal as u16) } else { Device::Unknown }
    }
}
