//! The binaries that addresses belong to, found when an address in one is first seen.
//!
//! `dlopen` is not wrapped, since RUNPATH and `$ORIGIN` depend on who calls it, and the C library unloads some
//! libraries without `dlclose`. So a known module is trusted only while its build-id is still where it was.

use core::ffi::CStr;
use core::num::NonZeroU64;
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use kymo_format::fact;
use kymo_format::layout::{MAX_BUILD_ID_BYTES, VDSO};
use kymo_format::stack::Frame;

use super::eh_frame::Tables;
use super::elf::{self, Layout};
use super::file::{BinaryFile, FileTables};
use super::maps::{self, Mapping};
use super::rule::{Kind, Rule};
use crate::arch;
use crate::os::atomic_ref::AtomicRef;
use crate::os::text::{CStrBuffer, PATH_BYTES};
use crate::os::{descriptors, file, foreign_memory, memory};
use crate::recorder::facts::{self, FactBatch};
use crate::recorder::{Image, helper_wakeup};

/// Loads of a binary at a new address, in one image. Past this, frames in further ones end the stack.
const MAX_MODULES: usize = 1 << 14;
/// Generated code can be unmapped unseen, so its range is looked up again after this many uses.
const GENERATED_CODE_USES: u64 = 1024;

#[unsafe(link_section = ".bss.tables")]
static MODULES: [AtomicRef<Module>; MAX_MODULES] = [const { AtomicRef::new() }; MAX_MODULES];
static COUNT: AtomicUsize = AtomicUsize::new(0);
static GENERATION: AtomicU64 = AtomicU64::new(1);
static UNLOADING: AtomicU32 = AtomicU32::new(0);

pub struct Module {
    id: u16,
    layout: Layout,
    tables: AtomicRef<Tables>,
    /// Read when an address first has no entry in `tables`.
    file_tables: AtomicRef<FileTables>,
    inode: u64,
    /// Whether its path no longer led to its file when it was found.
    pub is_deleted: bool,
    is_preloaded: bool,
    pub path: &'static CStr,
    build_id: &'static [u8],
    size: u64,
    modified_ns: u64,
    /// Without a build-id: the generation in which it was last found mapped. For generated code: uses left.
    confirmed: AtomicU64,
    /// One more than the fork depth of the image whose stream defines it, so that a forked child defines it again.
    defined_in: AtomicU32,
}

/// Changes whenever an address may have changed its meaning. `None` while that is happening.
pub fn generation() -> Option<NonZeroU64> {
    NonZeroU64::new(if UNLOADING.load(SeqCst) == 0 { GENERATION.load(SeqCst) } else { 0 })
}

/// The [`generation`] that a cache of addresses was filled in.
#[derive(zerocopy::FromZeros)]
pub struct SeenGeneration(Option<NonZeroU64>);

impl SeenGeneration {
    /// Catches up, and says whether the cache must be emptied.
    #[inline(always)]
    pub fn update(&mut self) -> bool {
        core::mem::replace(&mut self.0, generation()) != self.0 || !self.is_settled()
    }

    /// False while a library is being unloaded, when nothing is worth caching.
    #[inline(always)]
    pub fn is_settled(&self) -> bool {
        self.0.is_some()
    }
}

/// In a forked child, no other thread is unloading, and every module is yet to be defined.
pub fn after_fork() {
    UNLOADING.store(0, SeqCst);
    GENERATION.fetch_add(1, SeqCst);
}

pub fn begin_unloading() {
    UNLOADING.fetch_add(1, SeqCst);
}

/// `forget_addresses` runs while no address is trusted.
pub fn end_unloading(forget_addresses: fn()) {
    GENERATION.fetch_add(1, SeqCst);
    forget_addresses();
    let _ = UNLOADING.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

pub fn count() -> usize {
    COUNT.load(SeqCst)
}

/// All modules found so far, by id from 1.
pub fn all() -> impl DoubleEndedIterator<Item = &'static Module> {
    MODULES.iter().take(count()).filter_map(AtomicRef::get)
}

#[inline]
pub fn by_id(id: u16) -> Option<&'static Module> {
    MODULES.get(usize::from(id).checked_sub(1)?)?.get()
}

/// The module with code at `address`, defined in the image's stream.
pub fn find(image: &Image, address: u64) -> Option<&'static Module> {
    let known = all().rev().find(|module| module.layout.code.contains(&address) && module.is_still_mapped());
    let module = known.or_else(|| discover(address))?;
    if module.is_file() && module.defined_in.load(SeqCst) != image.fork_depth + 1 {
        define(image, module);
    }
    Some(module)
}

#[inline(never)]
fn define(image: &Image, module: &Module) {
    FactBatch::<{ facts::LARGE }>::new(image).add(module.fact());
    module.defined_in.store(image.fork_depth + 1, SeqCst);
    helper_wakeup::request();
}

