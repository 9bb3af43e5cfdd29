//! Reads and changes what a loaded library tells the loader of its names.

use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::{AtomicU64, Ordering::Release};

use super::Binary;

const DT_SONAME: u64 = 14;
const RTLD_DL_SYMENT: c_int = 1;

impl Binary {
    /// Whether it uses a symbol that it does not define, and can do without.
    pub fn has_weak_reference(&self, name: &CStr) -> bool {
        self.linkage_references().any(|it| it.is_weak() && it.is_undefined() && it.is_named(name))
    }

    /// Drops the first letter of the library's `DT_SONAME`, so that the loader no longer returns this copy to whoever
    /// asks for that name.
    ///
    /// # Safety
    /// No other library may need it by that name.
    pub unsafe fn hide_soname(&self) -> Option<()> {
        // SAFETY: the section ends in a tag of 0.
        let entries = (0..).map_while(|index| unsafe { self.dynamic.wrapping_add(index).as_ref() });
        match entries.take_while(|[tag, _]| *tag != 0).position(|[tag, _]| *tag == DT_SONAME) {
            // SAFETY: the entry's second word is where the name starts among the strings.
            Some(index) => unsafe {
                let place = self.dynamic.add(index).cast::<u64>().add(1);
                self.overwrite(place, place.read() + 1)
            },
            None => Some(()),
        }
    }

    /// From now on the loader gives `replacement` to whoever asks for the function that this library has at `address`.
    ///
    /// # Safety
    /// `replacement` must do the function's job.
    pub unsafe fn redefine(&self, name: &CStr, address: u64, replacement: *const ()) -> Option<()> {
        let mut entry: *mut c_void = core::ptr::null_mut();
        // SAFETY: all zeros is a valid `Dl_info`, and the loader gives its own name and entry for the symbol, or nulls.
        unsafe {
            let mut found: libc::Dl_info = core::mem::zeroed();
            libc::dladdr1(address as *const c_void, &mut found, &mut entry, RTLD_DL_SYMENT);
            if entry.is_null() || found.dli_sname.is_null() || CStr::from_ptr(found.dli_sname) != name {
                return None;
            }
            let place = &raw const (*entry.cast::<libc::Elf64_Sym>()).st_value;
            self.overwrite(place, (replacement as u64).wrapping_sub(self.bias))
        }
    }

    /// # Safety
    /// `place` must be an aligned word of this library's that the loader alone reads.
    unsafe fn overwrite(&self, place: *const u64, value: u64) -> Option<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.while_writable(place as u64..place as u64 + 8, || {
                AtomicU64::from_ptr(place.cast_mut()).store(value, Release)
            })
        }
    }
}
