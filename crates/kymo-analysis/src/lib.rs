//! Experiment in, tables out. Nothing here prints, and damage is reported, never fatal.
//!
//! | Step | Module | Does |
//! |---|---|---|
//! | open | `opening` | Takes the next two steps, alone or in a `team` of processes. |
//! | map | `job` | Reads each image alone, in parallel, then joins them into processes on one clock. |
//! | reduce | `profile` | Merges the sampled stacks, and has `code` name each address once. |
//! | replay | `calls` | Sums the calls of instrumented code, the first time that a table needs them. |
//! | match | `mpi` | Sums MPI calls, matches them between ranks, and finds what each wait was for. |
//! | replay | `openmp` | Sums what the threads of OpenMP teams did, in the same way. |
//! | replay | `device` | Sums constructs, kernels and transfers, in the same way. |
//! | present | `tables`, `findings`, `views`, `overview` | One module a table, a kind of finding or a view. |
//! | keep | `answer`, `store`, `whole` | Keeps the summary and tables in the experiment. |
//! | stream | `trace` | Gives the single samples, spans and messages, for timelines and exports. |
//! | compare | `diff` | Sets the seconds of several runs against those of others, with their noise. |
//! | follow | `live` | Keeps up with a running job: where each thread is, and who waits for whom. |

mod aggregate;
mod analysis;
mod answer;
mod calls;
mod code;
mod counter;
pub mod counters;
mod device;
pub mod diff;
mod filters;
mod findings;
mod fingerprint;
mod hash;
#[allow(unsafe_code)]
mod heap_ffi;
mod job;
mod line_counts;
pub mod live;
pub mod mapped_file;
mod memo;
mod mpi;
mod opening;
mod openmp;
mod overhead;
mod overview;
mod path_tree;
mod profile;
pub mod progress;
mod ranks;
mod replace_file;
mod resources;
mod selection;
mod store;
pub mod symbols;
mod table;
mod tables;
mod team;
pub mod trace;
mod views;
mod whole;

pub use aggregate::By;
pub use analysis::Analysis;
pub use answer::{Answer, Summary};
pub use device::DeviceOverview;
pub use filters::excluded_functions;
pub use findings::Finding;
pub use fingerprint::Fingerprint;
pub use job::Ending;
pub use mpi::{MessageTotal, MpiOverview, RankPair, Transfer};
pub use opening::Options;
pub use overview::{Overview, Paused, RankSeconds};
pub use ranks::{Ranks, in_job};
pub use selection::Selection;
pub use store::Store;
pub use table::{Table, Value};
pub use tables::TableKind;
pub use team::Network;
pub use views::{CallNode, SourceLine};
pub use whole::Whole;
