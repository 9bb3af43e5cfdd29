//! Whether machine code has enough time for a finding. Most has not, and its debug information is then never opened.

use kymo_job::Job;
use kymo_profile::machine_code::{HotCode, HotStack};
use kymo_symbols::loops::{Iterations, Loop, Width};

const LEAST_SHARE: f64 = 0.1;
const LEAST_S: f64 = 0.05;

/// The wall time that a finding about machine code must concern.
pub fn least_s(job: &Job) -> f64 {
    LEAST_S.max(LEAST_SHARE * job.selected_wall_s())
}

/// Whether this much CPU time could concern that much. It spares a visit to every thread.
pub fn may_matter(job: &Job, cpu_ns: f64) -> bool {
    cpu_ns / 1e9 >= LEAST_S && cpu_ns / 1e9 / job.concurrent_ranks() >= least_s(job)
}

/// True of all `code` that `unoptimised`, `scalar_loop` or `contended_atomic` would report, once it has its lines.
pub fn may_have_finding(job: &Job, code: &HotCode) -> bool {
    let widest_unit = job.selected().filter_map(|process| process.vector_bits).max().map(Width::Bits);
    let could_be_wider = |it: &Loop| {
        it.has_float
            && matches!(it.iterations, Iterations::Independent | Iterations::Reduction)
            && (it.width == Width::Scalar || Some(it.width) < widest_unit)
    };
    let is_suspect = |stack: &&HotStack| {
        code.decoded.function(stack.cause.function).may_be_unoptimised
            || code.decoded.instruction(stack.cause).work.is_atomic
            || code.decoded.loop_of(stack.cause).is_some_and(|id| could_be_wider(code.decoded.machine_loop(id)))
    };
    may_matter(job, code.stacks.iter().filter(is_suspect).map(|stack| stack.samples.user_ns as f64).sum())
}
