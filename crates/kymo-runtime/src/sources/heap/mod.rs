//! `--heap`: allocations, bytes, peak and leaks by site.
//!
//! The program's allocator does all the allocating, and its blocks get no header: a table beside them remembers each
//! one's site and size. Totals are shared by all threads, since any of them may free a block.

mod allocator;
mod blocks;
mod counters;
mod sites;
mod snapshots;
mod totals;
mod wrappers;

use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kymo_format::fact::Notice;
use kymo_format::settings::Flag;

use super::{AnyThreadState, Source};
use crate::os::{forwarding, stack};
use crate::recorder::threads::ThreadInfo;
use crate::recorder::{self, Image};

static IS_ON: AtomicBool = AtomicBool::new(false);

/// The image, if its heap is being followed.
#[inline(always)]
fn image() -> Option<&'static Image> {
    if IS_ON.load(Relaxed) { recorder::image() } else { None }
}

pub struct Heap;

impl Source for Heap {
    fn thread_state(&self) -> Option<&'static dyn AnyThreadState> {
        Some(&sites::HEAP_SITE_FINDER)
    }
    fn start_image(&self, image: &'static Image) {
        if image.settings.has(Flag::HEAP) {
            let limitation = allocator::limitation();
            if let Some(notice) = limitation {
                image.notice(notice, None);
            }
            if matches!(limitation, None | Some(Notice::HEAP_OWN_NEW)) {
                let started =
                    counters::start(image).and_then(|()| sites::start(image)).and_then(|()| snapshots::start());
                IS_ON.store(started.is_some(), Relaxed);
            }
        }
    }

    fn replacement(&self, name: &CStr, real: &dyn Fn() -> Option<u64>) -> Option<u64> {
        forwarding::stub(image().and(wrappers::forwarding_wrapper(name))?, real()?)
    }

    /// Inherited blocks are the parent's to account for.
    fn after_fork(&self) {
        IS_ON.store(false, Relaxed);
        blocks::LIVE.forget_all();
    }

    fn end_image(&self, image: &'static Image) {
        if IS_ON.load(Relaxed) {
            stack::on_spare(|| snapshots::store(image));
        }
    }

    fn poll(&self, image: &'static Image) -> Option<u64> {
        if IS_ON.load(Relaxed) {
            snapshots::store(image);
        }
        None
    }

    fn start_thread(&self, image: &'static Image, thread: ThreadInfo) {
        if IS_ON.load(Relaxed) {
            sites::HEAP_SITE_FINDER.start_for(image, thread);
        }
    }
}
