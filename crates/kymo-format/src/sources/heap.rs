//! Heap totals. They are counts of [`ANY_THREAD`](crate::counts::ANY_THREAD): a site's [`Name`](crate::fact::Name)
//! owns one id for each [`Measure`], from its own id on.
//!
//! The name's `frame` is the innermost one outside the language runtimes' libraries. C++ compiles much of its library
//! into the program, which only symbols can tell, so an allocation through `new` has its callers in `stack`.

pub const LIBRARY: &str = "libkymo_heap.so";
/// Enough to get out of the standard containers in unoptimised code.
pub const MAX_FRAMES: usize = 12;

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
