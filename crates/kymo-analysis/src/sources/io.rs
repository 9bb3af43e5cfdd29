//! File I/O: the bytes that could not be counted, and what recording it cost.

use std::collections::BTreeSet;

use kymo_format::settings::Settings;
use kymo_job::Process;
use kymo_profile::resources;

use crate::finding::Gap;
use crate::source::{Burden, Source};
use crate::{Analysis, Passes};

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

    fn events(&self, _: &Analysis, process: &Process) -> u64 {
        resources::io_by_file(process).map(|it| it.calls).fold(0, u64::saturating_add)
    }

    fn burden(&self, _: &Settings) -> Option<Burden> {
        Some(Burden {
            events: "calls of I/O",
            distortion: "Small reads and writes look slower than they are.",
            advice: "Measure time in a run without --io.",
        })
    }
}
