//! What the calls that were summed in the run add to each region's totals.

use std::collections::BTreeMap;

use kymo_format::calls::Sum;
use kymo_job::{Process, ThreadNumber};

use super::{Catalog, RegionId};

#[derive(Clone, Copy, Default)]
pub struct SummedTotals {
    pub calls: u64,
    /// Negative for a recorded caller, whose spans include its summed callees.
    pub self_ticks: i64,
    pub total_ticks: u64,
}

/// For the whole run.
pub fn summed_totals(process: &Process, catalog: &Catalog) -> BTreeMap<(ThreadNumber, RegionId), SummedTotals> {
    let names = &process.recorded.names;
    let callers =
        BTreeMap::from_iter(names.summed_calls().filter(|it| it.id != it.caller).map(|it| (it.id, it.caller)));
    let mut totals = BTreeMap::<_, SummedTotals>::new();
    for summed in names.summed_calls() {
        let meaning = catalog.meaning(process, summed.id);
        let mut change = |region, change: &dyn Fn(&mut SummedTotals)| {
            if region != RegionId::NONE {
                change(totals.entry((summed.thread, region)).or_default());
            }
        };
        match summed.sum {
            Sum::Calls => change(meaning.called, &|it| it.calls = it.calls.saturating_add(summed.amount)),
            Sum::OutermostTicks => {
                change(meaning.timed, &|it| it.total_ticks = it.total_ticks.saturating_add(summed.amount));
            }
            Sum::Ticks if meaning.timed != RegionId::NONE => {
                change(meaning.timed, &|it| it.self_ticks = it.self_ticks.saturating_add_unsigned(summed.amount));
                // The time of a caller that has none of its own stays with the next one.
                let outwards = std::iter::successors(Some(summed.caller), |id| callers.get(id).copied());
                let mut timed = outwards.take(callers.len() + 1).map(|id| catalog.meaning(process, id).timed);
                if let Some(caller) = timed.find(|&region| region != RegionId::NONE) {
                    change(caller, &|it| it.self_ticks = it.self_ticks.saturating_sub_unsigned(summed.amount));
                }
            }
            Sum::Ticks => {}
        }
    }
    totals
}
