//! Keeps Arm NN's profiling from aborting its application. The records themselves go to the launcher's server.
//!
//! Arm NN has fifteen buffers for its packets, and throws in the application's own thread if it needs another before
//! its sending thread has had a turn. So `BufferManager::Reserve` is made to wait for one.

use core::ffi::{CStr, c_uint, c_void};
use core::mem::MaybeUninit;

use rustix::thread::{Timespec, nanosleep};

use crate::os::resolve::RealFunction;

const RETRY_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000 };
/// Ten seconds or more. It is a count and not a deadline, so that time for which the job is suspended does not use it
/// up.
const MAX_RETRIES: u32 = 100_000;
/// A larger request fails however long it waits.
const BUFFER_BYTES: c_uint = 4096;

/// A C++ object, which begins with the address of its class's table of virtual functions.
type Manager = *const u64;

/// Room for a `std::unique_ptr`. C++ returns one through a hidden pointer, and the padding makes the C ABI do the same.
#[repr(C)]
struct UniquePointer(*mut c_void, MaybeUninit<[usize; 2]>);

type Reserve = unsafe extern "C" fn(Manager, c_uint, *mut c_uint) -> UniquePointer;

macro_rules! wrap {
    ($name:literal) => {
        const _: () = {
            const NAME: &CStr = match CStr::from_bytes_with_nul(concat!($name, "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => c"",
            };

            unsafe extern "C" fn reserve(
                result: *mut *mut c_void,
                manager: Manager,
                wanted: c_uint,
                given: *mut c_uint,
            ) -> *mut *mut c_void {
                static REAL: RealFunction = RealFunction::new();
                // SAFETY: these are the arguments of a call of that function. The table lies in the caller's Arm NN.
                unsafe { result.write(wait_for_buffer(REAL.address(|| NAME, *manager), manager, wanted, given)) };
                result
            }

            #[cfg_attr(not(test), unsafe(export_name = $name))]
            #[unsafe(naked)]

            unsafe extern "C" fn wrapper() {
                jump_with_result_place!(reserve)
            }
        };
    };
}

wrap!("_ZN5armnn9profiling13BufferManager7ReserveEjRj");
// Later releases have the class in another namespace.
wrap!("_ZN3arm4pipe13BufferManager7ReserveEjRj");

/// # Safety
/// `real` must be the address of `Reserve`, and the rest its arguments.
unsafe fn wait_for_buffer(real: Option<usize>, manager: Manager, wanted: c_uint, given: *mut c_uint) -> *mut c_void {
    let Some(real) = real else { return core::ptr::null_mut() };
    let mut retries = 0;
    loop {
        // SAFETY: the caller's promise. A `unique_ptr` is one pointer, so it may be moved by copying that.
        let UniquePointer(buffer, _) = unsafe { core::mem::transmute::<usize, Reserve>(real)(manager, wanted, given) };
        if !buffer.is_null() || wanted > BUFFER_BYTES || retries == MAX_RETRIES {
            return buffer;
        }
        let _ = nanosleep(&RETRY_INTERVAL);
        retries += 1;
    }
}
