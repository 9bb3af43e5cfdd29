//! Turns what the analysis found into text, JSON and CSV.

mod columns;
mod device;
mod diff;
mod disassembly;
pub mod moment;
mod mpi;
pub mod source;
mod summary;
mod table;
mod tree;
mod wall_time;

pub use columns::printable;
pub use diff::changes;
pub use disassembly::disassembly;
pub use source::{SourceMap, source};
pub use summary::{summary, summary_functions};
pub use table::{Format, Rows, table};
pub use tree::trees;
