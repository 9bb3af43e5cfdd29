//! Looking a name up in one loaded binary, as the loader does but with no lock, allocation or error message.

use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use libc::Elf64_Sym;

use super::Binary;

const DT_HASH: u64 = 4;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERSYM: u64 = 0x6fff_fff0;
const SHN_UNDEF: u16 = 0;
/// Marks a version that only binaries which were linked to it can find.
const OLD_VERSION: u16 = 0x8000;
/// The loader compares a name only where the hash beside it matches, so flipping this bit there hides the symbol.
const HIDING_BIT: u32 = 2;

#[derive(Clone, Copy)]
pub struct HashedName<'a> {
    pub text: &'a CStr,
    pub hash: u32,
}

impl<'a> HashedName<'a> {
    pub fn new(text: &'a CStr) -> Self {
        let hash = text.to_bytes().iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        Self { text, hash }
    }

    fn system_v_hash(&self) -> u32 {
        self.text.to_bytes().iter().fold(0u32, |hash, &byte| {
            let hash = (hash << 4).wrapping_add(byte.into());
            (hash ^ (hash & 0xf000_0000) >> 24) & 0x0fff_ffff
        })
    }
}

/// A symbol's place in the table that gave it out. Only this module makes them, so that none is out of range.
#[derive(Clone, Copy)]
pub struct Symbol(u32);

impl Symbol {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The symbols that other binaries can look up.
#[derive(Clone)]
pub struct Exports(core::ops::Range<u32>);

impl Exports {
    pub fn iter(&self) -> impl Iterator<Item = Symbol> + use<> {
        self.0.clone().map(Symbol)
    }
}

pub struct SymbolTable<'a> {
    binary: &'a Binary,
    symbols: *const Elf64_Sym,
    strings: *const c_char,
    versions: *const u16,
    index: Index<'a>,
}

enum Index<'a> {
    Gnu(GnuIndex<'a>),
    SystemV { buckets: &'a [u32], chains: &'a [u32] },
}

/// `DT_GNU_HASH`. A bucket names the first of a run of symbols, and the low bit of a hash ends the run.
struct GnuIndex<'a> {
    bloom: &'a [u64],
    bloom_shift: u32,
    buckets: &'a [u32],
    first_symbol: u32,
    hashes: *const AtomicU32,
}

impl<'a> SymbolTable<'a> {
    pub fn of(binary: &'a Binary) -> Option<Self> {
        use core::slice::from_raw_parts;
        // SAFETY: the loader uses these tables too, laid out as their headers say.
        let index = unsafe {
            if let Some(start) = binary.address(DT_GNU_HASH) {
                let [buckets, first_symbol, bloom_words, bloom_shift] = *(start as *const [u32; 4]);
                let bloom = from_raw_parts((start + 16) as *const u64, bloom_words as usize);
                let buckets = from_raw_parts(bloom.as_ptr_range().end.cast::<u32>(), buckets as usize);
                let hashes = buckets.as_ptr_range().end.cast();
                Index::Gnu(GnuIndex { bloom, bloom_shift, buckets, first_symbol, hashes })
            } else {
                let start = binary.address(DT_HASH)? as *const u32;
                let buckets = from_raw_parts(start.add(2), *start as usize);
                Index::SystemV { buckets, chains: from_raw_parts(buckets.as_ptr_range().end, *start.add(1) as usize) }
            }
        };
        let (symbols, versions) = (binary.address(DT_SYMTAB)? as _, binary.address(DT_VERSYM).unwrap_or(0) as _);
        Some(Self { binary, symbols, strings: binary.strings().as_ptr().cast(), versions, index })
    }

    /// A quick test that rules out most names, by their hash alone.
    #[inline]
    fn may_define(&self, hash: u32) -> bool {
        let Index::Gnu(GnuIndex { bloom, bloom_shift, .. }) = self.index else { return true };
        let word = bloom.get((hash as usize / 64) & bloom.len().wrapping_sub(1)).unwrap_or(&0);
        (word >> (hash % 64)) & (word >> (hash.wrapping_shr(bloom_shift) % 64)) & 1 != 0
    }

    /// False rules a name out without reading it.
    #[inline]
    pub fn has_name_with(&self, hash: u32) -> bool {
        let Index::Gnu(index) = &self.index else { return true };
        self.may_define(hash) && index.candidates(hash).is_some_and(|mut candidates| candidates.next().is_some())
    }

    /// The symbol that defines `name`, whether or not it is hidden.
    pub fn find(&self, name: HashedName) -> Option<Symbol> {
        let defines = |&number: &u32| self.is_definition(number) && self.name(Symbol(number)) == name.text;
        let number = match &self.index {
            _ if !self.may_define(name.hash) => None,
            Index::Gnu(index) => index.candidates(name.hash)?.find(defines),
            Index::SystemV { buckets, chains } => {
                let first = buckets.get((name.system_v_hash() as usize).checked_rem(buckets.len())?).copied();
                let chain = core::iter::successors(first, |&number| chains.get(number as usize).copied());
                chain.take_while(|&number| number != 0).find(defines)
            }
        };
        number.map(Symbol)
    }

    /// Empty without a GNU hash table.
    pub fn exported(&self) -> Exports {
        let Index::Gnu(index) = &self.index else { return Exports(0..0) };
        let last_run = index.buckets.iter().copied().max().and_then(|first| index.run_from(first).last());
        Exports(index.first_symbol..last_run.map_or(0, |last| last + 1))
    }

