//! An archive's processes and tracks, as OTF2 numbers them.

use indexmap::IndexMap;

pub struct Group<'a> {
    pub name: String,
    pub host: &'a str,
}

pub struct Location<'a> {
    pub name: &'a str,
    pub kind: u8,
    pub group: u32,
    pub events: u64,
}

/// The processes come first among the groups, and the tracks among the locations.
pub struct Layout<'a> {
    pub groups: Vec<Group<'a>>,
    pub locations: Vec<Location<'a>>,
    /// By world and rank: the location of its first thread.
    pub ranks: IndexMap<(u32, u32), u64>,
}
