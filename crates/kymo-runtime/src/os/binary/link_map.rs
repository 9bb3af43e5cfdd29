//! The loader's record of a binary, `struct link_map`: its place in a namespace, and where it looks for symbols.
//!
//! `<link.h>` gives only the first five fields. The scopes are private, so they are found by their shape, and where that
//! fails every binary seems to have none.

use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::symbol_table::{HashedName, SymbolTable};
use super::{Binary, Reference};
use crate::os::foreign_memory;

#[repr(C)]
struct PublicFields {
    bias: u64,
    path: *const c_char,
    dynamic: *const [u64; 2],
    next: *const Self,
    previous: *const Self,
}

/// `struct r_scope_elem`: binaries in the order in which they are searched.
#[repr(C)]
struct Scope {
    members: *const LinkMap,
    count: u32,
}

#[repr(C)]
struct ScopeFields {
    _room: [*const Scope; SCOPES_IN_PLACE],
    _capacity: usize,
    /// Ends in a null.
    searched: *const *const Scope,
    /// The binary and those that it needs, if it was opened by name.
    own: *const Scope,
}

const SCOPES_IN_PLACE: usize = 4;
/// The whole record is some 150 words.
const SEARCHED_WORDS: usize = 192;

/// The start of `struct r_debug`.
#[repr(C)]
struct DebuggerInterface {
    _version: i32,
    program: LinkMap,
}

unsafe extern "C" {
    static _r_debug: DebuggerInterface;
}

/// Valid while the binary stays loaded, which whoever makes one promises.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct LinkMap(*const PublicFields);

/// How many words into a record its [`ScopeFields`] are. The program's own scopes fit in the room that the record has
/// for them, so there `searched` points just before itself.
fn scope_fields_offset() -> Option<usize> {
    static OFFSET: AtomicUsize = AtomicUsize::new(0);
    if OFFSET.load(Relaxed) == 0 {
        let start = LinkMap::program().0 as u64;
        let words = foreign_memory::read::<[u64; SEARCHED_WORDS]>(start)?;
        let is_match = |(offset, fields): (usize, &[u64])| {
            fields.ends_with(&[SCOPES_IN_PLACE as u64, start + (offset * size_of::<u64>()) as u64])
        };
        OFFSET.store(words.windows(SCOPES_IN_PLACE + 2).enumerate().position(is_match)?, Relaxed);
    }
    Some(OFFSET.load(Relaxed))
}

impl LinkMap {
    fn program() -> Self {
        // SAFETY: the loader sets it before any constructor runs.
        unsafe { _r_debug.program }
    }

    /// # Safety
    /// `handle` must be that of a library that stays open while the result is used.
    pub unsafe fn of_handle(handle: *mut c_void) -> Self {
        Self(handle.cast())
    }

    /// Those of the program's namespace, in the order of loading.
    ///
    /// # Safety
    /// None that the iterator reaches may be unloaded while it is used.
    pub unsafe fn all() -> impl Iterator<Item = Self> {
        core::iter::successors(Some(Self::program()), |map| Some(Self(map.fields().next)).filter(|it| !it.0.is_null()))
    }

    /// Those that were loaded with the program. It takes no lock, and is safe in a signal handler.
    pub fn initial() -> impl Iterator<Item = Self> {
        // SAFETY: these are never unloaded.
        unsafe { Self::all() }.take(super::initial_count())
    }

    fn fields(&self) -> &PublicFields {
        // SAFETY: the binary is loaded.
        unsafe { &*self.0 }
    }

    /// Mapped address minus file address. For a library, that is where it starts.
    pub fn bias(self) -> u64 {
        self.fields().bias
    }

    pub fn path(&self) -> &CStr {
        // SAFETY: the loader's own name for it.
        unsafe { CStr::from_ptr(self.fields().path) }
    }

    /// Call it under the lock of the loader's list.
    pub fn is_in_programs_namespace(self) -> bool {
        let previous = |map: &Self| Some(Self(map.fields().previous)).filter(|it| !it.0.is_null());
        core::iter::successors(Some(self), previous).last() == Some(Self::program())
    }

