//! What the tables have and the spans lack.

use kymo_format::fact::Name;
use kymo_format::openmp::Measure;
use kymo_profile::calls::is_throttling;

use crate::Analysis;

const COUNTED_TEAMS: u32 = Name::OPENMP_FIRST_MEASURE + Measure::Calls as u32;

impl Analysis {
    /// A sentence on the calls that were only counted, if there are any.
    pub fn why_spans_are_missing(&self) -> Option<String> {
        let (mut calls, mut polls) = (0u64, 0u64);
        for process in self.job.selected() {
            for (count, name) in process.recorded.names.counted() {
                let sum = match name.kind {
                    Name::MPI_FAILED_POLLS => &mut polls,
                    Name::MPI_SITE | COUNTED_TEAMS | Name::DEVICE_OPERATION => &mut calls,
                    _ if name.is_region() && is_throttling(count.thread) => &mut calls,
                    _ => continue,
                };
                *sum = sum.saturating_add(count.count);
            }
        }
        let advice = "`kymo run --budget off` records all, up to --max-size";
        match (calls, polls) {
            (0, 0) => None,
            (_, 0) => Some(format!("{calls} calls of the run were only counted, and have no spans; {advice}.")),
            (0, _) => {
                Some(format!("{polls} failed MPI polls have no spans of their own; a tight loop of them is one."))
            }
            _ => Some(format!(
                "{calls} calls and {polls} failed MPI polls were only counted, and have no spans; {advice}."
            )),
        }
    }
}
