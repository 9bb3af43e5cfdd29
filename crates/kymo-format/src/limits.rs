//! Every limit on what a reader takes. kymo writes no record and no file beyond them.
//!
//! An experiment may be damaged, or made up, and a few bytes can claim any size. What is past a limit is refused before
//! anything is allocated for it, and the rest is read. A release may raise a limit, but never lowers one.

use core::fmt;

use crate::wire::Malformed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Limit {
    pub most: usize,
    what: &'static str,
}

/// Both as stored and as inflated. No record spans chunks, so this bounds every record too.
pub const CHUNK_BYTES: Limit = Limit { most: 1 << 20, what: "bytes in a chunk" };
/// Keeps the work on a file in proportion to its size. What would deflate further is stored plain.
pub const INFLATED_BYTES: Limit = Limit { most: 64, what: "inflated bytes a stored byte of a chunk" };
pub const FACT_BYTES: Limit = Limit { most: 1 << 16, what: "bytes in a fact" };
/// A deeper stack is recorded without its middle.
pub const STACK_FRAMES: Limit = Limit { most: 1 << 10, what: "frames in a stack" };
/// Deeper calls are only counted.
pub const OPEN_CALLS: Limit = Limit { most: 1 << 22, what: "open calls in a thread" };
/// Of a job, and of one MPI group.
pub const RANKS: Limit = Limit { most: 1 << 21, what: "ranks" };
/// Over all the different groups of a job, each counted once. This one bounds the reader alone.
pub const GROUP_MEMBERS: Limit = Limit { most: 1 << 26, what: "members in a job's different MPI groups" };
/// The manifest, and a launch's settings.
pub const SETTINGS_BYTES: Limit = Limit { most: 1 << 16, what: "bytes in a file of settings" };
/// Filters, excluded functions and resolved symbols, which are read whole.
pub const LIST_BYTES: Limit = Limit { most: 1 << 30, what: "bytes in a list" };
/// Of all the debug sections of a binary together.
pub const DECOMPRESSED_BYTES: Limit = Limit { most: 100, what: "bytes of decompressed debug sections a byte of file" };
pub const DEBUG_NESTING: Limit = Limit { most: 512, what: "nested entries of debug information" };
/// A C++ symbol with a longer name stays mangled.
pub const DEMANGLED_BYTES: Limit = Limit { most: 1 << 18, what: "bytes in a demangled name" };

impl Limit {
    #[inline]
    pub fn check(&'static self, amount: u64) -> Result<usize, &'static Self> {
        if amount <= self.most as u64 { Ok(amount as usize) } else { Err(self) }
    }

    /// The sentence that tells of a refusal.
    #[cfg(feature = "std")]
    pub fn refusal(&self, file: &std::path::Path) -> String {
        format!("{} is past {self}, so that part is left out.", file.display())
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the limit of {} {}", self.most, self.what)
    }
}

/// Why a chunk did not decode whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Malformed,
    Past(&'static Limit),
}

impl Refusal {
    pub fn limit(self) -> Option<&'static Limit> {
        if let Self::Past(limit) = self { Some(limit) } else { None }
    }
}

impl From<Malformed> for Refusal {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

impl From<&'static Limit> for Refusal {
    fn from(limit: &'static Limit) -> Self {
        Self::Past(limit)
    }
}
