//! The two words that every hook reads, on a page that the kernel empties in any child process.
//!
//! A child of a bare `fork` or `clone` system call runs no fork handler, and has its parent's live file mapped. It finds
//! no image and a state of "stopped" here, so its hooks write nothing.

use core::sync::atomic::AtomicU64;

use rustix::mm::{Advice, madvise};

use super::Image;
use crate::os::atomic_ref::AtomicRef;

/// As large as the processor's largest page.
#[cfg_attr(target_arch = "x86_64", repr(align(4096)))]
#[cfg_attr(target_arch = "aarch64", repr(align(65536)))]
pub struct ProcessPage {
    pub state: AtomicU64,
    pub image: AtomicRef<Image>,
}

pub static PAGE: ProcessPage = ProcessPage { state: AtomicU64::new(0), image: AtomicRef::new() };

pub fn empty_in_children() {
    let start = core::ptr::from_ref(&PAGE).cast_mut().cast();
    // SAFETY: the page holds nothing else, and is valid as zeros.
    let _ = unsafe { madvise(start, crate::arch::page_bytes(), Advice::LinuxWipeOnFork) };
}
