//! `filters.json`, in a launch directory: choices that go by names, which only the analysis knows in full.
//!
//! The analysis applies them exactly. To save the cost of recording too, the launcher lists the excluded functions of
//! the binaries that it can foresee in `excluded/KEY`, in the run directory: their file addresses, as sorted 64-bit
//! words.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filters {
    /// Globs. If there are any, only the instrumented functions that match one are kept.
    pub include: Vec<String>,
    /// Globs, which win over `include`.
    pub exclude: Vec<String>,
    /// A regular expression. Descendants of the launched process are kept only if their program's name matches.
    pub follow: Option<String>,
}
