//! Takes the [`HeapSnapshots`] from which readers find the peak of a source line.
//!
//! Any set of sites is at its peak just before one of them frees a block. So a free takes a snapshot where its site may be
//! part of a new peak: in the site's first frees and ever more seldom after, and whenever the site or the process holds
//! more than at that site's earlier snapshots. Those are few, however long the run.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use kymo_format::heap::{self, Change, HeapSnapshots, Measure};

use super::counters::{self, read};
use crate::os::atomic_ref::AtomicRef;
use crate::os::spin_lock::SpinLock;
use crate::os::{memory, stack};
use crate::recorder::Image;
use crate::recorder::facts::{self, FactBatch};
use crate::recorder::names::MAX_NAMES;

const FACT_BYTES: usize = 4000;
/// The next snapshot is due when a site's allocations have grown by this part, or its bytes or the process's by that.
const ALLOCATIONS_STEP: u64 = 8;
const BYTES_STEP: u64 = 64;
/// Until so much has been written, every site is in the snapshots. Afterwards only those are that hold a certain part of
/// the process's peak, and that part doubles with each further step. So the snapshots end at 784 KiB.
const BYTES_FOR_ALL: u64 = 16 << 10;
const FIRST_PART: u64 = 4096;
const BYTES_A_DOUBLING: u64 = 64 << 10;

static SNAPSHOTS: AtomicRef<Snapshots> = AtomicRef::new();

#[derive(zerocopy::FromZeros)]
struct Snapshots {
    /// A site that holds less is left out.
    least_bytes: AtomicU64,
    /// The first of a list of the sites that have changed since the last snapshot, or 0.
    changed: AtomicU32,
    /// It is taken with all signals blocked.
    log: SpinLock<Log>,
    sites: [SiteState; MAX_NAMES as usize / heap::MEASURES],
}

#[derive(zerocopy::FromZeros)]
struct SiteState {
    is_changed: AtomicBool,
    next_changed: AtomicU32,
    /// What readers take it to hold.
    written_bytes: AtomicU64,
    /// A free takes a snapshot once any of these is exceeded.
    due_allocations: AtomicU64,
    due_bytes: AtomicU64,
    due_process_bytes: AtomicU64,
}

#[derive(zerocopy::FromZeros)]
struct Log {
    facts: u32,
    length: usize,
    changes: [u8; FACT_BYTES],
    all_bytes: u64,
}

pub fn start() -> Option<()> {
    SNAPSHOTS.set(Some(memory::leak_zeroed()?));
    Some(())
}

/// After a site's live bytes have changed.
#[inline(always)]
pub fn note_change(site: u32) {
    if let Some(snapshots) = SNAPSHOTS.get()
        && let Some(state) = snapshots.state(site).filter(|state| !state.is_changed.load(SeqCst))
    {
        snapshots.list_as_changed(site, state);
    }
}

#[inline(always)]
pub fn before_free(image: &Image, site: u32) {
    if let Some(snapshots) = SNAPSHOTS.get()
        && let Some(state) = snapshots.state(site)
        && snapshots.is_due(image, site, state)
    {
        snapshots.take(image, site, state);
    }
}

/// Writes those that are still in memory. The calling thread must have its signals blocked, and 8 KiB of stack.
pub fn store(image: &Image) {
    if let Some(snapshots) = SNAPSHOTS.get() {
        snapshots.log.with(|log| log.store(image));
    }
}

impl Snapshots {
    #[inline(always)]
    fn state(&self, site: u32) -> Option<&SiteState> {
        self.sites.get(site as usize / heap::MEASURES).filter(|_| site != 0)
    }

    #[inline(never)]
    fn list_as_changed(&self, site: u32, state: &SiteState) {
        if !state.is_changed.swap(true, SeqCst) {
            let _ = self.changed.fetch_update(AcqRel, Acquire, |first| {
                state.next_changed.store(first, Relaxed);
                Some(site)
            });
        }
    }

    #[inline(always)]
    fn is_due(&self, image: &Image, site: u32, state: &SiteState) -> bool {
        let bytes = read(image, site, Measure::LiveBytes);
        bytes >= self.least_bytes.load(Relaxed)
            && (bytes > state.due_bytes.load(Relaxed)
                || read(image, site, Measure::Allocations) > state.due_allocations.load(Relaxed)
                || read(image, counters::process(), Measure::LiveBytes) > state.due_process_bytes.load(Relaxed))
    }

    #[cold]
    #[inline(never)]
    fn take(&self, image: &Image, site: u32, state: &SiteState) {
        let take = |log: &mut Log| {
            self.least_bytes.store(log.least_bytes(image), Relaxed);
            if self.is_due(image, site, state) {
                self.add_changes(image, log);
                let postpone = |due: &AtomicU64, now: u64, step| due.fetch_max(now.saturating_add(now / step), Relaxed);
                postpone(&state.due_allocations, read(image, site, Measure::Allocations), ALLOCATIONS_STEP);
                postpone(&state.due_bytes, read(image, site, Measure::LiveBytes), BYTES_STEP);
                postpone(&state.due_process_bytes, read(image, counters::process(), Measure::LiveBytes), BYTES_STEP);
            }
        };
        stack::on_spare(|| self.log.with(take));
    }

    fn add_changes(&self, image: &Image, log: &mut Log) {
        let (mut site, least_bytes) = (self.changed.swap(0, AcqRel), self.least_bytes.load(Relaxed));
        while let Some(state) = self.state(site) {
            let next = state.next_changed.load(Relaxed);
            // Before the bytes are read, so that a later change lists the site again.
            state.is_changed.store(false, SeqCst);
            let live_bytes = Some(read(image, site, Measure::LiveBytes)).filter(|&it| it >= least_bytes).unwrap_or(0);
            if state.written_bytes.swap(live_bytes, Relaxed) != live_bytes {
                log.add(image, Change::Site { id: site, live_bytes });
            }
            site = next;
        }
        log.add(image, Change::End);
    }
}

impl Log {
    fn least_bytes(&self, image: &Image) -> u64 {
        // Under a small --max-size, samples need the room more.
        if self.all_bytes > image.room.unpaced_bytes_left() / 4 {
            return u64::MAX;
        }
        let Some(excess) = self.all_bytes.checked_sub(BYTES_FOR_ALL) else { return 0 };
        let part = FIRST_PART.checked_shr((excess / BYTES_A_DOUBLING) as u32).filter(|&part| part > 1);
        part.map_or(u64::MAX, |part| read(image, counters::process(), Measure::PeakBytes) / part)
    }

    fn add(&mut self, image: &Image, change: Change) {
        if self.length + Change::MAX_BYTES > FACT_BYTES {
            self.store(image);
        }
        let bytes = self.changes.get_mut(self.length..).and_then(|room| change.write(room)).unwrap_or(0);
        self.length += bytes;
        self.all_bytes += bytes as u64;
    }

    #[inline(never)]
    fn store(&mut self, image: &Image) {
        if let Some(changes @ [_, ..]) = self.changes.get(..core::mem::take(&mut self.length)) {
            FactBatch::<{ facts::LARGE }>::new(image).add(HeapSnapshots { sequence: self.facts, changes });
            self.facts += 1;
        }
    }
}
