//! Who waited for whom, and why.

mod activity;
mod blame;
mod clocks;
mod critical_path;
mod efficiency;
mod graph;
#[allow(unsafe_code)]
mod heap_ffi;
mod identities;
mod in_time;
mod matching;
pub mod openmp;
mod pace;
mod roster;
mod totals;
mod traffic;
mod unsampled;

pub use activity::{Activities, Activity};
pub use blame::{Blame, Cause, Waits, WorldBlame};
pub use clocks::Clocks;
pub use critical_path::{CriticalPath, Legs};
pub use efficiency::{Efficiency, UsefulTimes};
pub use graph::Graph;
pub use in_time::{Singles, Wait};
pub use matching::{Transfer, WaitKind};
pub use totals::MpiTotals;
