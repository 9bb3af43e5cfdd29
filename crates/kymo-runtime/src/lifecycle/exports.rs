//! Shows the program only the symbols that it would find without kymo.
//!
//! Programs probe for optional functions, by weak symbols and `dlsym`, so a wrapper's name must be visible only while
//! the function that it wraps is. Each wrapper is in one of three states:
//!
//! | The real function is | The wrapper's name is | References reach the wrapper |
//! |---|---|---|
//! | In the global scope | Visible | Through the loader |
//! | Only in libraries opened with `RTLD_LOCAL` | Hidden | Because they are redirected, once the loader has bound them |
//! | Nowhere | Hidden | Never. Weak ones that were bound at the start are set to null. |
//!
//! `dlopen` cannot be wrapped, since its search depends on its caller. But the start-up code of every library calls
//! gprof's hook, `__gmon_start__`, after relocation and before the constructors. Nothing here is safe in a signal
//! handler.

pub mod dlsym;

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use kymo_format::layout;

use crate::os::atomic_ref::AtomicRef;
use crate::os::binary::symbol_table::{Exports, HashedName, Symbol, SymbolTable};
use crate::os::binary::{self, Binary};
use crate::os::{memory, resolve};
use crate::sources;

/// How the names begin that the link stubs and the loader look for. They stay visible, as each source's own do.
const ALWAYS_VISIBLE: [&[u8]; 2] = [b"__kymo_", b"__gmon_start__"];
/// Room for the symbols of one of kymo's libraries.
const MAX_SYMBOLS: usize = 1536;

/// Each wrapper's *provider*, by symbol index: the start of the newest `dlopen`ed library that defines its name, or 0.
#[unsafe(link_section = ".bss.tables")]
static PROVIDERS: [AtomicU64; MAX_SYMBOLS] = [const { AtomicU64::new(0) }; MAX_SYMBOLS];
static HAS_PROVIDERS: AtomicBool = AtomicBool::new(false);
/// The loader's count of loads, as of the last look.
static SEEN_LOADS: AtomicU64 = AtomicU64::new(0);

/// The wrappers that one of kymo's libraries exports.
struct Wrappers<'a> {
    table: SymbolTable<'a>,
    exports: Exports,
    /// By symbol number. 0 for a symbol that is no wrapper.
    hashes: [u32; MAX_SYMBOLS],
}

// SAFETY: it points only to the loader's tables, and changes those through atomics.
unsafe impl Sync for Wrappers<'_> {}

impl<'a> Wrappers<'a> {
    fn of(library: &'a Binary) -> Option<Self> {
        let table = SymbolTable::of(library)?;
        let mut wrappers = Self { exports: table.exported(), table, hashes: [0; MAX_SYMBOLS] };
        for symbol in wrappers.exports.iter() {
            let name = wrappers.table.name(symbol);
            if is_wrapper(name.to_bytes()) {
                *wrappers.hashes.get_mut(symbol.index())? = HashedName::new(name).hash;
            }
        }
        Some(wrappers)
    }

    /// The same while none is hidden. Every process pays for this, so it reads as few names as it can.
    fn before_hiding(library: &'a Binary) -> Option<Self> {
        let table = SymbolTable::of(library)?;
        let starts = sources::ALL.iter().flat_map(|source| source.profiler_symbols()).map(|start| start.as_bytes());
        let bit = |initial: u8| 1u128 << (initial & 0x7f);
        let initials = starts.chain(ALWAYS_VISIBLE).filter_map(<[u8]>::first).fold(0, |all, &it| all | bit(it));
        let mut hashes = [0; MAX_SYMBOLS];
        table.for_each_stored_hash(|symbol, hash| {
            if (initials & bit(table.initial(symbol)) == 0 || is_wrapper(table.name(symbol).to_bytes()))
                && let Some(place) = hashes.get_mut(symbol.index())
            {
                *place = hash;
            }
        });
        Some(Self { exports: table.exported(), table, hashes })
    }

    /// Each wrapper, with the hash of its name.
    fn all(&self) -> impl Iterator<Item = (Symbol, u32)> {
        self.exports
            .iter()
            .filter_map(|symbol| Some((symbol, *self.hashes.get(symbol.index()).filter(|hash| **hash != 0)?)))
    }

    fn hidden(&self) -> impl Iterator<Item = (Symbol, u32)> {
        self.all().filter(|&(symbol, hash)| self.table.is_hidden(symbol, hash))
    }

