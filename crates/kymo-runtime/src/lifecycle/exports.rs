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
//! gprof's hook, `__gmon_start__`, after relocation and before the constructors. Nothing here is safe in a signal handler.

mod global_look_ups;

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use kymo_format::layout;

use crate::os::atomic_ref::AtomicRef;
use crate::os::binary::symbol_table::{Name, SymbolTable};
use crate::os::binary::{self, Binary};
use crate::os::{memory, resolve};
use crate::sources;

/// How the names begin that the link stubs and the loader look for. They stay visible, as each source's own do.
const ALWAYS_VISIBLE: [&[u8]; 2] = [b"__kymo_", b"__gmon_start__"];
/// Room for the symbols of one of kymo's libraries.
const MAX_SYMBOLS: usize = 1536;

/// By symbol number: the start of the newest library that was loaded after the program and defines that name, or 0.
static PROVIDERS: [AtomicU64; MAX_SYMBOLS] = [const { AtomicU64::new(0) }; MAX_SYMBOLS];
static HAS_PROVIDERS: AtomicBool = AtomicBool::new(false);
/// How many binaries were loaded with the program. They stay at the head of the loader's list.
static FIRST_BINARIES: AtomicUsize = AtomicUsize::new(0);
/// The loader's count of loads, as of the last look.
static SEEN_LOADS: AtomicU64 = AtomicU64::new(0);

/// The wrappers that one of kymo's libraries exports.
struct Wrappers<'a> {
    table: SymbolTable<'a>,
    /// By symbol number. 0 for a symbol that is no wrapper.
    hashes: [u32; MAX_SYMBOLS],
}

// SAFETY: it points only to the loader's tables, and changes those through atomics.
unsafe impl Sync for Wrappers<'_> {}

impl<'a> Wrappers<'a> {
    fn of(library: &'a Binary) -> Option<Self> {
        let mut wrappers = Self { table: SymbolTable::of(library)?, hashes: [0; MAX_SYMBOLS] };
        for number in wrappers.table.exported() {
            let name = wrappers.table.name(number);
            let text = name.to_bytes();
            if !ALWAYS_VISIBLE.iter().any(|start| text.starts_with(start)) && !sources::is_profiler_symbol(text) {
                *wrappers.hashes.get_mut(number as usize)? = Name::new(name).hash;
            }
        }
        Some(wrappers)
    }

    /// Symbol numbers, with their hashes.
    fn all(&self) -> impl Iterator<Item = (u32, u32)> {
        (0..).zip(self.hashes.iter().copied()).filter(|&(_, hash)| hash != 0)
    }

    fn hidden(&self) -> impl Iterator<Item = (u32, u32)> {
        self.all().filter(|&(number, hash)| self.table.is_hidden(number, hash))
    }

    fn is_defined_in(&self, other: &SymbolTable, (number, hash): (u32, u32)) -> bool {
        other.may_define(hash) && other.find(Name { text: self.table.name(number), hash }).is_some()
    }

    fn hidden_one_named(&self, name: &CStr) -> Option<u32> {
        let name = Name::new(name);
        self.table.find(name).filter(|&number| self.table.is_hidden(number, name.hash))
    }
}

fn provider(number: u32) -> u64 {
    PROVIDERS.get(number as usize).map_or(0, |provider| provider.load(Relaxed))
}