    /// `None` unless its headers are at its lowest address, as those of every shared library are.
    pub fn binary(self) -> Option<Binary> {
        let PublicFields { bias, path, dynamic, .. } = *self.fields();
        if bias == 0 || !foreign_memory::holds_word(bias, u32::from_le_bytes(*b"\x7fELF")) {
            return None;
        }
        // SAFETY: an ELF header is there.
        let header = unsafe { &*(bias as *const libc::Elf64_Ehdr) };
        let (start, count) = (bias.wrapping_add(header.e_phoff), usize::from(header.e_phnum));
        // Tools that edit binaries may have moved the table out of the first segment.
        let last_word = start.wrapping_add((count * size_of::<libc::Elf64_Phdr>()) as u64).wrapping_sub(4);
        if !start.is_multiple_of(8) || !foreign_memory::is_readable(start) || !foreign_memory::is_readable(last_word) {
            return None;
        }
        // SAFETY: it is aligned and readable, and any bytes are valid.
        let segments = unsafe { core::slice::from_raw_parts(start as *const libc::Elf64_Phdr, count) };
        Some(Binary::with_segments(segments, bias, path)).filter(|binary| binary.dynamic == dynamic)
    }

    fn scope_fields<'a>(self) -> Option<&'a ScopeFields> {
        // SAFETY: every record has them at the same offset.
        unsafe { self.0.cast::<u64>().add(scope_fields_offset()?).cast::<ScopeFields>().as_ref() }
    }

    /// The binaries in which it looks for a symbol before it looks in the program's global scope. Most have none.
    pub fn searched_first(self) -> impl Iterator<Item = Self> {
        let scopes = self.scope_fields().map(|fields| fields.searched);
        // SAFETY: the list ends in a null.
        let scopes = (0..).map_while(move |index| unsafe { scopes?.add(index).read().as_ref() });
        scopes.flat_map(Scope::members).take_while(|&member| member != Self::program())
    }

    /// For a library that was opened by name: itself, and all that it needs.
    pub fn with_dependencies(self) -> impl Iterator<Item = Self> {
        // SAFETY: it is null, or a part of the record.
        self.scope_fields().and_then(|fields| unsafe { fields.own.as_ref() }).into_iter().flat_map(Scope::members)
    }

    /// The first definition in [`Self::searched_first`].
    pub fn look_up(self, name: &CStr) -> Option<u64> {
        let name = HashedName::new(name);
        self.searched_first().filter_map(Self::binary).find_map(|binary| {
            let table = SymbolTable::of(&binary)?;
            Some(table.address(table.find(name)?))
        })
    }

    /// What one of its references is bound to or, with lazy binding, will be. `None` if the global scope is to decide.
    pub fn definition_of(self, binary: &Binary, reference: &Reference) -> Option<u64> {
        // Until its first call, a lazy reference leads to the binary's own linkage table.
        let may_be_lazy = reference.is_linkage() && binary.addresses.contains(&reference.target());
        if may_be_lazy { self.look_up(reference.name()) } else { Some(reference.target()) }
    }
}

impl Scope {
    fn members(&self) -> impl Iterator<Item = LinkMap> {
        // SAFETY: it has so many, and they stay loaded as long as a binary that searches them does.
        (0..self.count as usize).map(|index| unsafe { self.members.add(index).read() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(name: &CStr, flags: i32) -> LinkMap {
        // SAFETY: these parts of the C library have no constructors to speak of, and stay open.
        let map = unsafe { LinkMap::of_handle(libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | flags)) };
        assert!(!map.0.is_null(), "{name:?}");
        map
    }

    #[test]
    fn only_a_deeply_bound_library_searches_its_dependencies_first() {
        let (plain, deep) = (open(c"libanl.so.1", 0), open(c"libresolv.so.2", libc::RTLD_DEEPBIND));
        assert_eq!(plain.searched_first().count(), 0);
        assert!(deep.searched_first().eq(deep.with_dependencies()) && deep.is_in_programs_namespace());
        assert_eq!(deep.look_up(c"qsort"), Some(libc::qsort as *const () as u64));
    }
}