    #[inline(always)]
    fn is_defined_in(&self, other: &SymbolTable, (symbol, hash): (Symbol, u32)) -> bool {
        other.has_name_with(hash) && other.find(HashedName { text: self.table.name(symbol), hash }).is_some()
    }

    fn hidden_one_named(&self, name: &CStr) -> Option<Symbol> {
        let name = HashedName::new(name);
        self.table.find(name).filter(|&symbol| self.table.is_hidden(symbol, name.hash))
    }
}

fn is_wrapper(name: &[u8]) -> bool {
    !ALWAYS_VISIBLE.iter().any(|start| name.starts_with(start)) && !sources::is_profiler_symbol(name)
}

fn provider(symbol: Symbol) -> u64 {
    PROVIDERS.get(symbol.index()).map_or(0, |provider| provider.load(Relaxed))
}

fn set_provider(symbol: Symbol, start: u64) {
    if let Some(provider) = PROVIDERS.get(symbol.index()) {
        provider.store(start, Relaxed);
    }
}

/// Each provider once.
fn providers() -> impl Iterator<Item = u64> {
    let after = |last: u64| PROVIDERS.iter().map(|it| it.load(Relaxed)).filter(|&start| start > last).min();
    core::iter::successors(after(0), move |&last| after(last))
}

fn is_runtime(binary: &Binary) -> bool {
    binary.addresses.contains(&(is_runtime as *const () as u64))
}

/// The runtime's own wrappers, kept from the first `dlopen` on. kymo's other libraries wrap only the C library, which
/// is always there.
fn own_wrappers() -> Option<&'static Wrappers<'static>> {
    static OWN: AtomicRef<Wrappers> = AtomicRef::new();
    OWN.get().or_else(|| Some(OWN.set_if_empty(memory::leak(Wrappers::of(memory::leak(Binary::find(is_runtime)?)?)?)?)))
}

/// Before any code of the program's runs.
pub fn hide_missing() {
    binary::note_initial_count();
    SEEN_LOADS.store(binary::loads_so_far(), Relaxed);
    if let Some(program) = Binary::find(|_| true) {
        hide_programs_hook(&program);
    }
    let mut up_to_runtime = 0;
    Binary::find(|binary| {
        up_to_runtime += 1;
        is_runtime(binary)
    });
    for_each_own_library(|library| hide_missing_in(library, up_to_runtime));
}

pub fn for_each_own_library(mut visit: impl FnMut(&Binary)) {
    // kymo's other libraries come before the runtime.
    Binary::find(|binary| {
        if is_runtime(binary) || layout::is_preloaded(binary.path().to_bytes()) {
            visit(binary);
        }
        is_runtime(binary)
    });
}

/// A program built with `-pg` defines `__gmon_start__` too, and libraries would call that one in place of kymo's. The
/// program calls its own directly, so hiding the name does it no harm.
fn hide_programs_hook(program: &Binary) {
    if let Some(table) = SymbolTable::of(program) {
        // SAFETY: there is no other thread yet.
        unsafe { table.toggle_hidden(table.find(HashedName::new(c"__gmon_start__")).into_iter()) };
    }
}

/// The real functions are in the binaries from position `first_real` on.
fn hide_missing_in(library: &Binary, first_real: usize) {
    let Some(mut missing) = Wrappers::before_hiding(library) else { return };

    Binary::for_each_from(first_real, |binary| {
        let Some(table) = SymbolTable::of(binary) else { return };
        for symbol in missing.exports.iter() {
            if let Some(&hash @ 1..) = missing.hashes.get(symbol.index())
                && missing.is_defined_in(&table, (symbol, hash))
                && let Some(hash) = missing.hashes.get_mut(symbol.index())
            {
                *hash = 0;
            }
        }
    });
    // SAFETY: there is no other thread yet.
    unsafe { missing.table.toggle_hidden(missing.all().map(|(symbol, _)| symbol)) };
    Binary::for_each_from(0, |binary| {
        for reference in binary.address_references().filter(|it| library.addresses.contains(&it.target())) {
            if reference.is_weak() && missing.hidden_one_named(reference.name()).is_some() {
                // SAFETY: null is what the loader would have put there, and there is no other thread.
                unsafe { binary.bind(&reference, 0) };
            }
        }
    });
}

