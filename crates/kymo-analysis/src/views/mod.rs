//! Ways to explore the sampled stacks. Functions are known by their names, which no two share.

mod call_tree;
mod disassembly;
mod function_lines;
mod matrix;
mod neighbours;
mod source_lines;

use std::collections::BTreeSet;

pub use call_tree::{CallNode, CallTree};
pub use disassembly::Disassembly;
pub use source_lines::SourceLine;

use crate::Analysis;
use kymo_profile::is_mpi_call;

impl Analysis {
    /// Every function on a sampled stack.
    pub fn function_names(&self) -> BTreeSet<&str> {
        self.profile
            .locations()
            .map(|location| self.code.name(location))
            .chain(self.counted_code().function_names())
            .collect()
    }

    /// The names of MPI's calls, sampled or recorded. A function of the program's own is not one, whatever its name.
    pub fn mpi_call_names(&self) -> BTreeSet<&str> {
        let entry_points = self.profile.locations().filter(|&location| is_mpi_call(&self.code, location));
        let recorded = self.job.processes.iter().flat_map(|process| process.recorded.mpi_sites());
        entry_points.map(|location| self.code.name(location)).chain(recorded.map(|(_, call)| call)).collect()
    }
}
