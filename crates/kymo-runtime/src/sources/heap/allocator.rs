//! The allocator that the program would use without kymo, and whether the wrappers stand in front of it.

use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use kymo_format::fact::Notice;
use kymo_format::heap;

use crate::os;

pub type Address = *mut c_void;

macro_rules! allocator_functions {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        struct Addresses { $($name: AtomicPtr<c_void>,)* }
        static NEXT: Addresses = Addresses { $($name: AtomicPtr::new(core::ptr::null_mut()),)* };

        /// Looks all of them up at the first call of any, which comes before there is a second thread. `dlsym` itself
        /// may allocate. It then gets a function that has been found already, or null, which it is written to survive.
        #[cold]
        fn look_up_all() {
            static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
            if !HAS_BEGUN.swap(true, Relaxed) {
                os::preserving_errno(|| {$(
                    // SAFETY: the name ends in a NUL.
                    let found = unsafe { libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()) };
                    NEXT.$name.store(found, Release);
                )*});
            }
        }

        $(
            #[inline(always)]
            pub fn $name() -> Option<unsafe extern "C" fn($($argument),*) $(-> $result)?> {
                if NEXT.$name.load(Acquire).is_null() {
                    look_up_all();
                }
                // SAFETY: the symbol of this name has this signature, and null becomes `None`.
                unsafe { core::mem::transmute::<Address, Option<unsafe extern "C" fn($($argument),*) $(-> $result)?>>(NEXT.$name.load(Acquire)) }
            }
        )*
    };
}

// The last is in every C library, so that no failed lookup is left for `dlerror`.
allocator_functions! {
    fn free(Address);
    fn malloc(usize) -> Address;
    fn calloc(usize, usize) -> Address;
    fn realloc(Address, usize) -> Address;
    fn reallocarray(Address, usize, usize) -> Address;
    fn posix_memalign(*mut Address, usize, usize) -> c_int;
    fn aligned_alloc(usize, usize) -> Address;
    fn memalign(usize, usize) -> Address;
    fn pvalloc(usize) -> Address;
    fn valloc(usize) -> Address;
}

/// The notice that says why some or all allocations cannot be seen, if that is so. A forked child keeps its parent's
/// answer.
pub fn limitation() -> Option<u32> {
    const NOT_ASKED: u32 = u32::MAX;
    static ANSWER: AtomicU32 = AtomicU32::new(NOT_ASKED);
    if ANSWER.load(Relaxed) == NOT_ASKED {
        ANSWER.store(find_limitation().unwrap_or(0), Relaxed);
    }
    Some(ANSWER.load(Relaxed)).filter(|&notice| notice != 0)
}

fn find_limitation() -> Option<u32> {
    // The leak checker knows the loader's blocks by who called `malloc`, so no frame may come between.
    if weak_function!("__asan_init").or(weak_function!("__lsan_init")).is_some() {
        return Some(Notice::HEAP_SANITIZER);
    }
    let first_malloc = weak_function!("malloc").and_then(|function| defining_file(function as Address));
    if first_malloc.is_some_and(|file| !file.to_bytes().ends_with(heap::LIBRARY.as_bytes())) {
        return Some(Notice::HEAP_OWN_MALLOC);
    }
    let file_of_new = defining_file(weak_function!("_Znwm")? as Address)?;
    (file_of_new == defining_file(malloc()? as Address)?).then_some(Notice::HEAP_OWN_NEW)
}

/// `None` for the stub that stands for a library's function in a program that is not position-independent.
fn defining_file(function: Address) -> Option<&'static CStr> {
    const RTLD_DL_SYMENT: c_int = 1;
    const SHN_UNDEF: u16 = 0;
    // SAFETY: the loader fills in both results, which point into objects that were loaded with the program.
    unsafe {
        let (mut info, mut symbol) = (core::mem::zeroed::<libc::Dl_info>(), core::ptr::null_mut());
        let is_found = libc::dladdr1(function, &mut info, &mut symbol, RTLD_DL_SYMENT) != 0;
        let is_stub = symbol.cast::<libc::Elf64_Sym>().as_ref().is_some_and(|symbol| symbol.st_shndx == SHN_UNDEF);
        (is_found && !is_stub).then(|| if info.dli_fname.is_null() { c"" } else { CStr::from_ptr(info.dli_fname) })
    }
}
