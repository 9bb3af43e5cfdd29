//! What is wrong with the program. One module a kind, and a line in [`KINDS`].

pub mod busy_machine;
mod concerned_time;
mod contended_atomic;
mod coordinators;
mod device;
mod heap;
mod io;
mod lock_contention;
mod mpi_call;
mod no_progress;
mod off_cpu;
mod overlaps;
mod profiling_cost;
mod rank_loads;
mod regions;
mod scalar_loop;
mod serial;
mod shared_core;
mod slow_steps;
mod straggler;
mod tiny_messages;
mod transfer;
mod turns;
mod unexplained_wait;
mod unoptimised;

use crate::finding::PROFILING_COST;
use crate::fixes::Suspects;
use crate::{Analysis, Finding, Passes};

/// Among findings of equal gain, this is their order.
const KINDS: &[fn(&Analysis) -> Vec<Finding>] = &[
    profiling_cost::find,
    straggler::find,
    turns::find,
    no_progress::find,
    tiny_messages::find,
    transfer::find,
    lock_contention::find,
    regions::find,
    serial::find,
    off_cpu::find,
    contended_atomic::find,
    unoptimised::find,
    scalar_loop::find,
    slow_steps::find,
    device::find,
    shared_core::find,
    busy_machine::find,
    |analysis| analysis.gaps(Passes::FINDINGS),
    heap::find,
    io::find,
];

/// Each names the fixes whose gains its kind may ask for.
const SUSPECTS: &[fn(&Analysis) -> Suspects] = &[
    transfer::suspects,
    no_progress::suspects,
    turns::suspects,
    rank_loads::suspects,
    tiny_messages::suspects,
    lock_contention::suspects,
    regions::suspects,
    serial::suspects,
    off_cpu::suspects,
    slow_steps::suspects,
];

pub fn suspects(analysis: &Analysis) -> Suspects {
    SUSPECTS.iter().flat_map(|suspects| suspects(analysis)).collect()
}

impl Analysis {
    /// Largest gain first, after any that says that kymo has distorted them all.
    pub fn findings(&self) -> Vec<Finding> {
        self.run(Passes::FINDINGS);
        let mut findings = overlaps::without_repeats(KINDS.iter().flat_map(|find| find(self)).collect());
        findings.extend(unexplained_wait::find(self, &findings));
        let size = |finding: &Finding| match finding.kind {
            PROFILING_COST => f64::MAX,
            // Without a gain, it ranks as if the time that it concerns were halved.
            _ => finding.gain_s.or(finding.concerns_s.map(|concerns_s| concerns_s / 2.0)).unwrap_or(f64::MIN),
        };
        findings.sort_by(|a, b| size(b).total_cmp(&size(a)));
        findings
    }

    /// What is so by design, and might pass for a fault.
    pub fn remarks(&self) -> Vec<String> {
        coordinators::remarks(self).into_iter().chain(slow_steps::remark(self)).collect()
    }

    /// The least gain that is worth a finding: `share` of the run, and more than a few samples.
    pub(crate) fn least_gain_s(&self, share: f64) -> f64 {
        const LEAST_S: f64 = 0.02;
        LEAST_S.max(share * self.job.selected_wall_s())
    }
}
