//! A loaded binary's dynamic section. Reading it takes no lock that `dlopen` holds while constructors run, but is not
//! safe in a signal handler.

pub mod link_map;
mod patching;
pub mod symbol_table;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use rustix::mm::{MprotectFlags, mprotect};

use self::symbol_table::{HashedName, SymbolTable};
use crate::arch::{ADDRESS_RELOCATION, BINDING_RELOCATIONS, page_bytes};

const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_STRSZ: u64 = 10;
const DT_JMPREL: u64 = 23;
const DT_RELACOUNT: u64 = 0x6fff_fff9;
const STB_WEAK: u8 = 2;

static INITIAL_COUNT: AtomicUsize = AtomicUsize::new(0);

#[repr(C)]
struct Relocation {
    place: u64,
    kind: u32,
    symbol: u32,
    addend: i64,
}

/// A place in a binary where the loader puts a symbol's address.
pub struct Reference<'a> {
    kind: u32,
    symbol: &'a libc::Elf64_Sym,
    strings: &'a [u8],
    place: &'a AtomicU64,
}

impl<'a> Reference<'a> {
    /// The string table from its name on. Comparing with this saves measuring the name.
    pub fn text(&self) -> &'a [u8] {
        self.strings.get(self.symbol.st_name as usize..).unwrap_or_default()
    }

    pub fn name(&self) -> &'a CStr {
        CStr::from_bytes_until_nul(self.text()).unwrap_or_default()
    }

    pub fn is_named(&self, name: &CStr) -> bool {
        self.text().starts_with(name.to_bytes_with_nul())
    }

    pub fn is_undefined(&self) -> bool {
        self.symbol.st_shndx == 0
    }

    /// Whether it is in the GOT or PLT, and not among the program's own data.
    pub fn is_linkage(&self) -> bool {
        self.kind != ADDRESS_RELOCATION
    }

    pub fn is_weak(&self) -> bool {
        self.symbol.st_info >> 4 == STB_WEAK
    }

    pub fn target(&self) -> u64 {
        self.place.load(Relaxed)
    }

    /// Whether it still holds the address that the loader put there. False if it is null, or is a variable that the
    /// program has changed.
    pub fn is_bound_to_definition(&self) -> bool {
        let is_definition = |binary: Binary| {
            let table = SymbolTable::of(&binary)?;
            Some(table.address(table.find(HashedName::new(self.name()))?) == self.target())
        };
        match self.kind {
            ADDRESS_RELOCATION => Binary::at(self.target()).and_then(is_definition) == Some(true),
            _ => self.target() != 0,
        }
    }
}

/// Valid while the binary stays loaded.
pub struct Binary {
    pub addresses: Range<u64>,
    pub path: *const c_char,
    /// Mapped address minus file address.
    pub bias: u64,
    segments: *const [libc::Elf64_Phdr],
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

/// Shows `visit` the loader's list until it returns true. No binary is added or taken off meanwhile.
fn for_each_loaded(mut visit: &mut dyn FnMut(&libc::dl_phdr_info) -> bool) {
    unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a loaded binary, and `for_each_loaded` passes this type.
        unsafe { (*visit.cast::<&mut dyn FnMut(&libc::dl_phdr_info) -> bool>())(&*info).into() }
    }
    // SAFETY: the callback and its argument match.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

/// Runs `work` under the lock of the loader's list, which is recursive.
pub fn with_list_locked(work: impl FnOnce()) {
    let mut work = Some(work);
    for_each_loaded(&mut |_| work.take().map(|work| work()).is_some());
}

/// Grows with each binary that the loader maps.
pub fn loads_so_far() -> u64 {
    let mut loads = 0;
    for_each_loaded(&mut |info| {
        loads = info.dlpi_adds;
        true
    });
    loads
}

pub fn count() -> usize {
    let mut count = 0;
    for_each_loaded(&mut |_| {
        count += 1;
        false
    });
    count
}

/// Before any code of the program's runs.
pub fn note_initial_count() {
    INITIAL_COUNT.store(count(), Relaxed);
}

/// How many binaries were loaded with the program. They stay at the head of the loader's list, and are never unloaded.
pub fn initial_count() -> usize {
    INITIAL_COUNT.load(Relaxed)
}

impl Binary {
    /// Shows `visit` each binary from this position in the order of loading on.
    pub fn for_each_from(first: usize, mut visit: impl FnMut(&Self)) {
        let mut position = 0;
        for_each_loaded(&mut |info| {
            if position >= first {
                visit(&Self::new(info));
            }
            position += 1;
            false
        });
    }

    /// The first in the order of loading.
    pub fn find(mut is_wanted: impl FnMut(&Self) -> bool) -> Option<Self> {
        let mut found = None;
        for_each_loaded(&mut |info| {
            found = Some(Self::new(info)).filter(&mut is_wanted);
            found.is_some()
        });
        found
    }

    pub fn at(address: u64) -> Option<Self> {
        Self::find(|binary| binary.addresses.contains(&address))
    }

