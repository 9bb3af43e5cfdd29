//! An experiment as a job: its processes and threads on one clock, their stacks, and a reader for each source's records.
//!
//! | Module | Holds |
//! |---|---|
//! | `job` | Reads each image alone, in parallel, then joins them into processes. |
//! | `ranks`, `place` | Sets of ranks, and how finely to keep them apart. |
//! | `code`, `location`, `path_tree` | The functions and lines of instructions, and stacks of either. |
//! | `namesakes` | What tells functions of one name apart. |
//! | `tail_calls` | The frames that jumps leave out of a stack. |
//! | `clock` | Ticks to the job's nanoseconds. |
//! | `mpi`, `counters` | Readers of those sources. |
//! | `cluster`, `progress` | The processes that share an analysis, and how far it has come. |

mod clock;
mod cluster;
mod code;
mod counter;
pub mod counters;
mod device_memory;
mod hash;
mod job;
mod location;
pub mod mpi;
mod namesakes;
mod path_tree;
mod place;
pub mod progress;
mod ranks;
mod site;
mod tail_calls;

pub use clock::{Clock, Clocks, Correction, FAR, Time, overlap, paused_ns, seconds};
pub use cluster::{Cluster, Network, Transferable, part};
pub use code::{Code, Function};
pub use hash::hash;
pub use job::*;
pub use kymo_format::read::{Rank, ThreadNumber};
pub use location::{FunctionId, Location};
pub use path_tree::{Node, PathTree};
pub use place::{By, Place};
pub use ranks::{Ranks, in_job};
pub use site::SourceSite;
pub use tail_calls::TailCallers;
