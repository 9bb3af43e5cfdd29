//! Finds the real functions that this library's wrappers stand in front of, by `RTLD_NEXT`.

use core::ffi::{CStr, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// It does not hold its name: the loader would have to write that pointer in every process that starts.
pub struct NextFunction {
    address: AtomicPtr<c_void>,
}

impl NextFunction {
    pub const fn new() -> Self {
        Self { address: AtomicPtr::new(core::ptr::null_mut()) }
    }

    /// Null if no later library has it. The first call is not safe in a signal handler or after `vfork`, so the
    /// functions that programs call there are looked up at the start.
    #[inline]
    pub fn address(&self, name_with_nul: &str) -> *mut c_void {
        let known = self.address.load(Relaxed);
        if known.is_null() { self.look_up(name_with_nul) } else { known }
    }

    #[cold]
    fn look_up(&self, name_with_nul: &str) -> *mut c_void {
        let name = CStr::from_bytes_with_nul(name_with_nul.as_bytes()).unwrap_or_default();
        // SAFETY: the name ends in a NUL.
        let found = super::preserving_errno(|| unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) });
        self.address.store(found, Relaxed);
        found
    }
}

/// Declares a module `next` with a function for each signature, which returns the next library's definition.
macro_rules! next_functions {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        mod next {
            #[allow(unused_imports)]
            use super::*;
            $(
                #[inline]
                #[allow(non_snake_case)]
                pub fn $name() -> Option<unsafe extern "C" fn($($argument),*) $(-> $result)?> {
                    static NEXT: $crate::os::next::NextFunction = $crate::os::next::NextFunction::new();
                    let address = NEXT.address(concat!(stringify!($name), "\0"));
                    // SAFETY: the symbol of this name has this signature, and null becomes `None`.
                    unsafe { core::mem::transmute::<*mut core::ffi::c_void, Option<unsafe extern "C" fn($($argument),*) $(-> $result)?>>(address) }
                }
            )*
        }
    };
}

/// Calls the next definition with a wrapper's own arguments, or fails with `ENOSYS` where there is none.
macro_rules! call_next {
    ($name:ident($($argument:expr),*)) => {
        call_next!($name($($argument),*) else $crate::os::fail_with_errno(libc::ENOSYS))
    };
    ($name:ident($($argument:expr),*) else $absent:expr) => {
        match next::$name() {
            // SAFETY: the arguments are the program's own, or stand for them.
            Some(function) => unsafe { function($($argument),*) },
            None => $absent,
        }
    };
}
