//! Heap totals. They are counts of [`ANY_THREAD`](crate::counts::ANY_THREAD): a site's [`Name`](crate::fact::Name)
//! owns one id for each [`Measure`], from its own id on.
//!
//! The name's `frame` is the innermost one outside the language runtimes' libraries. C++ compiles much of its library
//! into the program, which only symbols can tell, so an allocation through `new` has the frames that follow in `text`:
//! each as `MODULE+ADDRESS` and a space, in hexadecimal.

use core::fmt;

use crate::sample::Frame;

/// Enough to get out of the standard containers in unoptimised code.
pub const MAX_FRAMES: usize = 12;
pub const MAX_CALLERS_BYTES: usize = MAX_FRAMES * "ffff+ffffffffffff ".len();

#[derive(Clone, Copy)]
pub enum Measure {
    Allocations,
    /// Asked for. A `realloc` adds only what the block grew by.
    Bytes,
    /// Not freed so far.
    LiveBytes,
    /// The highest that `LiveBytes` has been.
    PeakBytes,
}
pub const MEASURES: usize = 4;

pub fn write_callers(callers: &[Frame], text: &mut impl fmt::Write) -> fmt::Result {
    callers.iter().try_for_each(|frame| write!(text, "{:x}+{:x} ", frame.module(), frame.address()))
}

/// Innermost first, up to the first malformed one.
pub fn read_callers(text: &str) -> impl Iterator<Item = Frame> {
    text.split(' ').map_while(|word| {
        let (module, address) = word.split_once('+')?;
        Some(Frame::new(u16::from_str_radix(module, 16).ok()?, u64::from_str_radix(address, 16).ok()?))
    })
}
