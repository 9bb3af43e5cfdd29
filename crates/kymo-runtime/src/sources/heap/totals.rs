//! What an allocation or a free does to the totals in the live file.

use core::sync::atomic::Ordering::Relaxed;

use kymo_format::fact::Notice;
use kymo_format::heap::Measure;
use rustix::io::Errno;

use super::blocks::{Block, Insertion, LIVE};
use super::counters::{self, counter};
use super::{sites, snapshots};
use crate::recorder::Image;

/// The three totals that a site's live bytes count in: its own, its first frame's and the process's. An id of 0 is
/// none.
#[inline(always)]
fn live_total_ids(site: u32) -> [u32; 3] {
    if site == 0 { [0; 3] } else { [site, sites::first_frame_of(site), counters::process()] }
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
    snapshots::note_change(block.site);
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
    snapshots::before_free(image, block.site);
    for id in live_total_ids(block.site) {
        if let Some(live) = counter(image, id, Measure::LiveBytes) {
            live.fetch_sub(block.bytes, Relaxed);
        }
    }
    snapshots::note_change(block.site);
}
