//! Exact counts, indexed by name id. They lie in pages of the live file, so that they survive a kill.

use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use kymo_format::chunk::{Header, Kind};
use kymo_format::counts::{ANY_THREAD, PAGE_BITS, PAGE_BYTES, PAGE_IDS};
use kymo_format::fact;
use rustix::io::Errno;

use super::live_file::Loss;
use super::room::{CHUNK_BYTES, Use};
use super::slots::Slot;
use super::{Image, losses, names};
use crate::os::atomic_ref::AtomicRef;

const PAGES: usize = (names::MAX_NAMES as usize).div_ceil(PAGE_IDS);
const _: () = assert!(PAGES <= 1 << PAGE_BITS);

/// One source's counters for one thread. The pages outlast the thread, for the next one to reuse.
#[derive(zerocopy::FromZeros)]
pub struct Counts {
    thread: AtomicU32,
    /// Tells these pages from those that other sources keep for the same thread.
    set: AtomicU32,
    /// Whether the pages still hold an ended thread's counts, for lack of room. The next thread adds to those.
    is_kept: AtomicBool,
    pages: [AtomicRef<Slot>; PAGES],
}

static LAST_SET: AtomicU32 = AtomicU32::new(0);
static SHARED: Counts = Counts {
    thread: AtomicU32::new(ANY_THREAD),
    set: AtomicU32::new(0),
    is_kept: AtomicBool::new(false),
    pages: [const { AtomicRef::new() }; PAGES],
};

/// Adds to a counter that only this thread, and no handler that interrupts it, adds to.
#[inline(always)]
pub fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
}

/// Counts from any thread at any moment. What cannot be counted by name is counted as lost.
pub fn add_shared(image: &Image, name: fact::Name) {
    match names::intern(image, name).and_then(|name| SHARED.counter(image, name.fact.id)) {
        Some(counter) => _ = counter.fetch_add(1, Relaxed),
        None => image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into()),
    }
}

/// A counter that any thread may add to, for as long as the image lasts.
#[inline(always)]
pub fn shared(image: &Image, id: u32) -> Option<&'static AtomicU64> {
    SHARED.counter(image, id)
}

/// Counts a fault in the program's use of the API that kymo has worked around, such as an end with no beginning. `kind`
/// is one of the repair kinds of [`fact::Name`].
#[cold]
pub fn add_repair(image: &Image, kind: u32, text: &[u8]) {
    if !super::state::current().is_stopped() {
        add_shared(image, fact::Name { kind, text, ..fact::Name::default() });
    }
}

/// For a forked child, whose pages are the parent's.
pub fn forget_shared() {
    SHARED.forget_pages();
}

impl Counts {
    fn pages(&self) -> impl Iterator<Item = (u32, &'static Slot)> {
        (0..).zip(&self.pages).filter_map(|(number, page)| Some((number, page.get()?)))
    }

    fn header(&self, image: &Image, page: u32) -> Header {
        Header::new(Kind::COUNTS, self.thread.load(Relaxed), self.set.load(Relaxed) << PAGE_BITS | page, image.now())
    }

    pub fn forget_pages(&self) {
        self.pages.iter().filter(|page| page.get().is_some()).for_each(|page| page.set(None));
        self.is_kept.store(false, Relaxed);
    }

    pub fn start(&self, image: &Image, thread: u32) {
        if self.is_kept.swap(false, Relaxed) {
            return;
        }
        self.thread.store(thread, Relaxed);
        if self.set.load(Relaxed) == 0 {
            self.set.store(LAST_SET.fetch_add(1, Relaxed) + 1, Relaxed);
        }
        for (number, page) in self.pages() {
            let length = page.shared().length().load(Relaxed).min(page.capacity() as u32);
            page.begin(&self.header(image, number));
            // SAFETY: the page is this thread's now, and no reader takes it while its length is 0.
            unsafe { page.shared().records().write_bytes(0, length as usize) };
            page.shared().length().store(length, Release);
        }
    }

    /// Appends the pages to the stream, since the next thread will empty them. If that fails, what is in them is
    /// counted as lost. Keeping them is no alternative: a disk that takes no chunk has no room for the next thread's
    /// new pages either.
    pub fn end(&self, image: &Image) {
        if !image.admits(Use::Lifetimes) {
            return self.is_kept.store(true, Relaxed);
        }
        for (_, page) in self.pages() {
            let Some((header, records)) = page.committed() else {
                image.live.discard_slot(image, page);
                continue;
            };
            // SAFETY: the used part of the page, which only this thread changes.
            let (records, start) = (unsafe { &*records }, page.shared().records());
            if records.iter().all(|&byte| byte == 0) {
                continue;
            }
            image.spend_on_chunk(Use::Lifetimes, records.len() as u64);
            if let Err(cause) = image.append(&header, records) {
                losses::count(image, &header, records, cause);
                // SAFETY: the same part, which is no longer borrowed.
                unsafe { start.write_bytes(0, header.length as usize) };
            }
        }
    }

    /// The counter stays valid until [`Self::forget_pages`].
    pub fn counter(&self, image: &Image, id: u32) -> Option<&'static AtomicU64> {
        let (number, index) = (id as usize / PAGE_IDS, id as usize % PAGE_IDS);
        let place = self.pages.get(number)?;
        let page = place.get().or_else(|| {
            let page = image.live.add_slot(image, PAGE_BYTES)?;
            page.begin(&self.header(image, number as u32));
            // The loser of a race leaves an empty page, which readers skip.
            Some(place.set_if_empty(page))
        })?;
        let length = ((index + 1) * size_of::<u64>()) as u32;
        let page = page.shared();
        if page.length().load(Relaxed) < length {
            // The page is appended at the image's end, whatever room is left by then.
            let before = page.length().fetch_max(length, Release);
            image
                .room
                .spend_unpaced(u64::from(length.saturating_sub(before)) + if before == 0 { CHUNK_BYTES } else { 0 });
        }
        // SAFETY: the page stays mapped, and has room for `PAGE_IDS` aligned counters.
        Some(unsafe { &*page.records().cast::<AtomicU64>().add(index) })
    }
}
