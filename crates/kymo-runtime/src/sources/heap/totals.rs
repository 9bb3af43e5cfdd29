//! What an allocation or a free does to the totals in the live file.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use kymo_format::fact::{Name, Notice};
use kymo_format::heap::Measure;
use rustix::io::Errno;

use super::blocks::{Block, Insertion, LIVE};
use super::sites;
use crate::recorder::{Image, counts, names};

/// The id of the whole process's totals.
static PROCESS: AtomicU32 = AtomicU32::new(0);

pub fn start(image: &Image) -> Option<()> {
    PROCESS.store(names::intern(image, Name { kind: Name::HEAP_PROCESS, ..Name::default() })?.fact.id, Relaxed);
    sites::start(image)
}

#[inline(always)]
fn counter(image: &Image, id: u32, measure: Measure) -> Option<&'static AtomicU64> {
    if id == 0 { None } else { counts::shared(image, id + measure as u32) }
}

/// The three totals that a site's live bytes count in: its own, its first frame's and the process's. An id of 0 is
/// none.
#[inline(always)]
fn live_total_ids(site: u32) -> [u32; 3] {
    if site == 0 { [0; 3] } else { [site, sites::first_frame_of(site), PROCESS.load(Relaxed)] }
}

/// A new block, `new_bytes` of which were not allocated before.
#[inline]
pub fn allocate(image: &Image, address: u64, block: Block, new_bytes: u64) {
    if let Some(allocations) = counter(image, block.site, Measure::Allocations) {
        allocations.fetch_add(1, Relaxed);
    }
    if let Some(bytes) = counter(image, block.site, Measure::Bytes) {
        bytes.fetch_add(new_bytes, Relaxed);
    }
    add_live_block(image, address, block);
}

#[inline]
pub fn add_live_block(image: &Image, address: u64, block: Block) {
    match LIVE.insert(address, block) {
        Insertion::New => {}
        Insertion::Replaced(old) => subtract(image, old),
        Insertion::NoMemory => return image.notice(Notice::HEAP_NO_MEMORY, Some(Errno::NOMEM)),
    }
    for id in live_total_ids(block.site) {
        if let Some((live, peak)) = counter(image, id, Measure::LiveBytes).zip(counter(image, id, Measure::PeakBytes)) {
            let live = live.fetch_add(block.bytes, Relaxed).wrapping_add(block.bytes);
            if live > peak.load(Relaxed) {
                peak.fetch_max(live, Relaxed);
            }
        }
    }
}

/// `None` for a block from before the image began.
#[inline]
pub fn release(image: &Image, address: u64) -> Option<Block> {
    let block = LIVE.remove(address)?;
    subtract(image, block);
    Some(block)
}

#[inline]
fn subtract(image: &Image, block: Block) {
    for id in live_total_ids(block.site) {
        if let Some(live) = counter(image, id, Measure::LiveBytes) {
            live.fetch_sub(block.bytes, Relaxed);
        }
    }
}
