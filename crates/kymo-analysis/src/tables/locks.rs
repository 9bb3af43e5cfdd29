//! Who waited for a lock where, and what its holder was doing.

use std::collections::BTreeMap;

use kymo_job::{Location, Process, ThreadNumber};
use kymo_profile::LockWaits;
use kymo_waits::openmp::RecordedWaits;

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let mut rows = Aggregator::new(by, &["kind", "site", "holder_function", "holder_site"], &["waits", "wait_s"]);
    let code = &analysis.code;
    analysis.openmp();
    for process in analysis.job.selected() {
        let all = analysis.profile.lock_waits(process, code);
        let mut by_site: BTreeMap<(ThreadNumber, Location), f64> = BTreeMap::new();
        all.iter().for_each(|it| *by_site.entry((it.thread, it.site)).or_default() += it.wait_s);
        for LockWaits { thread, kind, site, holder, wait_s, sleeps } in all {
            let share = wait_s / by_site[&(thread, site)];
            let recorded =
                sleeps.is_none().then(|| openmp_waits(analysis, process, thread, site, wait_s / share)).flatten();
            let (waits, wait_s) = recorded.map_or((sleeps, wait_s), |all| (Some(all.count * share), all.time * share));
            let (function, at) = holder.map(|holder| (code.name(holder), code.site(holder))).unzip();
            let key = vec![kind.name().into(), code.site(site).into(), function.into(), at.into()];
            rows.add(by.place(process, thread), key, &[waits.into(), wait_s.into()]);
        }
    }
    let mut table = rows.finish();
    table.change_column("waits", |waits| waits.number().map(|waits| waits.round().max(1.0) as u64).into());
    ["holder_function", "holder_site"].into_iter().for_each(|column| table.move_to_end(column));
    table
}

/// A thread's waits at a site, whose samples weigh `sampled_s`. `None` if none of them has a record.
fn openmp_waits(
    analysis: &Analysis,
    process: &Process,
    thread: ThreadNumber,
    site: Location,
    sampled_s: f64,
) -> Option<RecordedWaits> {
    let times = analysis.openmp().of(process)?;
    // In a sample, a region's body goes by another function than it does alone.
    let is_here = |at: &Location| (at.file, at.line) == (site.file, site.line);
    let here = times.lock_waits.iter().filter(|(waiter, at, _)| *waiter == thread && is_here(at));
    let (count, time_s) = here.fold((0.0, 0.0), |sum, (.., waits)| (sum.0 + waits.count, sum.1 + waits.time));
    let are_all_recorded = !times.is_scaled && times.counted == 0 && sampled_s < 2.0 * time_s;
    let scale = if are_all_recorded { 1.0 } else { (sampled_s / time_s).max(1.0) };
    (time_s > 0.0).then_some(RecordedWaits { count: count * scale, time: time_s * scale })
}