    /// Each exported symbol with the hash of its name, taken from the table, which is far quicker than hashing. None
    /// may be hidden.
    pub fn for_each_stored_hash(&self, mut visit: impl FnMut(Symbol, u32)) {
        let Index::Gnu(index) = &self.index else { return };
        let buckets = index.buckets.len() as u32;
        for (bucket, &first) in (0..).zip(index.buckets) {
            for number in index.run_from(first) {
                // The low bit is not stored, but only one of its values leads to this bucket.
                let even = index.hash(number).load(Relaxed) & !1;
                let hash = match buckets {
                    0 | 1 => HashedName::new(self.name(Symbol(number))).hash,
                    _ => even | u32::from(even % buckets != bucket),
                };
                visit(Symbol(number), hash);
            }
        }
    }

    fn symbol(&self, number: u32) -> &'a Elf64_Sym {
        // SAFETY: numbers come only from this table's index.
        unsafe { &*self.symbols.add(number as usize) }
    }

    fn is_definition(&self, number: u32) -> bool {
        // SAFETY: where there are versions, every symbol has one.
        let version = if self.versions.is_null() { 0 } else { unsafe { *self.versions.add(number as usize) } };
        self.symbol(number).st_shndx != SHN_UNDEF && version & OLD_VERSION == 0
    }

    pub fn name(&self, Symbol(number): Symbol) -> &'a CStr {
        // SAFETY: a symbol's name is a C string among the binary's strings.
        unsafe { CStr::from_ptr(self.strings.add(self.symbol(number).st_name as usize)) }
    }

    /// The first byte of its name, without measuring the rest.
    pub fn initial(&self, Symbol(number): Symbol) -> u8 {
        // SAFETY: as in `name`.
        unsafe { self.strings.add(self.symbol(number).st_name as usize).cast::<u8>().read() }
    }

    pub fn address(&self, Symbol(number): Symbol) -> u64 {
        self.symbol(number).st_value.wrapping_add(self.binary.bias)
    }

    /// `hash` is that of the symbol's name.
    pub fn is_hidden(&self, Symbol(number): Symbol, hash: u32) -> bool {
        matches!(&self.index, Index::Gnu(index) if (index.hash(number).load(Relaxed) ^ hash) & HIDING_BIT != 0)
    }

    /// Hides each of these symbols from the loader, or shows it again if it was hidden.
    ///
    /// # Safety
    /// No other thread may change the binary meanwhile.
    pub unsafe fn toggle_hidden(&self, symbols: impl Iterator<Item = Symbol>) {
        let (mut numbers, Exports(exported)) = (symbols.map(|symbol| symbol.0).peekable(), self.exported());
        if let (Index::Gnu(index), Some(_)) = (&self.index, numbers.peek()) {
            let start = index.hashes as u64;
            let toggle_one = |hash: &AtomicU32| hash.store(hash.load(Relaxed) ^ HIDING_BIT, Relaxed);
            let toggle = || numbers.for_each(|number| toggle_one(index.hash(number)));
            // SAFETY: the caller's promise.
            unsafe { self.binary.while_writable(start..start + 4 * exported.len() as u64, toggle) };
        }
    }
}

impl GnuIndex<'_> {
    fn hash(&self, number: u32) -> &AtomicU32 {
        // SAFETY: there is a hash for each symbol that a bucket leads to.
        unsafe { &*self.hashes.add(number.wrapping_sub(self.first_symbol) as usize) }
    }

    fn run_from(&self, first: u32) -> impl Iterator<Item = u32> {
        let first = Some(first).filter(|&first| first >= self.first_symbol.max(1));
        core::iter::successors(first, |&number| (self.hash(number).load(Relaxed) & 1 == 0).then_some(number + 1))
    }

    fn candidates(&self, hash: u32) -> Option<impl Iterator<Item = u32>> {
        let first = *self.buckets.get((hash as usize).checked_rem(self.buckets.len())?)?;
        Some(self.run_from(first).filter(move |&number| (self.hash(number).load(Relaxed) ^ hash) >> 2 == 0))
    }
}

/// The C library's own function of this name, bypassing every wrapper.
pub fn in_c_library(name: &CStr) -> Option<u64> {
    let mark = HashedName::new(c"gnu_get_libc_version");
    let library = Binary::find(|binary| SymbolTable::of(binary).is_some_and(|table| table.find(mark).is_some()))?;
    let table = SymbolTable::of(&library)?;
    Some(table.address(table.find(HashedName::new(name))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_hashes_are_those_of_the_names() {
        let library = Binary::at(in_c_library(c"qsort").unwrap()).unwrap();
        let (table, mut count) = (SymbolTable::of(&library).unwrap(), 0);
        table.for_each_stored_hash(|symbol, hash| {
            assert_eq!(hash, HashedName::new(table.name(symbol)).hash, "{:?}", table.name(symbol));
            count += 1;
        });
        assert!(count > 1000 && count == table.exported().iter().count(), "{count}");
    }

    #[test]
    fn a_name_is_found_where_the_loader_finds_it() {
        for name in [c"getpid", c"qsort", c"no_such_function"] {
            let expected = crate::os::resolve::first_definition(name);
            assert_eq!(in_c_library(name), expected.map(|address| address as u64), "{name:?}");
        }
    }
}
