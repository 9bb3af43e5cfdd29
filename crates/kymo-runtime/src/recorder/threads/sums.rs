//! Decides which ended threads are *listed*, with facts of their own, and adds up the rest.
//!
//! Listing takes a trip to the file thread, a read of `/proc` and a write: several times the life of an empty thread.
//! Millions of such facts would also fill any size limit. The sums are counts in the live file, so a kill keeps them.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use kymo_format::fact::Name;

use crate::recorder::{Image, counts, names};

/// So many threads are listed, however little they did.
const ALWAYS_LISTED: u64 = 100;
/// A thread that used less CPU time is brief.
const BRIEF_NS: u64 = 10_000_000;
/// Longer ones are listed while that takes at most one part in so many of the size limit.
const PARTS_OF_MAX_SIZE: u64 = 16;
/// A chunk's header and a thread's three facts, with their copies in the index.
const LISTING_BYTES: u64 = 150;

static LISTED: AtomicU64 = AtomicU64::new(0);
/// Of the two names, or 0 until they are defined. A forked child goes on using them.
static IDS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];

/// For an ended thread that has left no record. False if it is to be listed.
pub fn try_add(image: &Image, cpu_ns: u64) -> bool {
    let room = if cpu_ns < BRIEF_NS { 0 } else { image.settings.max_size / PARTS_OF_MAX_SIZE / LISTING_BYTES };
    if LISTED.fetch_update(Relaxed, Relaxed, |count| (count < room.max(ALWAYS_LISTED)).then_some(count + 1)).is_ok() {
        return false;
    }
    let [count_id, time_id] = &IDS;
    let threads = counter(image, Name::SUMMED_THREADS, count_id);
    let Some((threads, total_ns)) = threads.zip(counter(image, Name::SUMMED_THREADS_CPU_NS, time_id)) else {
        return false;
    };
    threads.fetch_add(1, Relaxed);
    total_ns.fetch_add(cpu_ns, Relaxed);
    true
}

fn counter(image: &Image, kind: u32, id: &AtomicU32) -> Option<&'static AtomicU64> {
    if id.load(Relaxed) == 0 {
        id.store(names::intern(image, Name { kind, ..Name::default() })?.fact.id, Relaxed);
    }
    counts::shared(image, id.load(Relaxed))
}

pub fn forget() {
    LISTED.store(0, Relaxed);
}
