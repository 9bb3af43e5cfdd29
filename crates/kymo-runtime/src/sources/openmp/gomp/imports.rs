//! What a loaded binary's dynamic section says about its use of OpenMP. It takes no lock that `dlopen` holds while
//! constructors run.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;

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

    /// What each of its references to an OpenMP function holds: an address of its own until the loader binds it.
    pub fn openmp_references(&self) -> impl Iterator<Item = u64> {
        let (symbols, strings) = (self.address(DT_SYMTAB), self.table::<u8>(DT_STRTAB, DT_STRSZ));
        let relocations = self.table::<Relocation>(DT_JMPREL, DT_PLTRELSZ).iter().chain(self.table(DT_RELA, DT_RELASZ));
        relocations.filter(|it| crate::arch::BINDING_RELOCATIONS.contains(&it.kind)).filter_map(move |relocation| {
            // SAFETY: the loader has used the symbol, or will.
            let symbol = unsafe { &*(symbols? as *const libc::Elf64_Sym).add(relocation.symbol as usize) };
            let name = strings.get(symbol.st_name as usize..)?;
            let is_wanted = name.starts_with(b"GOMP_") && !name.starts_with(b"GOMP_offload")
                || [&b"omp_get_thread_num"[..], b"omp_get_num_threads", b"omp_init_", b"omp_set_", b"omp_test_"]
                    .iter()
                    .any(|prefix| name.starts_with(prefix));
            // SAFETY: a place in its table of addresses.
            is_wanted.then(|| unsafe { (relocation.place.wrapping_add(self.bias) as *const u64).read_volatile() })
        })
    }

    /// Whether it was linked before nestable locks changed their layout.
    pub fn has_old_locks(&self) -> bool {
        let strings = self.table::<u8>(DT_STRTAB, DT_STRSZ);
        let needs = |version: &CStr| strings.split(|&byte| byte == 0).any(|name| name.ends_with(version.to_bytes()));
        needs(c"OMP_1.0") && !needs(c"OMP_3.0")
    }
}
