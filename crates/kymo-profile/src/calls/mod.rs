//! Measured time: the calls of instrumented functions and regions, and what Flang's hooks add to them.
//!
//! | Module | Does |
//! |---|---|
//! | `catalog` | Gives each id the name that is shown, and decides which names are timed. |
//! | `replay` | Turns a thread's events into spans. Whatever needs calls is one of its visitors. |
//! | `fold` | Sums spans by name, a run of chunks at a time. |
//! | `flang_lines`, `transfers` | Time lines, and match the message hooks. |
//! | `armnn` | Sums the inferences and layers that Arm NN timed. |
//! | `inside` | Finds the samples that one region covers. |

pub mod armnn;
mod catalog;
mod flang_lines;
mod fold;
mod inside;
mod replay;
mod stopwatch;
mod transfers;

use std::collections::BTreeMap;

use rayon::prelude::*;

pub use catalog::{Catalog, Meanings, RegionId, RegionKind};
use flang_lines::{LineTimer, LineTotals};
use fold::Folded;
pub use inside::keep_samples_inside;
pub use replay::{CallStream, Span, Visitor};
use serde::{Deserialize, Serialize};
use stopwatch::Windows;
use transfers::TransferMatcher;
pub use transfers::{Direction, Transfers};

use kymo_job::{Cluster, Job, Process, ThreadNumber};

/// What one thread's calls add up to, in the selected time.
#[derive(Serialize, Deserialize)]
pub struct Measured {
    pub thread: ThreadNumber,
    pub folded: Folded,
    /// By the id of a line's name.
    pub lines: BTreeMap<u32, LineTotals>,
    pub transfers: Transfers,
}

/// What the calls of every selected process add up to.
pub struct CallTimes(Vec<Vec<Measured>>);

impl CallTimes {
    pub fn sum(job: &Job, catalog: &Catalog, cluster: &Cluster) -> Self {
        let of_process = |process: &Process| if job.is_selected(process) { measure(process, catalog) } else { vec![] };
        Self(cluster.map("Summing calls", &job.processes, of_process))
    }

    /// One for each thread that made calls.
    pub fn of(&self, process: &Process) -> &[Measured] {
        &self.0[process.index.0]
    }
}

/// Whether a count for `thread` means that its name was throttled.
pub fn is_throttling(thread: ThreadNumber) -> bool {
    thread != ThreadNumber::ANY
}

fn measure(process: &Process, catalog: &Catalog) -> Vec<Measured> {
    if process.recorded.calls.is_empty() {
        return Vec::new();
    }
    let (meanings, windows) = (catalog.meanings(process), Windows::of(process));
    let measure = |stream: CallStream| {
        let folded = fold::whole(&stream, &meanings, catalog.regions().len(), &windows);
        let mut flang = (LineTimer::new(&meanings, &windows), TransferMatcher::new(&windows));
        // A current line or a message in flight is in no chunk's first record, so these take the stream in one piece.
        if folded.has_flang_events {
            stream.replay(&mut flang);
        }
        Measured { thread: stream.thread(), folded, lines: flang.0.finish(), transfers: flang.1.finish() }
    };
    Vec::from_iter(CallStream::all_of(process)).into_par_iter().map(measure).collect()
}
