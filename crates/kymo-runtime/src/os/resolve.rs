//! Finding the function that the program would have called. A first look is not safe in a signal handler.

use core::ffi::{CStr, c_int, c_void};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::arch::PAGE_BYTES;
use crate::os::atomic_ref::AtomicRef;
use crate::os::text::{CStrBuffer, PATH_BYTES};
use crate::os::{self, memory};

/// Where one exported name leads.
pub struct RealFunction {
    global: AtomicUsize,
    /// Libraries opened with `RTLD_LOCAL` may each have an MPI of their own, so these go by the caller.
    local: AtomicRef<Binding>,
}

struct Binding {
    caller_page: u64,
    address: usize,
    next: Option<&'static Binding>,
}

impl RealFunction {
    pub const fn new() -> Self {
        Self { global: AtomicUsize::new(0), local: AtomicRef::new() }
    }

    #[inline(always)]
    pub fn address(&self, name: impl FnOnce() -> &'static CStr, caller: u64) -> Option<usize> {
        match self.global.load(Relaxed) {
            0 => self.address_for(name, caller),
            address => Some(address),
        }
    }

    #[inline(never)]
    fn address_for(&self, name: impl FnOnce() -> &'static CStr, caller: u64) -> Option<usize> {
        let caller_page = caller / PAGE_BYTES as u64;
        let mut bindings = core::iter::successors(self.local.get(), |binding| binding.next);
        if let Some(known) = bindings.find(|binding| binding.caller_page == caller_page) {
            return Some(known.address);
        }
        let name = name();
        if let Some(address) = look_up(libc::RTLD_NEXT, name) {
            pin(address);
            self.global.store(address, Relaxed);
            return Some(address);
        }
        let address = find_local(name, caller)?;
        // Of two threads that add at once one may lose, and looks again next time.
        self.local.set(memory::leak(Binding { caller_page, address, next: self.local.get() }));
        Some(address)
    }
}

/// The definition of `name` after kymo's own, as code at `caller` would find it.
pub fn find(name: &CStr, caller: u64) -> Option<usize> {
    look_up(libc::RTLD_NEXT, name).or_else(|| find_local(name, caller))
}

/// After a tail call the return address is some other module's, so then any library's definition has to do.
#[cold]
fn find_local(name: &CStr, caller: u64) -> Option<usize> {
    let own = module_at(find_local as *const () as usize).map(|(base, _)| base);
    let in_library = |path: &CStr| {
        LoadedLibrary::new(path)?.symbol(name).filter(|&address| module_at(address).map(|(base, _)| base) != own)
    };
    let in_any = || (0..).map_while(loaded_path).find_map(|path| in_library(path.as_c_str()));
    let address = module_at(caller as usize).and_then(|(_, path)| in_library(path)).or_else(in_any)?;
    pin(address);
    Some(address)
}

/// Keeps the library at `address` loaded, since the address is remembered.
fn pin(address: usize) {
    core::mem::forget(LoadedLibrary::at(address));
}

/// Runs a call into the loader, leaving neither `errno` nor an error for the program's `dlerror`.
pub fn quietly(call: impl FnOnce() -> *mut c_void) -> Option<NonNull<c_void>> {
    os::preserving_errno(|| {
        let found = NonNull::new(call());
        if found.is_none() {
            // SAFETY: no preconditions.
            unsafe { libc::dlerror() };
        }
        found
    })
}

pub fn look_up(scope: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the scope is one of the loader's constants, or an open library.
    quietly(|| unsafe { libc::dlsym(scope, name.as_ptr()) }).map(|found| found.addr().get())
}

/// The base and path of the module that holds `address`, for as long as it stays loaded.
pub fn module_at<'a>(address: usize) -> Option<(usize, &'a CStr)> {
    // SAFETY: all zeros is a valid `Dl_info`, and the loader gives a C string or null.
    unsafe {
        let mut info: libc::Dl_info = core::mem::zeroed();
        let is_found = libc::dladdr(address as *const c_void, &mut info) != 0 && !info.dli_fname.is_null();
        is_found.then(|| (info.dli_fbase.addr(), CStr::from_ptr(info.dli_fname)))
    }
}

/// A copy, since no library may be opened from within the loader's own walk.
fn loaded_path(index: usize) -> Option<CStrBuffer<PATH_BYTES>> {
    type Search = (usize, CStrBuffer<PATH_BYTES>);
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: `search` is the one below, and the loader's names are C strings.
        let ((left, path), name) = unsafe { (&mut *search.cast::<Search>(), CStr::from_ptr((*info).dlpi_name)) };
        let is_wanted = *left == 0;
        *left = left.saturating_sub(1);
        path.push(if is_wanted { name.to_bytes() } else { &[] });
        is_wanted.into()
    }
    let mut search: Search = (index, CStrBuffer::new());
    // SAFETY: `visit` takes this type.
    (unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) } != 0).then_some(search.1)
}

/// A library that was loaded already. Its symbols include those of the libraries that it needs.
pub struct LoadedLibrary(NonNull<c_void>);

impl LoadedLibrary {
    fn new(path: &CStr) -> Option<Self> {
        // SAFETY: with `RTLD_NOLOAD` no code runs.
        let open = || unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        // Without a slash it is the program or the kernel's library, and would be searched for.
        path.to_bytes().contains(&b'/').then(|| quietly(open))?.map(Self)
    }

    pub fn at(address: usize) -> Option<Self> {
        Self::new(module_at(address)?.1)
    }

    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        look_up(self.0.as_ptr(), name)
    }
}

impl Drop for LoadedLibrary {
    fn drop(&mut self) {
        // SAFETY: opened in `new`.
        os::preserving_errno(|| unsafe { libc::dlclose(self.0.as_ptr()) });
    }
}
