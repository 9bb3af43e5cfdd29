//! The functions of kymo's preloaded library, looked up on first use.

use core::ffi::{CStr, c_char, c_long, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

type TakesName = unsafe extern "C" fn(name: *const c_char, length: c_long);

const ABSENT: *mut c_void = core::ptr::without_provenance_mut(1);

pub static REGION_BEGIN: NameFunction = NameFunction(RuntimeFunction::new(c"__kymo_region_begin"));
pub static REGION_END: NameFunction = NameFunction(RuntimeFunction::new(c"__kymo_region_end"));
pub static MARK: NameFunction = NameFunction(RuntimeFunction::new(c"__kymo_mark"));

/// One of the three above, which are all [`TakesName`].
pub struct NameFunction(RuntimeFunction);

impl NameFunction {
    #[inline]
    pub fn call(&self, name: &str) {
        // SAFETY: that is the function's type, and it reads only the bytes that it is given.
        unsafe {
            if let Some(function) = self.0.function::<TakesName>() {
                function(name.as_ptr().cast(), name.len() as c_long);
            }
        }
    }
}

pub struct RuntimeFunction {
    symbol: &'static CStr,
    /// Null until looked up, then the function or [`ABSENT`].
    function: AtomicPtr<c_void>,
}

impl RuntimeFunction {
    pub const fn new(symbol: &'static CStr) -> Self {
        Self { symbol, function: AtomicPtr::new(core::ptr::null_mut()) }
    }

    /// `None` without kymo.
    ///
    /// # Safety
    /// `F` must be the type of a pointer to this function.
    #[inline]
    pub unsafe fn function<F>(&self) -> Option<F> {
        let known = self.function.load(Relaxed);
        let function = if known.is_null() { self.look_up() } else { known };
        // SAFETY: the caller's promise.
        (function != ABSENT).then(|| unsafe { core::mem::transmute_copy(&function) })
    }

    #[cold]
    fn look_up(&self) -> *mut c_void {
        // SAFETY: the symbol's name ends in a NUL.
        let mut function = unsafe { libc::dlsym(libc::RTLD_DEFAULT, self.symbol.as_ptr()) };
        if function.is_null() {
            // SAFETY: this only clears the error, which is not the program's.
            unsafe { libc::dlerror() };
            function = ABSENT;
        }
        self.function.store(function, Relaxed);
        function
    }
}
