//! Reads and changes what a loaded library tells the loader of its names.

use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::{AtomicU64, Ordering::Release};

use rustix::mm::{MprotectFlags, mprotect};

use super::{Binary, DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELASZ, DT_SYMTAB, Relocation};
use crate::arch::{BINDING_RELOCATIONS, page_bytes};

const DT_SONAME: u64 = 14;
const STB_WEAK: u8 = 2;
const RTLD_DL_SYMENT: c_int = 1;

impl Binary {
    /// Whether it uses a symbol that it does not define, and can do without.
    pub fn has_weak_reference(&self, name: &CStr) -> bool {
        let (Some(symbols), strings) = (self.address(DT_SYMTAB), self.strings()) else { return false };
        let relocations = self.table::<Relocation>(DT_JMPREL, DT_PLTRELSZ).iter().chain(self.table(DT_RELA, DT_RELASZ));
        relocations.filter(|it| BINDING_RELOCATIONS.contains(&it.kind)).any(|relocation| {
            // SAFETY: the loader has used the symbol, or will.
            let symbol = unsafe { &*(symbols as *const libc::Elf64_Sym).add(relocation.symbol as usize) };
            let is_named = |rest: &[u8]| rest.starts_with(name.to_bytes_with_nul());
            symbol.st_info >> 4 == STB_WEAK
                && symbol.st_shndx == 0
                && strings.get(symbol.st_name as usize..).is_some_and(is_named)
        })
    }

    /// Takes the first letter off the name that is inside a library, so that the loader no longer finds it by that.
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
        let (page, protection) = (place as u64 & !(page_bytes() as u64 - 1), self.protection(place as u64)?);
        // SAFETY: the page loses none of its rights meanwhile, and gets its own back.
        unsafe {
            mprotect(page as _, page_bytes(), protection | MprotectFlags::WRITE).ok()?;
            AtomicU64::from_ptr(place.cast_mut()).store(value, Release);
            mprotect(page as _, page_bytes(), protection).ok()
        }
    }

    /// As the loader left it. Old linkers put the symbols in the same segment as the code.
    fn protection(&self, address: u64) -> Option<MprotectFlags> {
        // SAFETY: a shared library's first segment starts with its header, which the list of segments follows.
        let segments: &[libc::Elf64_Phdr] = unsafe {
            let header = &*(self.addresses.start as *const libc::Elf64_Ehdr);
            core::slice::from_raw_parts((self.addresses.start + header.e_phoff) as *const _, header.e_phnum.into())
        };
        let holds = |it: &&libc::Elf64_Phdr| address.wrapping_sub(self.bias).wrapping_sub(it.p_vaddr) < it.p_memsz;
        let flags = segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD).find(holds)?.p_flags;
        // The loader protects whole pages only.
        let is_protected = address < self.read_only_end & !(page_bytes() as u64 - 1);
        let mut protection = MprotectFlags::READ;
        protection.set(MprotectFlags::WRITE, flags & libc::PF_W != 0 && !is_protected);
        protection.set(MprotectFlags::EXEC, flags & libc::PF_X != 0);
        Some(protection)
    }
}