#[inline(never)]
fn discover(address: u64) -> Option<&'static Module> {
    let generation = generation().map_or(0, NonZeroU64::get);
    if !foreign_memory::is_readable(address) {
        return None;
    }
    maps::with_mapping(address, |mapping, file_starts| {
        if !mapping.is_executable {
            return None;
        }
        let layout = match mapping.path == VDSO.as_bytes() {
            true => Layout::read(mapping.range.start, mapping),
            false => file_starts.iter().filter(|_| mapping.inode != 0).find_map(|&start| Layout::read(start, mapping)),
        };
        match layout.filter(|layout| layout.code.contains(&address)) {
            Some(layout) => add_file(mapping, layout, generation),
            None => add(Module::new(Layout::of_generated_code(mapping), GENERATED_CODE_USES), c"", &[]),
        }
    })
}

fn add_file(mapping: &Mapping, layout: Layout, generation: u64) -> Option<&'static Module> {
    let surviving_path = mapping.path.strip_suffix(b" (deleted)");
    let (mut path, mut rest) = (CStrBuffer::<PATH_BYTES>::new(), surviving_path.unwrap_or(mapping.path));
    while let Some((&byte, after)) = rest.split_first() {
        let after_newline = rest.strip_prefix(b"\\012");
        path.push(&[if after_newline.is_some() { b'\n' } else { byte }]);
        rest = after_newline.unwrap_or(after);
    }
    let mut build_id = [0; MAX_BUILD_ID_BYTES];
    let build_id = build_id.get_mut(..(layout.build_id.end - layout.build_id.start) as usize)?;
    if !build_id.is_empty() {
        foreign_memory::read_into(layout.build_id.start, build_id)?;
    }
    let mut module = Module { inode: mapping.inode, ..Module::new(layout, generation) };
    if mapping.inode == 0 {
        module.size = mapping.range.end - mapping.range.start;
    } else if let (None, Ok(status)) = (surviving_path, rustix::fs::stat(path.as_c_str())) {
        (module.size, module.modified_ns) = file::size_and_modified_ns(&status);
    } else {
        let version = BinaryFile::without_path(module.layout.start, module.inode).and_then(|file| file.version());
        (module.size, module.modified_ns) = version.unwrap_or_default();
        module.is_deleted = true;
    }
    add(module, path.as_c_str(), build_id)
}

/// Reuses an equal module if there is one, so that loading and unloading in a loop adds nothing. The table fills in
/// order, so threads that find a module at the same moment meet at one entry, and share its id.
fn add(module: Module, path: &CStr, build_id: &[u8]) -> Option<&'static Module> {
    let file = |module: &Module| (module.inode, module.size, module.modified_ns);
    let confirmed = module.confirmed.load(Relaxed);
    let keep_at = |index: usize| {
        memory::leak(Module {
            id: if path.is_empty() { Frame::NO_MODULE } else { index as u16 + 1 },
            layout: module.layout.clone(),
            tables: AtomicRef::new(),
            file_tables: AtomicRef::new(),
            is_preloaded: kymo_format::layout::is_preloaded(path.to_bytes()),
            path: memory::leak_c_str(path)?,
            build_id: memory::leak_bytes(build_id)?,
            confirmed: AtomicU64::new(confirmed),
            defined_in: AtomicU32::new(0),
            ..module
        })
    };
    for (index, slot) in MODULES.iter().enumerate() {
        let known = slot.get().or_else(|| Some(slot.set_if_empty(keep_at(index)?)))?;
        if known.layout == module.layout && file(known) == file(&module) && known.build_id == build_id {
            known.confirmed.store(confirmed, Relaxed);
            COUNT.fetch_max(index + 1, SeqCst);
            return Some(known);
        }
    }
    None
}

impl Module {
    fn new(layout: Layout, confirmed: u64) -> Self {
        let (confirmed, defined_in) = (AtomicU64::new(confirmed), AtomicU32::new(0));
        Self {
            id: 0,
            layout,
            tables: AtomicRef::new(),
            file_tables: AtomicRef::new(),
            inode: 0,
            is_deleted: false,
            is_preloaded: false,
            path: c"",
            build_id: &[],
            size: 0,
            modified_ns: 0,
            confirmed,
            defined_in,
        }
    }

    pub fn is_file(&self) -> bool {
        !self.path.is_empty()
    }

    #[inline]
    pub fn is_runtime(&self) -> bool {
        self.is_preloaded || self.layout.code.contains(&(generation as *const () as u64))
    }

    /// Of a file. It may be false where another library has taken its place.
    pub fn is_unloaded(&self) -> bool {
        !foreign_memory::holds_word(self.layout.start, elf::MAGIC)
    }

    fn is_still_mapped(&self) -> bool {
        match self.build_id.first_chunk() {
            Some(&word) => foreign_memory::holds_word(self.layout.build_id.start, u32::from_ne_bytes(word)),
            None if self.is_file() => {
                generation() == NonZeroU64::new(self.confirmed.load(Relaxed))
                    && generation().is_some()
                    && foreign_memory::holds_word(self.layout.start, elf::MAGIC)
            }
            None => self.confirmed.fetch_update(Relaxed, Relaxed, |uses| uses.checked_sub(1)).is_ok(),
        }
    }

