//! The work that decided how long the job took.

use std::collections::BTreeMap;

use kymo_job::Place;
use kymo_waits::{PathPart, State};

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

/// One function's seconds in one place.
#[derive(Default)]
struct Sums {
    by_site: BTreeMap<String, f64>,
    system_s: f64,
    blocked_s: f64,
}

pub fn build(analysis: &Analysis, by: By) -> Table {
    let by = if by == By::Job { By::Rank } else { by };
    let mut functions: BTreeMap<(Place, String), Sums> = BTreeMap::new();
    for &PathPart { process, thread, activity, time_s } in analysis.critical_path().0.iter().flatten() {
        let process = &analysis.job.processes[process.0];
        if analysis.job.is_selected(process) {
            let (function, site) = analysis.activities().names(activity, analysis.mpi_sites(), &analysis.code);
            let sums = functions.entry((by.place(process, thread), function)).or_default();
            *sums.by_site.entry(site).or_default() += time_s;
            sums.system_s += if activity.state() == State::Kernel { time_s } else { 0.0 };
            sums.blocked_s += if activity.state() == State::Asleep { time_s } else { 0.0 };
        }
    }
    let mut rows = Aggregator::new(by, &["function"], &["time_s", "site", "system_s", "blocked_s"]);
    for ((place, function), Sums { by_site, system_s, blocked_s }) in functions {
        let time_s: f64 = by_site.values().sum();
        let site: Value = by_site.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(site, _)| site).into();
        rows.add(place, vec![function.into()], &[time_s.into(), site, system_s.into(), blocked_s.into()]);
    }
    rows.finish()
}
