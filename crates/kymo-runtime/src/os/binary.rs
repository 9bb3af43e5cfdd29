//! A loaded binary's dynamic section. Reading it takes no lock that `dlopen` holds while constructors run, but is not
//! safe in a signal handler.

mod symbols;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Release};

use rustix::mm::{MprotectFlags, mprotect};

use crate::arch::page_bytes;

const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_STRSZ: u64 = 10;
const DT_JMPREL: u64 = 23;

#[repr(C)]
struct Relocation {
    place: u64,
    kind: u32,
    symbol: u32,
    _addend: i64,
}

/// Valid while the binary stays loaded.
pub struct Binary {
    pub addresses: Range<u64>,
    pub path: *const c_char,
    bias: u64,
    /// Of the data that is protected once it is relocated, which comes before the rest.
    read_only_end: u64,
    dynamic: *const [u64; 2],
}

#[inline(always)]
pub fn is_own(address: u64) -> bool {
    unsafe extern "C" {
        static __ehdr_start: u8;
        static _etext: u8;
    }
    (&raw const __ehdr_start as u64..&raw const _etext as u64).contains(&address)
}

impl Binary {
    /// The first in the order of loading.
    pub fn find(mut is_wanted: impl FnMut(&Self) -> bool) -> Option<Self> {
        unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
            // SAFETY: the loader passes a loaded binary, and `find` passes this type.
            unsafe { (*visit.cast::<&mut dyn FnMut(Binary) -> bool>())(Binary::new(&*info)).into() }
        }
        let mut found = None;
        let mut visit: &mut dyn FnMut(Self) -> bool = &mut |binary| {
            found = is_wanted(&binary).then_some(binary);
            found.is_some()
        };
        // SAFETY: the callback and its argument match.
        unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
        found
    }

    pub fn at(address: u64) -> Option<Self> {
        Self::find(|binary| binary.addresses.contains(&address))
    }

    fn new(info: &libc::dl_phdr_info) -> Self {
        // SAFETY: the loader's own list.
        let segments = unsafe { core::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let of_kind = |kind| segments.iter().filter(move |segment| segment.p_type == kind);
        let start = |segment: &libc::Elf64_Phdr| segment.p_vaddr.wrapping_add(info.dlpi_addr);
        let end = of_kind(libc::PT_LOAD).map(|segment| start(segment) + segment.p_memsz).max();
        Self {
            addresses: of_kind(libc::PT_LOAD).map(start).min().unwrap_or(0)..end.unwrap_or(0),
            path: info.dlpi_name,
            bias: info.dlpi_addr,
            read_only_end: of_kind(libc::PT_GNU_RELRO).next().map_or(0, |segment| start(segment) + segment.p_memsz),
            dynamic: of_kind(libc::PT_DYNAMIC).next().map_or(0, start) as _,
        }
    }

    fn value(&self, tag: u64) -> Option<u64> {
        // SAFETY: the section ends in a tag of 0.
        let entries = (0..).map_while(|index| unsafe { self.dynamic.wrapping_add(index).as_ref() });
        entries.take_while(|[tag, _]| *tag != 0).find(|[found, _]| *found == tag).map(|[_, value]| *value)
    }

    /// The loader adds the bias only where the section is writable.
    fn address(&self, tag: u64) -> Option<u64> {
        self.value(tag).map(|value| if self.addresses.contains(&value) { value } else { value.wrapping_add(self.bias) })
    }

    fn table<T>(&self, tag: u64, bytes_tag: u64) -> &[T] {
        let Some((start, bytes)) = self.address(tag).zip(self.value(bytes_tag)) else { return &[] };
        // SAFETY: the loader has used this table too.
        unsafe { core::slice::from_raw_parts(start as *const T, bytes as usize / size_of::<T>()) }
    }

    pub fn strings(&self) -> &[u8] {
        self.table(DT_STRTAB, DT_STRSZ)
    }

    /// The symbols that it refers to. Each is the rest of the strings from its name on, and the place of its address.
    pub fn references(&self) -> impl Iterator<Item = (&[u8], &AtomicU64)> {
        let (symbols, strings) = (self.address(DT_SYMTAB), self.strings());
        let relocations = self.table::<Relocation>(DT_JMPREL, DT_PLTRELSZ).iter().chain(self.table(DT_RELA, DT_RELASZ));
        relocations.filter(|it| crate::arch::BINDING_RELOCATIONS.contains(&it.kind)).filter_map(move |relocation| {
            // SAFETY: the loader has used the symbol and the place, or will.
            unsafe {
                let symbol = &*(symbols? as *const libc::Elf64_Sym).add(relocation.symbol as usize);
                let place = AtomicU64::from_ptr(relocation.place.wrapping_add(self.bias) as *mut u64);
                Some((strings.get(symbol.st_name as usize..)?, place))
            }
        })
    }

    /// Leads this binary's calls of a function, and no other's, to `replacement`.
    ///
    /// # Safety
    /// `replacement` must do the function's job, and no other thread may redirect in this binary meanwhile.
    pub unsafe fn redirect(&self, function: &CStr, replacement: *const ()) {
        for (_, place) in self.references().filter(|(name, _)| name.starts_with(function.to_bytes_with_nul())) {
            let page = place.as_ptr() as u64 & !(page_bytes() as u64 - 1);
            // The loader protects whole pages only.
            let is_protected = page + page_bytes() as u64 <= self.read_only_end;
            // SAFETY: a page of the binary's own data, which gets its protection back.
            let protect = |flags| !is_protected || unsafe { mprotect(page as _, page_bytes(), flags) }.is_ok();
            if protect(MprotectFlags::READ | MprotectFlags::WRITE) {
                place.store(replacement as u64, Release);
                protect(MprotectFlags::READ);
            }
        }
    }

    /// See [`stem`].
    pub fn stem(&self) -> &[u8] {
        // SAFETY: the loader's own name for it.
        stem(unsafe { CStr::from_ptr(self.path) })
    }
}

/// A library's file name without its extension and version: `libgomp` for a wheel's `libgomp-a34b3233.so.1` too.
pub fn stem(path: &CStr) -> &[u8] {
    let name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    name.split(|byte| b".-".contains(byte)).next().unwrap_or_default()
}
