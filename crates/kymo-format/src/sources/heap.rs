//! Heap totals. They are counts of [`ANY_THREAD`](crate::counts::ANY_THREAD): a site's [`Name`](crate::fact::Name)
//! owns one id for each [`Measure`], from its own id on.
//!
//! The name's `frame` is the innermost one outside the language runtimes' libraries, and its `stack` has the next few.
//! C++ compiles much of its library into the program, which only symbols can tell, so an allocation through `new` has
//! more of them. The live bytes and the peak of a name with no `stack` include those of all names with the same `frame`.
//!
//! Only readers know which sites share a source line, and the peak of several sites does not follow from their own. So
//! [`HeapSnapshots`] say what each site held at the moments when that may have been a peak.

use crate::wire::{MAX_NUMBER_BYTES, Reader, Writer};

pub const LIBRARY: &str = "libkymo_heap.so";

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

facts! {
    /// The next part of the image's list of [`Change`]s.
    HeapSnapshots<'a> {
        /// From 0. After a missing one, what the sites hold is unknown until they change again.
        sequence: u32,
        changes: &'a [u8],
    }
}

/// Stored as the id and then the bytes, or as a 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// In this snapshot and the later ones, the site holds at least so much. At first each holds nothing.
    Site { id: u32, live_bytes: u64 },
    /// A snapshot is complete.
    End,
}

impl Change {
    pub const MAX_BYTES: usize = 2 * MAX_NUMBER_BYTES;

    /// Returns its length. Safe in a signal handler.
    pub fn write(self, room: &mut [u8]) -> Option<usize> {
        let mut writer = Writer::new(room);
        match self {
            Self::Site { id, live_bytes } => {
                writer.number(id.into());
                writer.number(live_bytes);
            }
            Self::End => writer.number(0),
        }
        writer.finish()
    }

    /// Up to the first malformed one.
    pub fn all_in(changes: &[u8]) -> impl Iterator<Item = Self> {
        let mut reader = Reader::new(changes);
        core::iter::from_fn(move || match reader.number().ok()?.try_into().ok()? {
            0 => Some(Self::End),
            id => Some(Self::Site { id, live_bytes: reader.number().ok()? }),
        })
    }
}
