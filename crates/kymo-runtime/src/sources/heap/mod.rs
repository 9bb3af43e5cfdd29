//! `--heap`: allocations, bytes, peak and leaks by site.
//!
//! The program's allocator does all the allocating, and its blocks get no header: a table beside them remembers each
//! one's site and size. Totals are shared by all threads, since any of them may free a block.

mod allocator;
mod blocks;
mod sites;
mod totals;
mod wrappers;

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kymo_format::fact::Notice;
use kymo_format::settings::Settings;

use super::Source;
use crate::recorder::threads::Identity;
use crate::recorder::{self, Image};

static IS_ON: AtomicBool = AtomicBool::new(false);

/// The image, if its heap is being followed.
#[inline(always)]
fn image() -> Option<&'static Image> {
    if IS_ON.load(Relaxed) { recorder::image() } else { None }
}

pub struct Heap;

impl Source for Heap {
    fn start_image(&self, image: &'static Image) {
        if image.settings.has(Settings::HEAP) {
            let obstacle = allocator::obstacle();
            obstacle.into_iter().for_each(|notice| image.notice(notice, None));
            if matches!(obstacle, None | Some(Notice::HEAP_OWN_NEW)) {
                IS_ON.store(totals::start(image).is_some(), Relaxed);
            }
        }
    }

    /// Inherited blocks are the parent's to account for.
    fn leave_parent(&self) {
        IS_ON.store(false, Relaxed);
        blocks::LIVE.forget_all();
        sites::leave_parent();
    }

    fn start_thread(&self, _: &'static Image, thread: &Identity) {
        if IS_ON.load(Relaxed) {
            sites::start_thread(thread);
        }
    }

    fn end_thread(&self, _: &'static Image) {
        sites::end_thread();
    }
}
