//! An experiment in other tools' formats, and under SQL. Nothing here prints, and no trace is ever whole in memory.
//!
//! | Module | Does |
//! |---|---|
//! | `perfetto`, `otf2`, `pprof`, `folded`, `parquet` | One format each. |
//! | `destination` | Builds an export beside its place, and moves it there once it is whole. |
//! | `raw`, `cell` | The tables of single events, which SQL and Parquet share. |
//! | `sql` | Loads what a query reads into SQLite, and lets it do nothing else. |
//! | `frames`, `pace` | Number the frames of stacks, and tell how far a pass over the tracks has come. |

mod cell;
mod destination;
pub mod folded;
mod frames;
pub mod otf2;
mod pace;
pub mod parquet;
pub mod perfetto;
pub mod pprof;
mod raw;
pub mod sql;

pub use cell::Cell;
pub use destination::{Destination, Shape};

use kymo_analysis::trace::{Process, Time, Trace};

/// What timelines call a process.
fn title(process: &Process) -> String {
    process.rank.map_or_else(|| process.name.clone(), |rank| format!("rank {rank}: {}", process.name))
}

/// For formats whose times have no sign. Aligning hosts can move a process to before 0.
#[derive(Clone, Copy)]
struct Origin(Time);

impl Origin {
    fn of(trace: &Trace) -> Self {
        Self(trace.processes().iter().map(|process| process.start).fold(0, Time::min))
    }

    #[inline]
    fn until(self, time: Time) -> u64 {
        (time - self.0).max(0) as u64
    }
}