/// From the start-up code at `caller`, of any library. The first time in each `dlopen`, it returns the position in the
/// loader's list from which the binaries are new.
pub fn after_load(caller: u64) -> Option<usize> {
    let loads = binary::loads_so_far();
    if loads == SEEN_LOADS.load(Relaxed) {
        return None;
    }
    // Loads that failed count too, so this may take in libraries that were seen before, which does no harm.
    let added = loads.saturating_sub(SEEN_LOADS.load(Relaxed)) as usize;
    let (first_new, mut is_in_dlopen) = (binary::count().saturating_sub(added).max(binary::initial_count()), false);
    Binary::for_each_from(first_new, |binary| is_in_dlopen |= binary.addresses.contains(&caller));
    // Only inside `dlopen`, under the loader's lock, is it certain that no other thread is half way through relocating
    // a library.
    let wrappers = own_wrappers().filter(|_| is_in_dlopen)?;
    SEEN_LOADS.store(loads, Relaxed);
    find_providers(wrappers, first_new);
    if HAS_PROVIDERS.load(Relaxed) {
        redirect(wrappers, first_new);
        show_those_now_global(wrappers);
        dlsym::intercept(first_new);
    }
    Some(first_new)
}

fn find_providers(wrappers: &Wrappers, first_position: usize) {
    let program = Binary::find(|_| true);
    // A definition in the program comes before kymo's, so its callers never met the wrapper.
    let program = program.as_ref().and_then(SymbolTable::of);
    Binary::for_each_from(first_position, |binary| {
        let Some(table) = SymbolTable::of(binary) else { return };
        for wrapper in wrappers.hidden().filter(|&wrapper| wrappers.is_defined_in(&table, wrapper)) {
            if !program.as_ref().is_some_and(|program| wrappers.is_defined_in(program, wrapper)) {
                set_provider(wrapper.0, binary.addresses.start);
                HAS_PROVIDERS.store(true, Relaxed);
            }
        }
    });
}

/// Points the new libraries' references at the hidden wrappers. One that is null stays so: the function is outside that
/// library's scope.
fn redirect(wrappers: &Wrappers, first_position: usize) {
    Binary::for_each_from(first_position, |binary| {
        for reference in binary.address_references() {
            let Some(symbol) = wrappers.hidden_one_named(reference.name()) else { continue };
            if provider(symbol) != 0 && reference.is_bound_to_definition() {
                // SAFETY: the wrapper goes on to the function that its caller was bound to, and the lock is held.
                unsafe { binary.bind(&reference, wrappers.table.address(symbol)) };
            }
        }
    });
}

/// For libraries opened with `RTLD_GLOBAL`, whose functions a program may look up by name.
fn show_those_now_global(wrappers: &Wrappers) {
    for start in providers() {
        let mut is_global = [false; MAX_SYMBOLS];
        let provided = wrappers.hidden().map(|(symbol, _)| symbol).filter(|&symbol| provider(symbol) == start);
        // One name that is not found tells that the library is local, and saves asking for the rest.
        for symbol in provided.take_while(|&it| resolve::next_definition(wrappers.table.name(it)).is_some()) {
            if let Some(flag) = is_global.get_mut(symbol.index()) {
                *flag = true;
            }
        }
        let global = wrappers.exports.iter().filter(|symbol| is_global.get(symbol.index()) == Some(&true));
        // SAFETY: the lock keeps other threads out.
        binary::with_list_locked(|| unsafe { wrappers.table.toggle_hidden(global) });
    }
}

/// After `dlclose`. It leaves `dlerror` alone.
pub fn after_unload() {
    if !HAS_PROVIDERS.load(Relaxed) {
        return;
    }
    binary::with_list_locked(|| {
        for gone in providers().filter(|&start| Binary::at(start).is_none_or(|it| it.addresses.start != start)) {
            let Some(wrappers) = own_wrappers() else { return };
            let unloaded = || wrappers.all().filter(|&(symbol, _)| provider(symbol) == gone);
            let visible = unloaded().filter(|&(symbol, hash)| !wrappers.table.is_hidden(symbol, hash));
            // SAFETY: the lock keeps other threads out.
            unsafe { wrappers.table.toggle_hidden(visible.map(|(symbol, _)| symbol)) };
            unloaded().for_each(|(symbol, _)| set_provider(symbol, 0));
            find_providers(wrappers, binary::initial_count());
        }
    });
}