    fn new(info: &libc::dl_phdr_info) -> Self {
        // SAFETY: the loader's own list.
        let segments = unsafe { core::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        Self::with_segments(segments, info.dlpi_addr, info.dlpi_name)
    }

    fn with_segments(segments: &[libc::Elf64_Phdr], bias: u64, path: *const c_char) -> Self {
        let of_kind = |kind| segments.iter().filter(move |segment| segment.p_type == kind);
        let start = |segment: &libc::Elf64_Phdr| segment.p_vaddr.wrapping_add(bias);
        let end = of_kind(libc::PT_LOAD).map(|segment| start(segment) + segment.p_memsz).max();
        Self {
            addresses: of_kind(libc::PT_LOAD).map(start).min().unwrap_or(0)..end.unwrap_or(0),
            path,
            bias,
            segments,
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

    /// Every place that holds a symbol's address: in the linkage tables, and among the program's own data.
    pub fn address_references(&self) -> impl Iterator<Item = Reference<'_>> {
        let (symbols, strings) = (self.address(DT_SYMTAB), self.strings());
        // The relative relocations name no symbol. They come first, and are the majority.
        let relative = self.value(DT_RELACOUNT).unwrap_or(0) as usize;
        let in_data = self.table::<Relocation>(DT_RELA, DT_RELASZ).get(relative..).unwrap_or_default();
        let is_wanted = |it: &&Relocation| {
            BINDING_RELOCATIONS.contains(&it.kind)
                || it.kind == ADDRESS_RELOCATION && it.addend == 0 && it.place.is_multiple_of(8)
        };
        self.table(DT_JMPREL, DT_PLTRELSZ).iter().chain(in_data).filter(is_wanted).filter_map(move |relocation| {
            // SAFETY: the loader has used the symbol and the place, or will.
            unsafe {
                let symbol = &*(symbols? as *const libc::Elf64_Sym).add(relocation.symbol as usize);
                let place = AtomicU64::from_ptr(relocation.place.wrapping_add(self.bias) as *mut u64);
                Some(Reference { kind: relocation.kind, symbol, strings, place })
            }
        })
    }

    /// Only the references in its GOT and PLT.
    pub fn linkage_references(&self) -> impl Iterator<Item = Reference<'_>> {
        self.address_references().filter(Reference::is_linkage)
    }

    /// Sends this binary's calls of a function to `replacement`. Other binaries' calls are not affected.
    ///
    /// # Safety
    /// As for [`Self::bind`].
    pub unsafe fn redirect(&self, function: &CStr, replacement: *const ()) {
        for reference in self.linkage_references().filter(|reference| reference.is_named(function)) {
            // SAFETY: the caller's promise.
            unsafe { self.bind(&reference, replacement as u64) };
        }
    }

    /// # Safety
    /// `target` must do the function's job, and no other thread may change this binary meanwhile.
    pub unsafe fn bind(&self, reference: &Reference, target: u64) {
        let place = reference.place.as_ptr() as u64;
        // SAFETY: the caller's promise.
        unsafe { self.while_writable(place..place + 8, || reference.place.store(target, Release)) };
    }

    /// Makes the range writable while `write` runs. `None` if that is refused. Old linkers put the symbols in the same
    /// segment as the code, so the range stays executable throughout.
    ///
    /// # Safety
    /// No other thread may change this binary meanwhile.
    unsafe fn while_writable(&self, range: Range<u64>, write: impl FnOnce()) -> Option<()> {
        let page_of = |address: u64| address & !(page_bytes() as u64 - 1);
        let extent =
            |it: &libc::Elf64_Phdr| it.p_vaddr.wrapping_add(self.bias)..it.p_vaddr.wrapping_add(self.bias) + it.p_memsz;
        let segments = self.segments();
        let around = |kind| segments.iter().find(|it| it.p_type == kind && extent(it).contains(&range.start));
        let segment = around(libc::PT_LOAD)?;
        // After relocation, the loader protects whole pages only.
        let is_relocated_data = around(libc::PT_GNU_RELRO).is_some_and(|it| range.start < page_of(extent(it).end));
        let is_protected = segment.p_flags & libc::PF_W == 0 || is_relocated_data;
        let (start, bytes) = (page_of(range.start), (range.end - page_of(range.start)) as usize);
        let mut usual = MprotectFlags::READ;
        usual.set(MprotectFlags::EXEC, segment.p_flags & libc::PF_X != 0);
        // SAFETY: the pages lose none of their rights meanwhile, and get their own back.
        let protect = |flags| (!is_protected || unsafe { mprotect(start as _, bytes, flags) }.is_ok()).then_some(());
        protect(usual | MprotectFlags::WRITE)?;
        write();
        protect(usual)
    }

    /// The loader's own list.
    pub fn segments(&self) -> &[libc::Elf64_Phdr] {
        // SAFETY: it stays for as long as the binary is loaded.
        unsafe { &*self.segments }
    }

    /// The file addresses that the loader writes to.
    pub fn relocated_places(&self) -> impl Iterator<Item = u64> {
        let tables = [self.table::<Relocation>(DT_RELA, DT_RELASZ), self.table(DT_JMPREL, DT_PLTRELSZ)];
        tables.into_iter().flatten().map(|relocation| relocation.place)
    }

    pub fn is_loader(&self) -> bool {
        self.stem() == b"ld"
    }

    /// See [`stem`].
    pub fn stem(&self) -> &[u8] {
        stem(self.path())
    }

    pub fn path(&self) -> &CStr {
        // SAFETY: the loader's own name for it.
        unsafe { CStr::from_ptr(self.path) }
    }
}

/// A library's file name without its extension and version: `libgomp` for a wheel's `libgomp-a34b3233.so.1` too.
pub fn stem(path: &CStr) -> &[u8] {
    let name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    name.split(|byte| b".-".contains(byte)).next().unwrap_or_default()
}
