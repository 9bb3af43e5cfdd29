//! The functions whose tuning would shorten the run most.

use std::collections::BTreeMap;

use kymo_job::{FunctionId, Location, Metric, SourceSite};
use kymo_waits::replay::{Change, Left, Scenario, Work};
use serde::{Deserialize, Serialize};

use crate::fixes::{Fix, Suspects};
use crate::{Analysis, By, Table, Value};

/// How many are replayed: for the summary, which names the best, and for the list.
const TRIED_FOR_SUMMARY: usize = 3;
const LISTED: usize = 20;
/// A function with less of the hottest one's time can hardly be the best.
const LEAST_SHARE_OF_HOTTEST: f64 = 0.25;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tuning {
    /// The function's hottest line.
    pub site: SourceSite,
    /// Of doubling its speed.
    pub gain_s: f64,
}

fn doubling(function: FunctionId) -> Scenario {
    Scenario::of([Change::new(Work::Own(function), Left::Everywhere(0.5))])
}

/// Each function with its most time in any one process, the hottest first. Ranks that take turns add up.
fn hottest(analysis: &Analysis) -> Vec<(FunctionId, f64)> {
    let mut times: BTreeMap<FunctionId, [f64; 2]> = BTreeMap::new();
    for process in analysis.job.selected() {
        for (function, own_s) in analysis.path_by_function(process) {
            let [most_s, all_s] = times.entry(function).or_default();
            (*most_s, *all_s) = (most_s.max(own_s), *all_s + own_s);
        }
    }
    let ranks = analysis.job.concurrent_ranks();
    let mut times = Vec::from_iter(times.into_iter().map(|(it, [most_s, all_s])| (it, most_s.max(all_s / ranks))));
    times.retain(|&(function, _)| analysis.code.function(function).module.is_some());
    times.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| analysis.name(a.0).cmp(analysis.name(b.0))));
    times
}

pub fn suspects(analysis: &Analysis) -> Suspects {
    let hottest = hottest(analysis);
    let likely = hottest.iter().take(TRIED_FOR_SUMMARY).filter(|it| it.1 >= hottest[0].1 * LEAST_SHARE_OF_HOTTEST);
    likely.map(|&(function, _)| (Fix::Double(function), doubling(function))).collect()
}

impl Analysis {
    pub(crate) fn name(&self, function: FunctionId) -> &str {
        &self.code.function(function).name
    }

    /// The seconds of a process's path, by the program's function that it was in.
    pub(crate) fn path_by_function(&self, process: &kymo_job::Process) -> BTreeMap<FunctionId, f64> {
        let mut times = BTreeMap::new();
        for line in &self.workloads().of(process).path {
            if let Some(location) = self.activities().location(line.activity) {
                *times.entry(location.function).or_default() += f64::from(line.time_s);
            }
        }
        times
    }

    /// The line of a function at which the selected processes' paths spend most.
    pub(crate) fn hottest_line(&self, function: FunctionId) -> SourceSite {
        let mut times: BTreeMap<Location, f32> = BTreeMap::new();
        for line in self.job.selected().flat_map(|process| &self.workloads().of(process).path) {
            if let Some(location) = self.activities().location(line.activity).filter(|it| it.function == function) {
                *times.entry(location).or_default() += line.time_s;
            }
        }
        let hottest = times.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
        self.code.source_site(hottest.map_or(Location::of(function), |(location, _)| location))
    }

    pub(crate) fn best_tuning(&self) -> Option<Tuning> {
        let gains = hottest(self).into_iter().filter_map(|(it, _)| Some((it, self.gains().get(&Fix::Double(it))?)));
        let (function, gain_s) = gains.reduce(|best, next| if next.1 > best.1 { next } else { best })?;
        Some(Tuning { site: self.hottest_line(function), gain_s })
    }

    /// The hottest functions, by what doubling the speed of each would gain. With the limits of that.
    pub fn worth_tuning(&self) -> (Table, Vec<String>) {
        let functions = Vec::from_iter(hottest(self).into_iter().take(LISTED).map(|(function, _)| function));
        let replay = self.replay(&Vec::from_iter(functions.iter().copied().map(doubling)));
        let stacks = self.profile.by_place_of(&Metric::Cpu, &self.job, By::Job);
        let self_ns = BTreeMap::from_iter(stacks.values().flat_map(|it| it.functions()).map(|it| (it.0, it.1.value)));
        let mut gains = Vec::from_iter(functions.into_iter().enumerate().map(|(index, it)| (it, replay.gain_s(index))));
        gains.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut table = Table::new(&["function", "self_s", "gain_s"]);
        for (function, gain_s) in gains {
            let self_s = Value::from_nanoseconds(self_ns.get(&function).copied().unwrap_or(0));
            table.push(vec![self.name(function).into(), self_s, Value::seconds(gain_s.max(0.0))]);
        }
        (table, self.limits_of(&replay))
    }
}
