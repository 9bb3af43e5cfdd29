//! Finds the function that the program would have called, even in a library that was opened with `RTLD_LOCAL`. The
//! first look-up of a name is not safe in a signal handler.

use core::ffi::{CStr, c_int, c_void};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::arch::PAGE_BYTES;
use crate::os;
use crate::os::append_list::AppendList;
use crate::os::text::{CStrBuffer, PATH_BYTES};

/// The real function behind one wrapper.
pub struct RealFunction {
    global: AtomicUsize,
    /// Libraries opened with `RTLD_LOCAL` may each have a definition of their own, such as their own MPI. So these are
    /// kept by the caller's page.
    local: AppendList<Binding>,
}

struct Binding {
    caller_page: u64,
    address: usize,
}

impl RealFunction {
    pub const fn new() -> Self {
        Self { global: AtomicUsize::new(0), local: AppendList::new() }
    }

    #[inline(always)]
    pub fn address(&self, name: impl FnOnce() -> &'static CStr, caller: u64) -> Option<usize> {
        match self.global.load(Relaxed) {
            0 => self.address_for(name, caller),
            address => Some(address),
        }
    }

    /// Once it has been found, if all callers have the same.
    #[inline(always)]
    pub fn if_global(&self) -> Option<usize> {
        Some(self.global.load(Relaxed)).filter(|&address| address != 0)
    }

    #[inline(never)]
    fn address_for(&self, name: impl FnOnce() -> &'static CStr, caller: u64) -> Option<usize> {
        let caller_page = caller / PAGE_BYTES as u64;
        let is_callers = |binding: &Binding| binding.caller_page == caller_page;
        if let Some(known) = self.local.iter().find(|binding| is_callers(binding)) {
            return Some(known.address);
        }
        let name = name();
        if let Some(address) = next_definition(name) {
            pin(address);
            self.global.store(address, Relaxed);
            return Some(address);
        }
        let address = find_local(name, caller)?;
        self.local.add(Binding { caller_page, address }, is_callers);
        Some(address)
    }
}

/// The definition of `name` after kymo's own, as code at `caller` would find it.
pub fn find(name: &CStr, caller: u64) -> Option<usize> {
    next_definition(name).or_else(|| find_local(name, caller))
}

/// Looks among the libraries that the caller's needs. After a tail call the return address is in some other module, so
/// then any library's definition has to do.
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

/// The definition that the program sees, which may be kymo's.
pub fn first_definition(name: &CStr) -> Option<usize> {
    // SAFETY: it is one of the loader's constants.
    unsafe { look_up(libc::RTLD_DEFAULT, name) }
}

/// The first definition in the global scope after kymo's.
pub fn next_definition(name: &CStr) -> Option<usize> {
    // SAFETY: it is one of the loader's constants.
    unsafe { look_up(libc::RTLD_NEXT, name) }
}

/// # Safety
/// `scope` must be one of the loader's constants, or the handle of an open library.
pub unsafe fn look_up(scope: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the caller's promise.
    quietly(|| unsafe { libc::dlsym(scope, name.as_ptr()) }).map(|found| found.addr().get())
}

/// The base and path of the module that holds `address`, for as long as it stays loaded.
fn module_at<'a>(address: usize) -> Option<(usize, &'a CStr)> {
    // SAFETY: all zeros is a valid `Dl_info`, and the loader gives a C string or null.
    unsafe {
        let mut info: libc::Dl_info = core::mem::zeroed();
        let is_found = libc::dladdr(address as *const c_void, &mut info) != 0 && !info.dli_fname.is_null();
        is_found.then(|| (info.dli_fbase.addr(), CStr::from_ptr(info.dli_fname)))
    }
}

/// The path of the library at this position in the loader's list. It is copied out, since no library may be opened from
/// inside `dl_iterate_phdr`.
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
        // A name without a slash is the program's or the vDSO's, and `dlopen` would search for it.
        if path.to_bytes().contains(&b'/') { quietly(open).map(Self) } else { None }
    }

    pub fn at(address: usize) -> Option<Self> {
        Self::new(module_at(address)?.1)
    }

    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: it is open.
        unsafe { look_up(self.0.as_ptr(), name) }
    }
}

impl Drop for LoadedLibrary {
    fn drop(&mut self) {
        // SAFETY: opened in `new`.
        os::preserving_errno(|| unsafe { libc::dlclose(self.0.as_ptr()) });
    }
}