    pub fn frame(&self, address: u64) -> Frame {
        Frame::new(self.id, address.wrapping_sub(self.layout.bias))
    }

    pub(super) fn has_code_at(&self, address: u64) -> bool {
        self.layout.code.contains(&address)
    }

    /// The inverse of [`Self::frame`].
    pub fn address(&self, frame: Frame) -> u64 {
        frame.address().wrapping_add(self.layout.bias)
    }

    pub(super) fn rule_at(&self, address: u64) -> Rule {
        let stated = self.stated_rule(address).unwrap_or_default();
        let is_signal_return =
            stated.kind != Kind::Call && arch::signal_return_near(address, foreign_memory::read).is_some();
        if is_signal_return { Rule { kind: Kind::Signal, ..stated } } else { stated }
    }

    fn stated_rule(&self, address: u64) -> Option<Rule> {
        let loaded = |address| self.tables()?.rule(address, &|| self.is_still_mapped());
        loaded(address).or_else(|| {
            // `makecontext` plants the first instruction of its clean-up code as a coroutine's return address.
            if self.layout.is_near_entry(address) || self.layout.is_c_library && loaded(address + 1).is_some() {
                return Some(Rule { kind: Kind::Root, ..Rule::default() });
            }
            self.file_tables()?.rule(address)
        })
    }

    /// The code of the function at `address`, as far as the unwind tables tell.
    pub(super) fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let loaded = self.tables().and_then(|tables| tables.entry(address, &|| self.is_still_mapped()));
        loaded.map(|it| it.initial_address()..it.end_address()).or_else(|| self.file_tables()?.function_at(address))
    }

    #[inline(never)]
    fn file_tables(&self) -> Option<&'static FileTables> {
        if self.inode == 0 || self.is_runtime() {
            return None;
        }
        let read = || {
            let needs_eh_frame = self.tables().is_none();
            let read = |file| FileTables::read(&file, self.path, self.build_id, &self.layout, needs_eh_frame);
            Some(self.file_tables.set_if_empty(memory::leak(self.open().map(read).unwrap_or_default())?))
        };
        // Threads that get here at once take turns on the file thread, where all but the first find the work done.
        self.file_tables.get().or_else(|| descriptors::with_private_table(|_| self.file_tables.get().or_else(read)))
    }

    /// The file that was loaded. Call it inside [`descriptors::with_private_table`], or on a thread of kymo's.
    pub fn open(&self) -> Option<BinaryFile> {
        let is_unchanged = |file: &BinaryFile| file.is_unchanged(self.size, self.modified_ns);
        BinaryFile::at_path(self.path).filter(is_unchanged).or_else(|| {
            let was_overwritten = rustix::fs::stat(self.path).is_ok_and(|status| status.st_ino == self.inode);
            BinaryFile::without_path(self.layout.start, self.inode).filter(|it| !was_overwritten && is_unchanged(it))
        })
    }

    fn tables(&self) -> Option<&'static Tables> {
        self.tables.get().or_else(|| {
            let tables = Tables::of(&self.layout).filter(|_| self.is_still_mapped())?;
            Some(self.tables.set_if_empty(memory::leak(tables)?))
        })
    }

    /// The vDSO has no file, so its bytes are taken from memory.
    pub fn vdso_image(&self) -> Option<&'static [u8]> {
        // SAFETY: `size` is that of its mapping, which stays for the life of the process.
        let image = || unsafe { core::slice::from_raw_parts(self.layout.start as *const u8, self.size as usize) };
        (self.path.to_bytes() == VDSO.as_bytes()).then(image)
    }

    pub fn fact(&self) -> fact::Module<'static> {
        fact::Module {
            id: self.id.into(),
            is_runtime: self.is_runtime(),
            size: self.size,
            modified_ns: self.modified_ns,
            build_id: self.build_id,
            path: self.path.to_bytes(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_find_a_module_at_once_share_it() {
        const MODULES_EACH: u64 = 500;
        let arrivals = AtomicU64::new(0);
        let find_each = || -> Vec<u16> {
            let find = |number| {
                arrivals.fetch_add(1, SeqCst);
                while arrivals.load(SeqCst) < 2 * number {
                    std::thread::yield_now();
                }
                // No code lies this low.
                let mut layout = Layout::default();
                layout.code = number..number + 1;
                add(Module::new(layout, 0), c"library", &[]).unwrap().id
            };
            (1..=MODULES_EACH).map(find).collect()
        };
        let [first, second] =
            std::thread::scope(|scope| [scope.spawn(find_each), scope.spawn(find_each)].map(|it| it.join().unwrap()));
        assert!(first == second && first.is_sorted_by(|a, b| a < b), "{first:?}\n{second:?}");
    }
}
