//! What is wrong with the program. One module a kind, and a line in [`KINDS`].

mod busy_machine;
mod device;
mod heap;
mod io;
mod mpi_call;
mod profiling_cost;
mod serial;
mod shared_core;
mod slow_steps;
mod straggler;
mod thread_imbalance;
mod tiny_messages;

use crate::finding::PROFILING_COST;
use crate::{Analysis, Finding, Passes};
pub use slow_steps::SlowStepsRemedy;

/// Among findings of equal gain, this is their order.
const KINDS: &[fn(&Analysis) -> Vec<Finding>] = &[
    profiling_cost::find,
    straggler::find,
    tiny_messages::find,
    thread_imbalance::find,
    serial::find,
    slow_steps::find,
    device::find,
    shared_core::find,
    busy_machine::find,
    |analysis| analysis.gaps(Passes::FINDINGS),
    heap::find,
    io::find,
];

impl Analysis {
    /// Largest gain first, after any that says that kymo has distorted them all.
    pub fn findings(&self) -> Vec<Finding> {
        // Only OpenMP's findings need the time outside MPI.
        let has_regions = self.job.selected().any(|process| !process.recorded.openmp.0.is_empty());
        self.run(if has_regions { Passes::FINDINGS | Passes::EFFICIENCY } else { Passes::FINDINGS });
        let mut findings: Vec<Finding> = KINDS.iter().flat_map(|find| find(self)).collect();
        let gain = |finding: &Finding| {
            if finding.kind == PROFILING_COST { f64::MAX } else { finding.gain_s.unwrap_or(f64::MIN) }
        };
        findings.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
        findings
    }
}
