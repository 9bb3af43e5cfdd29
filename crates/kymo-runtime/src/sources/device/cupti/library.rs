//! The copy of CUPTI that kymo loads.
//!
//! The loader answers a request for `libcupti.so.12` with any library that it has loaded under that name. A program
//! that loads its own newer CUPTI later would get kymo's, and lack functions. So kymo's copy is opened by its path
//! alone, and the name inside it is hidden.

use core::ffi::{CStr, c_char, c_void};
use core::ptr::NonNull;

use kymo_format::device::gap;

use super::{Gap, api, variable};
use crate::os::binary::Binary;
use crate::os::resolve;
use crate::os::text::{CStrBuffer, PATH_BYTES};

/// Newest first. One that is too new for the driver refuses to start, and the next is tried.
const NAMES: [&CStr; 4] = [c"libcupti.so.13", c"libcupti.so.12", c"libcupti.so.11.8", c"libcupti.so"];
/// Under a toolkit's root.
const DIRECTORIES: [&[u8]; 2] = [b"/extras/CUPTI/lib64/", b"/lib64/"];

/// Calls `start` with each candidate path until it succeeds. If none does, the most informative error is returned.
pub fn search<T>(start: impl Fn(&CStr) -> Result<T, Gap>) -> Result<T, Gap> {
    let roots = [variable(c"CUDA_HOME"), variable(c"CUDA_PATH"), Some(c"/usr/local/cuda")].into_iter().flatten();
    let places = roots.flat_map(|root| DIRECTORIES.map(|directory| (root, directory)));
    let mut failure = Gap::of(gap::NO_CUPTI);
    for (root, directory) in [(c"", &b""[..])].into_iter().chain(places) {
        for name in NAMES {
            let mut path = CStrBuffer::<PATH_BYTES>::new();
            match start(path.push(root.to_bytes()).push(directory).push(name.to_bytes()).as_c_str()) {
                // The driver serves another tool, such as Nsight or cuda-gdb, so every CUPTI would refuse.
                Err(taken @ Gap { cause: gap::CUPTI_REFUSED, detail: api::HAS_SUBSCRIBER }) => return Err(taken),
                Err(other) => failure = failure.max(other),
                started => return started,
            }
        }
    }
    Err(failure)
}

/// The start of the loader's `link_map`.
#[repr(C)]
struct LinkMap {
    _bias: u64,
    path: *const c_char,
    dynamic_section: u64,
}

/// Dropping it unloads it, unless the program has it open too.
pub struct CuptiLibrary(NonNull<c_void>);

impl CuptiLibrary {
    /// `name` is a path, or is searched for as the loader does.
    pub fn open(name: &CStr) -> Option<Self> {
        if let Some(programs_own) = Self::load(name, libc::RTLD_NOLOAD) {
            return Some(programs_own);
        }
        let mut library = Self::load(name, 0)?;
        if !name.to_bytes().contains(&b'/') {
            let mut path = CStrBuffer::<PATH_BYTES>::new();
            // SAFETY: the loader's own C string, which is copied while the library is loaded.
            path.push(unsafe { CStr::from_ptr(library.link_map()?.path) }.to_bytes());
            drop(library);
            library = Self::load(path.as_c_str(), 0)?;
        }
        // SAFETY: kymo has just loaded it, so no other library needs it by that name.
        unsafe { library.binary()?.hide_soname() }?;
        Some(library)
    }

    /// Binding it at once keeps its own calls from the symbols that `sharing` redefines.
    fn load(name: &CStr, flags: i32) -> Option<Self> {
        // SAFETY: the name ends in a NUL.
        resolve::quietly(|| unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL | flags) }).map(Self)
    }

    fn link_map(&self) -> Option<&LinkMap> {
        let mut map: *const LinkMap = core::ptr::null();
        // SAFETY: the library is open, and the loader keeps its map for as long.
        unsafe {
            libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            map.as_ref()
        }
    }

    pub fn binary(&self) -> Option<Binary> {
        Binary::at(self.link_map()?.dynamic_section)
    }

    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the library is open.
        unsafe { resolve::look_up(self.0.as_ptr(), name) }
    }

    pub fn keep_loaded(self) -> core::mem::ManuallyDrop<Self> {
        core::mem::ManuallyDrop::new(self)
    }
}

impl Drop for CuptiLibrary {
    fn drop(&mut self) {
        // SAFETY: opened in `load`, and a CUPTI without a subscriber has started no thread.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}
