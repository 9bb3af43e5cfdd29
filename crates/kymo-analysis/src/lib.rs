//! Experiment in, tables out. Nothing here prints, and damage is reported, never fatal.
//!
//! | Step | Module | Does |
//! |---|---|---|
//! | open | `opening` | Reads the job, names its code and merges its stacks, alone or in a cluster of processes. |
//! | sum | `planner` | Runs the passes of `kymo-profile` and `kymo-waits` that a question needs, once each. |
//! | ask | `sources`, `gaps` | One module a source: what its figures lack, what it cost, and its `spans`. |
//! | present | `tables`, `findings`, `views`, `overview` | One module a table, a kind of finding or a view. |
//! | predict | `replaying`, `suspects`, `fixes`, `whatif`, `tuning` | Replays the findings' fixes, and the changes that a user supposes. |
//! | keep | `answer`, `store`, `whole` | Keeps the summary and tables in the experiment. |
//! | stream | `trace` | Gives the single samples, spans and messages, for timelines and exports. |
//! | compare | `diff` | Sets the seconds of several runs against those of others, with their noise. |
//! | follow | `live` | Makes tables of a running job. |

mod aggregate;
mod analysis;
mod answer;
mod code_remark;
mod code_suspects;
mod device_overview;
pub mod diff;
mod finding;
mod findings;
mod fingerprint;
mod fixes;
mod gaps;
pub mod live;
mod mpi_overview;
mod next_step;
mod opening;
mod overhead;
mod overview;
mod planner;
mod replaying;
mod source;
mod sources;
mod spans;
mod store;
mod suspects;
mod table;
mod tables;
mod time_steps;
pub mod trace;
mod tuning;
mod views;
mod wall_time;
mod whatif;
mod whole;
mod wording;

pub use analysis::Analysis;
pub use answer::{Answer, Summary};
pub use code_remark::{CodeRemark, InstructionKind};
pub use device_overview::DeviceOverview;
pub use finding::Finding;
pub use fingerprint::Fingerprint;
pub use kymo_job::{
    By, Ending, Metric, Network, Rank, Ranks, Selection, SourceSite, StepRange, ThreadNumber, counters, in_job,
    progress,
};
pub use kymo_symbols::filters::excluded_functions;
pub use kymo_symbols::{self as symbols, mapped_file};
pub use kymo_waits::graph;
pub use mpi_overview::{MessageTotal, MpiOverview, RankPair};
pub use opening::Options;
pub use overview::{Overview, Paused, RankSeconds};
pub use planner::Passes;
pub use store::Store;
pub use table::{Table, Value};
pub use tables::TableKind;
pub use tuning::Tuning;
pub use views::{CallNode, CallTree, Disassembly, SourceLine};
pub use wall_time::WallTime;
pub use whatif::Supposition;
pub use whole::Whole;
