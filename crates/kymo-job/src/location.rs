//! A line of a function, by ids that `Code` explains.

use serde::{Deserialize, Serialize};

/// Ids are the same in every process of a cluster, but their order means nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FunctionId(pub(crate) u32);

impl FunctionId {
    pub fn number(self) -> u32 {
        self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileId(pub(crate) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub function: FunctionId,
    pub file: Option<FileId>,
    pub line: Option<u32>,
    /// From 1: which of several calls or parallel constructs, where the line does not tell.
    pub ordinal: Option<u16>,
}

impl Location {
    /// Stands for a function as a whole.
    pub fn of(function: FunctionId) -> Self {
        Self { function, file: None, line: None, ordinal: None }
    }
}
