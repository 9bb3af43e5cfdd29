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

use crate::Analysis;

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
    /// Largest gain first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings: Vec<Finding> = KINDS.iter().flat_map(|find| find(self)).collect();
        let gain = |finding: &Finding| finding.gain_s.unwrap_or(f64::MIN);
        findings.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
        findings
    }

    /// What every output must say beside its figures. Ask after building them: the gaps in measured time are among
    /// these only once something has replayed the calls, which is too slow to do for nothing.
    pub fn gaps(&self) -> Vec<Finding> {
        incomplete_data::gaps(self, self.has_measured())
    }
}
