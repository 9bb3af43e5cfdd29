//! Who waited for whom, and why.
//!
//! MPI's records are read in two passes. The first sums each process's calls and aligns the hosts' clocks. The second
//! streams the dependency graph to whichever consumers a question needs.
//!
//! | Module | Gives |
//! |---|---|
//! | `totals` | Calls, bytes and times, of each process alone. |
//! | `clocks` | One clock for all hosts. |
//! | `graph` | Each call, with the calls of other threads that it could not return without. |
//! | `samples` | What a thread did, or what the thread that it waited for did. |
//! | `blame` | A consumer: what the late thread did more of, followed to its root. Scalasca calls this delay analysis. |
//! | `critical_path` | A consumer: the chain of work that decided the run's length. |
//! | `replay` | A consumer: how long the run would take if something changed. |
//! | `workloads` | What each process's threads did, and while which work the others idled. |
//! | `efficiency` | A consumer: each rank's time outside MPI. |
//! | `openmp` | What the threads of OpenMP teams did. |
//! | `steps` | The time steps, with a consumer for the waits in each, and what slow ones do. |

mod activity;
mod blame;
mod clocks;
mod critical_path;
mod efficiency;
pub mod graph;
#[allow(unsafe_code)]
mod heap_ffi;
pub mod openmp;
pub mod replay;
mod samples;
pub mod steps;
mod totals;
mod unsampled;
pub mod workloads;

pub use activity::{Activities, Activity, State};
pub use blame::{Blame, Cause, Waits, WorldBlame};
pub use clocks::align_clocks;
pub use critical_path::{CriticalPath, Legs, PathPart};
pub use efficiency::{Efficiency, UsefulTimes};
pub use totals::{MpiTotals, Totals};