fn set_provider(number: u32, start: u64) {
    if let Some(provider) = PROVIDERS.get(number as usize) {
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

/// The runtime's, kept from the first `dlopen` on. The other libraries wrap only the C library.
fn own_wrappers() -> Option<&'static Wrappers<'static>> {
    static OWN: AtomicRef<Wrappers> = AtomicRef::new();
    OWN.get().or_else(|| Some(OWN.set_if_empty(memory::leak(Wrappers::of(memory::leak(Binary::find(is_runtime)?)?)?)?)))
}

/// Before any code of the program's runs.
pub fn hide_missing() {
    FIRST_BINARIES.store(binary::count(), Relaxed);
    SEEN_LOADS.store(binary::loads_so_far(), Relaxed);
    if let Some(program) = Binary::find(|_| true) {
        hide_programs_hook(&program);
    }
    let mut up_to_runtime = 0;
    Binary::find(|binary| {
        up_to_runtime += 1;
        is_runtime(binary)
    });
    // kymo's other libraries come before the runtime.
    Binary::find(|binary| {
        if is_runtime(binary) || layout::is_preloaded(binary.path().to_bytes()) {
            hide_missing_in(binary, up_to_runtime);
        }
        is_runtime(binary)
    });
}

/// A program built with `-pg` has the hook too, which would come first. It calls its own directly.
fn hide_programs_hook(program: &Binary) {
    if let Some(table) = SymbolTable::of(program) {
        // SAFETY: there is no other thread yet.
        unsafe { table.toggle_hidden(table.find(Name::new(c"__gmon_start__")).into_iter()) };
    }
}

/// The real functions are in the binaries from position `first_real` on.
fn hide_missing_in(library: &Binary, first_real: usize) {
    let Some(mut missing) = Wrappers::of(library) else { return };
    let numbers = missing.table.exported();
    Binary::for_each_from(first_real, |binary| {
        let Some(table) = SymbolTable::of(binary) else { return };
        for number in numbers.clone() {
            if let Some(&hash @ 1..) = missing.hashes.get(number as usize)
                && missing.is_defined_in(&table, (number, hash))
                && let Some(hash) = missing.hashes.get_mut(number as usize)
            {
                *hash = 0;
            }
        }
    });
    // SAFETY: there is no other thread yet.
    unsafe { missing.table.toggle_hidden(missing.all().map(|(number, _)| number)) };
    Binary::for_each_from(0, |binary| {
        for reference in binary.address_references().filter(|it| library.addresses.contains(&it.target())) {
            if reference.is_weak() && missing.hidden_one_named(reference.name()).is_some() {
                // SAFETY: null is what the loader would have put there, and there is no other thread.
                unsafe { binary.bind(&reference, 0) };
            }
        }
    });
}

/// From the start-up code at `caller`, of any library.
pub fn follow_load(caller: u64) {
    let loads = binary::loads_so_far();
    if loads == SEEN_LOADS.load(Relaxed) {
        return;
    }
    // Loads that failed count too, so this may take in libraries that were seen before, which does no harm.
    let added = loads.saturating_sub(SEEN_LOADS.load(Relaxed)) as usize;
    let (first_new, mut is_in_dlopen) =
        (binary::count().saturating_sub(added).max(FIRST_BINARIES.load(Relaxed)), false);
    Binary::for_each_from(first_new, |binary| is_in_dlopen |= binary.addresses.contains(&caller));
    // Only there is it certain that no other thread is half way through relocating a library.
    let Some(wrappers) = own_wrappers().filter(|_| is_in_dlopen) else { return };
    SEEN_LOADS.store(loads, Relaxed);
    find_providers(wrappers, first_new);
    if HAS_PROVIDERS.load(Relaxed) {
        redirect(wrappers, first_new);
        show_those_now_global(wrappers);
        global_look_ups::watch(first_new);
    }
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

/// A reference that is null stays so: the function is outside that library's scope.
fn redirect(wrappers: &Wrappers, first_position: usize) {
    Binary::for_each_from(first_position, |binary| {
        for reference in binary.address_references() {
            let Some(number) = wrappers.hidden_one_named(reference.name()) else { continue };
            if provider(number) != 0 && reference.leads_to_its_function() {
                // SAFETY: the wrapper goes on to the function that its caller was bound to, and the lock is held.
                unsafe { binary.bind(&reference, wrappers.table.address(number)) };
            }
        }
    });
}

/// For libraries opened with `RTLD_GLOBAL`, whose functions a program may look up by name.
fn show_those_now_global(wrappers: &Wrappers) {
    for start in providers() {
        let mut is_global = [false; MAX_SYMBOLS];
        let provided = wrappers.hidden().map(|(number, _)| number).filter(|&number| provider(number) == start);
        // One name that is not found tells that the library is local, and saves asking for the rest.
        for number in provided.take_while(|&it| resolve::look_up(libc::RTLD_NEXT, wrappers.table.name(it)).is_some()) {
            if let Some(flag) = is_global.get_mut(number as usize) {
                *flag = true;
            }
        }
        let global = (0..).zip(is_global).filter_map(|(number, is_global)| is_global.then_some(number));
        // SAFETY: the lock keeps other threads out.
        binary::with_list_locked(|| unsafe { wrappers.table.toggle_hidden(global) });
    }
}

/// After `dlclose`. It leaves `dlerror` alone.
pub fn follow_unload() {
    if !HAS_PROVIDERS.load(Relaxed) {
        return;
    }
    binary::with_list_locked(|| {
        for gone in providers().filter(|&start| Binary::at(start).is_none_or(|it| it.addresses.start != start)) {
            let Some(wrappers) = own_wrappers() else { return };
            let orphans = || wrappers.all().filter(|&(number, _)| provider(number) == gone);
            let visible = orphans().filter(|&(number, hash)| !wrappers.table.is_hidden(number, hash));
            // SAFETY: the lock keeps other threads out.
            unsafe { wrappers.table.toggle_hidden(visible.map(|(number, _)| number)) };
            orphans().for_each(|(number, _)| set_provider(number, 0));
            find_providers(wrappers, FIRST_BINARIES.load(Relaxed));
        }
    });
}
