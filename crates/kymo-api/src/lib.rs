//! Regions, marks, counters and timers for programs that kymo records. Without kymo the timer works and the rest does
//! nothing.
//!
//! ```
//! let start = kymo_api::timer::microseconds();
//! {
//!     let _solve = kymo_api::Region::begin("solve");
//!     kymo_api::mark("converged");
//! }
//! assert!(kymo_api::timer::microseconds() >= start);
//! ```
//!
//! The same calls for C, C++ and Fortran lie beside this crate's source: `include/` has the headers and the module,
//! `stubs/` the C part of `libkymo.a`, and `packaging/` the files for pkg-config and CMake.

#![no_std]

mod counters;
#[allow(unsafe_code)]
mod ffi;
pub mod timer;
#[cfg(kymo_stubs)]
#[allow(unsafe_code)]
mod timer_ffi;

use core::marker::PhantomData;

pub use counters::{Capture, Counter, Refused};
use ffi::runtime::{MARK, REGION_BEGIN, REGION_END};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/api.md")]
struct Manual;

/// A named stretch of one thread's time, which ends when this is dropped.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Region<'a> {
    name: &'a str,
    /// A region ends on the thread that began it.
    not_send: PhantomData<*const ()>,
}

impl<'a> Region<'a> {
    #[inline]
    pub fn begin(name: &'a str) -> Self {
        REGION_BEGIN.call(name);
        Self { name, not_send: PhantomData }
    }
}

impl Drop for Region<'_> {
    #[inline]
    fn drop(&mut self) {
        REGION_END.call(self.name);
    }
}

/// Labels this moment, with the process's CPU time and memory.
pub fn mark(label: &str) {
    MARK.call(label);
}
