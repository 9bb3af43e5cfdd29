//! The part of CUPTI that kymo uses. These are the layouts of CUDA 11.8 to 13.4, whose records differ only in their
//! tails.

use core::ffi::{CStr, c_char, c_void};
use core::ptr::NonNull;

use crate::os::resolve;

/// `CUptiResult`: 0 is success.
pub type Status = u32;
pub type Handle = *mut c_void;

pub const DRIVER_CALLS: u32 = 1;
pub const COPY_RECORD: u32 = 1;
pub const KERNEL_RECORD: u32 = 10;
pub const PEER_COPY_RECORD: u32 = 22;
pub const FORCED_FLUSH: u32 = 1;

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

/// `CUpti_ActivityKernel8` to `CUpti_ActivityKernel13`
#[repr(C)]
pub struct Kernel {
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
pub struct Copy {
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

type OnCall = unsafe extern "C" fn(Handle, u32, u32, *const Call);
type GiveBuffer = extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type TakeBuffer = unsafe extern "C" fn(Handle, u32, *mut u8, usize, usize);

macro_rules! functions {
    ($($field:ident = $symbol:literal($($argument:ty),*);)*) => {
        pub struct Cupti { $(pub $field: unsafe extern "C" fn($($argument),*) -> Status,)* }

        impl Cupti {
            /// `None` if the library lacks one of the functions.
            pub fn of(library: NonNull<c_void>) -> Option<Self> {
                let find = |name: &CStr| resolve::look_up(library.as_ptr(), name);
                Some(Self {$(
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
    version = c"cuptiGetVersion"(&mut u32);
    timestamp = c"cuptiGetTimestamp"(&mut u64);
    device_of = c"cuptiGetDeviceId"(Handle, &mut u32);
    subscribe = c"cuptiSubscribe"(&mut Handle, OnCall, Handle);
    unsubscribe = c"cuptiUnsubscribe"(Handle);
    callback_name = c"cuptiGetCallbackName"(u32, u32, &mut *const c_char);
    enable_callback = c"cuptiEnableCallback"(u32, Handle, u32, u32);
    register_buffers = c"cuptiActivityRegisterCallbacks"(GiveBuffer, TakeBuffer);
    enable_records = c"cuptiActivityEnable"(u32);
    next_record = c"cuptiActivityGetNextRecord"(*mut u8, usize, &mut *const u32);
    dropped_records = c"cuptiActivityGetNumDroppedRecords"(Handle, u32, &mut usize);
    flush = c"cuptiActivityFlushAll"(u32);
}
