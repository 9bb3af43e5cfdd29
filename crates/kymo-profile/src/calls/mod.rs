//! Measured time: the calls of instrumented functions and regions, and what Flang's hooks add to them.
//!
//! | Module | Does |
//! |---|---|
//! | `catalog` | Gives each id the name that is shown, and decides which names are timed. |
//! | `replay` | Turns a thread's events into spans. Whatever needs calls is one of its visitors. |
//! | `fold` | Sums spans by name, a run of chunks at a time. |
//! | `summed` | Adds the calls that have a time and no records. |
//! | `flang_lines`, `transfers` | Time lines, and match the message hooks. |
//! | `armnn` | Sums the inferences and layers that Arm NN timed. |
//! | `inside` | Finds the samples that one region covers. |

mod armnn;
mod catalog;
mod flang_lines;
mod fold;
mod inside;
mod replay;
mod stopwatch;
mod summed;
mod transfers;

use std::collections::BTreeMap;

use rayon::prelude::*;

pub use catalog::{Catalog, Meanings, RegionId, RegionKind};
use flang_lines::{LineTimer, LineTotals};
use fold::{Folded, Totals};
pub use inside::keep_samples_inside;
pub use replay::{CallStream, Span, Visitor};
use serde::{Deserialize, Serialize};
use stopwatch::Windows;
pub use summed::{SummedTotals, summed_totals};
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

#[derive(Serialize, Deserialize)]
struct ProcessTimes {
    threads: Vec<Measured>,
    armnn: Vec<((ThreadNumber, String), Totals)>,
}

/// What the calls of every selected process add up to.
pub struct CallTimes(Vec<ProcessTimes>);

impl CallTimes {
    /// Only the first process of a cluster has a `catalog`, and gets the result.
    pub fn sum(job: &Job, catalog: Option<&Catalog>, cluster: &Cluster) -> Self {
        let regions = cluster.broadcast(|| catalog.map_or(0, |catalog| catalog.regions().len()));
        let meanings = |process: &Process| {
            let catalog = catalog.filter(|_| job.is_selected(process) && !process.recorded.calls.is_empty())?;
            Some(catalog.meanings(process))
        };
        let told = BTreeMap::from_iter(job.tell_owners(cluster, meanings));
        let of_process = |process: &Process| ProcessTimes {
            threads: match meanings(process).as_ref().or(told.get(&process.index)) {
                Some(meanings) => measure(process, meanings, regions),
                None => Vec::new(),
            },
            armnn: if job.is_selected(process) { armnn::measure(process) } else { Vec::new() },
        };
        Self(job.map(cluster, "Summing calls", of_process))
    }

    /// Arm NN's inferences and layers, by thread and name.
    pub fn in_armnn(&self, process: &Process) -> &[((ThreadNumber, String), Totals)] {
        &self.0[process.index.0].armnn
    }

    /// One for each thread that made calls.
    pub fn of(&self, process: &Process) -> &[Measured] {
        &self.0[process.index.0].threads
    }
}

/// Whether a count for `thread` means that its name was throttled.
pub fn is_throttling(thread: ThreadNumber) -> bool {
    thread != ThreadNumber::ANY
}

fn measure(process: &Process, meanings: &Meanings, regions: usize) -> Vec<Measured> {
    let windows = Windows::of(process);
    let measure = |stream: CallStream| {
        let folded = fold::whole(&stream, meanings, regions, &windows);
        let mut flang = (LineTimer::new(meanings, &windows), TransferMatcher::new(&windows));
        // A current line or a message in flight is in no chunk's first record, so these take the stream in one piece.
        if folded.has_flang_events {
            stream.replay(&mut flang);
        }
        Measured { thread: stream.thread(), folded, lines: flang.0.finish(), transfers: flang.1.finish() }
    };
    Vec::from_iter(CallStream::all_of(process)).into_par_iter().map(measure).collect()
}
