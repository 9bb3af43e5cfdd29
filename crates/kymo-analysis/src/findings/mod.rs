//! What the summary says in sentences. One module a kind, and a line in [`KINDS`].

mod armnn;
mod busy_machine;
mod counters;
mod device;
mod device_gaps;
mod heap;
mod hooks;
mod incomplete_data;
mod io;
mod mpi_gaps;
mod openmp_gaps;
mod serial;
mod shared_core;
mod sizes;
mod straggler;
mod subject;
mod thread_imbalance;
mod tiny_messages;

use crate::{Analysis, Passes};

/// Among findings of equal gain, this is their order.
const KINDS: &[fn(&Analysis) -> Vec<Finding>] = &[
    straggler::find,
    tiny_messages::find,
    thread_imbalance::find,
    serial::find,
    device::find,
    shared_core::find,
    busy_machine::find,
    incomplete_data::find,
    heap::find,
    io::find,
];

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub kind: &'static str,
    /// May hold the user's own text, such as paths.
    pub text: String,
    /// The wall time that mending it would save.
    pub gain_s: Option<f64>,
}

impl Finding {
    /// Whether it tells of data that was dropped, damaged or missing.
    pub fn is_gap(&self) -> bool {
        self.kind == incomplete_data::KIND
    }

    /// Whether it limits how far the figures can be trusted.
    pub fn is_warning(&self) -> bool {
        self.is_gap() || self.kind == busy_machine::KIND
    }
}

impl Analysis {
    fn passes_of_findings(&self) -> Passes {
        // Only OpenMP's findings need the time outside MPI.
        let has_regions = self.job.selected().any(|process| !process.recorded.openmp.0.is_empty());
        Passes::FINDINGS | if has_regions { Passes::EFFICIENCY } else { Passes::empty() }
    }

    /// Largest gain first.
    pub fn findings(&self) -> Vec<Finding> {
        self.run(self.passes_of_findings());
        let mut findings: Vec<Finding> = KINDS.iter().flat_map(|find| find(self)).collect();
        let gain = |finding: &Finding| finding.gain_s.unwrap_or(f64::MIN);
        findings.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
        findings
    }

    /// What every output must say beside its figures. Some gaps take a pass over the records to find, and bear
    /// only on its figures, so an output names the `passes` that it rests on.
    pub fn gaps(&self, passes: Passes) -> Vec<Finding> {
        self.run(passes);
        incomplete_data::gaps(self, passes)
    }
}
