//! The one function below which lies a surplus that is spread over many.

use std::collections::{BTreeMap, BTreeSet};

use kymo_job::{FunctionId, Location};
use kymo_profile::is_programs_own;

use super::LEAST_SHARE_OF_SURPLUS;
use crate::Analysis;
use crate::findings::rank_loads::{Excess, RankLoads};

/// The innermost such call. A function that also calls MPI is none, since there the others' waiting makes up for it.
pub fn of(analysis: &Analysis, ranks: &RankLoads, excess: &Excess) -> Option<Location> {
    let (profile, others) = (&analysis.profile, (ranks.loads.len() - 1) as f64);
    let mut by_stack = BTreeMap::new();
    for &process in ranks.loads.keys() {
        let weight = if process == excess.culprits[0] { 1.0 } else { -1.0 / others };
        for samples in profile.raw_samples(&analysis.job.processes[process.0]) {
            *by_stack.entry(samples.named).or_insert(0.0) += weight * samples.user_ns as f64 / 1e9;
        }
    }
    let mut surplus_s: BTreeMap<FunctionId, f64> = BTreeMap::new();
    for (&stack, seconds) in &by_stack {
        for function in BTreeSet::from_iter(profile.tree.upwards(stack).map(|it| it.function)) {
            *surplus_s.entry(function).or_default() += seconds;
        }
    }
    let (&heaviest, _) = by_stack.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    let own = profile.tree.upwards(heaviest).filter(|&it| is_programs_own(&analysis.code, it));
    own.skip(1).find(|it| surplus_s[&it.function] >= LEAST_SHARE_OF_SURPLUS * (excess.own_s - excess.others_s))
}
