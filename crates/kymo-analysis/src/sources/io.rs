//! File I/O: the bytes that could not be counted, and what recording it cost.

use std::collections::BTreeSet;

use kymo_job::Process;
use kymo_profile::resources;

use crate::finding::Gap;
use crate::source::{Cost, Source, Threads};
use crate::{Analysis, Passes};

const CALL_NS: u64 = 60;

pub struct Io;

impl Source for Io {
    fn gaps(&self, analysis: &Analysis, _: Passes) -> Vec<Gap> {
        let paths: BTreeSet<&str> = analysis.job.selected().flat_map(resources::files_with_inline_io).collect();
        let Some(first) = paths.first() else { return Vec::new() };
        let others = if paths.len() > 1 { format!(" and {} more files", paths.len() - 1) } else { String::new() };
        vec![Gap::new(format!(
            "The I/O bytes of {first}{others} may be too low: getc_unlocked or putc_unlocked was compiled inline, \
             where kymo cannot count it."
        ))]
    }

    /// I/O calls are counted by process, so a single thread has no cost.
    fn cost(&self, _: &Analysis, process: &Process, threads: Threads) -> Cost {
        resources::io_by_file(process).filter(|_| threads == Threads::All).map(|it| Cost::of(it.calls, CALL_NS)).sum()
    }
}
