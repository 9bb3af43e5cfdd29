//! Ways to explore the sampled stacks. Here, functions of the same name count as one.

mod call_tree;
mod function_lines;
mod matrix;
mod neighbours;
mod source_lines;

use std::collections::BTreeSet;

pub use call_tree::CallNode;
pub use source_lines::SourceLine;

use crate::Analysis;

impl Analysis {
    /// Every function on a sampled stack.
    pub fn function_names(&self) -> BTreeSet<&str> {
        self.profile
            .locations()
            .map(|location| self.code.name(location))
            .chain(self.counted_code().function_names())
            .collect()
    }
}
