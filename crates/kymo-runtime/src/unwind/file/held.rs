//! Keeps a way to the files of the user's libraries, from their loading to their unloading.
//!
//! Unpackers and compilers at run time delete a library just after `dlopen`, long before a sample tells that its file is
//! needed. So kymo's descriptor table *holds* each with `O_PATH`, which does not even open the file. Any thread, and a
//! forked child too, can open it from there through `/proc`.

use core::ffi::CStr;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use kymo_format::layout;
use rustix::fd::{BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use rustix::fs::{Mode, OFlags, Stat};
use rustix::process::{Resource, getrlimit};

use crate::os::bare_thread::HELPER;
use crate::os::binary::Binary;
use crate::os::binary::link_map::LinkMap;
use crate::os::descriptors::{self, DescriptorTable};
use crate::os::foreign_memory;
use crate::os::text::CStrBuffer;
use crate::unwind::elf;

/// Past this many, the oldest that still has a path makes way.
const MOST_HOLDS: usize = 256;
/// The sampler needs descriptors in the same table, so holds take at most this part of the limit.
const SHARE_OF_LIMIT: u64 = 8;

#[unsafe(link_section = ".bss.tables")]
static HOLDS: [Hold; MOST_HOLDS] = [const { Hold { start: AtomicU64::new(0), descriptor: AtomicU64::new(0) } }; _];
/// How many places have been used.
static USED: AtomicUsize = AtomicUsize::new(0);
static NEXT_TO_REPLACE: AtomicUsize = AtomicUsize::new(0);

struct Hold {
    /// Where the library is loaded.
    start: AtomicU64,
    /// A [`HeldDescriptor`], or 0.
    descriptor: AtomicU64,
}

/// The id of the helper whose table it is in, and then its number. A forked child, and a process whose helper was
/// started again, have another table.
#[derive(Clone, Copy)]
struct HeldDescriptor(u64);

impl HeldDescriptor {
    fn tid(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn number(self) -> i32 {
        self.0 as i32
    }

    fn is_in_own_table(self) -> bool {
        HELPER.tid().is_some_and(|helper| helper.0 == self.tid())
    }
}

impl Hold {
    fn descriptor(&self) -> Option<HeldDescriptor> {
        Some(HeldDescriptor(self.descriptor.load(SeqCst))).filter(|descriptor| descriptor.0 != 0)
    }

    /// On a thread of kymo's.
    fn status(&self) -> Option<Stat> {
        let descriptor = self.descriptor().filter(|it| it.is_in_own_table())?;
        // SAFETY: asking for the status of a descriptor that has been closed meanwhile does no harm.
        rustix::fs::fstat(unsafe { BorrowedFd::borrow_raw(descriptor.number()) }).ok()
    }

    /// On a thread of kymo's.
    fn replace(&self, start: u64, descriptor: u64) {
        let old = HeldDescriptor(self.descriptor.swap(descriptor, SeqCst));
        self.start.store(start, SeqCst);
        if old.is_in_own_table() {
            // SAFETY: the exchange has given it to this thread alone.
            drop(unsafe { OwnedFd::from_raw_fd(old.number()) });
        }
    }
}

fn used() -> impl Iterator<Item = &'static Hold> + Clone {
    HOLDS.iter().take(USED.load(SeqCst))
}

/// For a library that has just been loaded, while its path still means the same.
pub fn hold(library: &Binary) {
    hold_path(library.path(), library.addresses.start);
}

/// On the helper, once the process has proved not to be brief. Only kernels that cannot remap a file need it.
pub fn hold_initial_libraries() {
    LinkMap::initial().for_each(|library| hold_path(library.path(), library.bias()));
}

fn hold_path(path: &CStr, start: u64) {
    let bytes = path.to_bytes();
    let is_relative = bytes.contains(&b'/') && !bytes.starts_with(b"/");
    if (is_relative || layout::is_users_own(bytes)) && !layout::is_preloaded(bytes) {
        descriptors::with_kymo_table(|table| (table == DescriptorTable::Kymo).then(|| add(path, start)));
    }
}

fn add(path: &CStr, start: u64) -> Option<()> {
    let file = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let inode = rustix::fs::fstat(&file).ok()?.st_ino;
    if !used().any(|it| it.start.load(SeqCst) == start && it.status().is_some_and(|held| held.st_ino == inode)) {
        let (place, helper) = (free_place()?, HELPER.tid()?);
        place.replace(start, u64::from(helper.0) << 32 | file.into_raw_fd() as u64);
    }
    Some(())
}

fn free_place() -> Option<&'static Hold> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let most = MOST_HOLDS.min((limit / SHARE_OF_LIMIT) as usize);
    let unused = || HOLDS.get(USED.fetch_update(SeqCst, SeqCst, |used| (used < most).then_some(used + 1)).ok()?);
    let oldest_with_path = || {
        let mut in_turn = used().filter_map(|_| HOLDS.get(NEXT_TO_REPLACE.fetch_add(1, SeqCst) % USED.load(SeqCst)));
        in_turn.find(|hold| hold.status().is_none_or(|status| status.st_nlink > 0))
    };
    used().find(|hold| hold.descriptor().is_none()).or_else(unused).or_else(oldest_with_path)
}

/// After `dlclose`. A deleted file keeps its room while it is held, and on NFS keeps its directory from being removed.
pub fn release_unloaded() {
    let is_unloaded =
        |hold: &&Hold| hold.descriptor().is_some() && !foreign_memory::holds_word(hold.start.load(SeqCst), elf::MAGIC);
    if used().any(|hold| is_unloaded(&hold)) {
        descriptors::with_kymo_table(|table| {
            if table == DescriptorTable::Kymo {
                used().filter(is_unloaded).for_each(|hold| hold.replace(0, 0));
            }
        });
    }
}

/// Paths that may lead to the file of the library at `start`. The caller must check that they do.
pub fn links(start: u64) -> impl Iterator<Item = CStrBuffer<48>> {
    used().filter(move |hold| hold.start.load(SeqCst) == start).filter_map(Hold::descriptor).map(|descriptor| {
        let mut link = CStrBuffer::new();
        link.format(format_args!("/proc/{}/fd/{}", descriptor.tid(), descriptor.number()));
        link
    })
}
