//! A parallel region in which some threads wait for others that have more to do.

use std::collections::BTreeMap;

use super::{Finding, subject};
use crate::{Analysis, Ranks};
use kymo_job::Process;
use kymo_waits::openmp::RegionTime;

const KIND: &str = "thread_imbalance";
const LEAST_SHARE: f64 = 0.05;
const LEAST_GAIN_S: f64 = 0.05;
const MOST_REGIONS: usize = 3;
/// A thread with this much of the busiest one's excess over the mean is named with it.
const NEAR_BUSIEST: f64 = 0.5;

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let mut by_site: BTreeMap<&str, Vec<(&Process, &RegionTime)>> = BTreeMap::new();
    for (process, account) in analysis.openmp().by_process(&analysis.job) {
        account.by_site.iter().for_each(|(site, region)| by_site.entry(site).or_default().push((process, region)));
    }
    let finding = |(site, parts): (&str, Vec<(&Process, &RegionTime)>)| {
        let &(worst, region) = parts.iter().max_by(|a, b| a.1.imbalance_s().total_cmp(&b.1.imbalance_s()))?;
        // A thread that waited for a core only seems to have more work.
        let preempted_s = worst.threads().iter().filter_map(|thread| thread.preempted_s).fold(0.0, f64::max);
        let gain_s = parts.iter().map(|(_, region)| region.imbalance_s()).sum::<f64>() / analysis.job.side_by_side();
        let is_real = region.imbalance_s() > preempted_s * worst.selected_share();
        (is_real && gain_s >= LEAST_GAIN_S.max(LEAST_SHARE * analysis.job.selected_wall_s())).then(|| {
            let place = if analysis.job.selected().count() > 1 { format!(" of {}", subject::of(&[worst])) } else { "".into() };
            let text = format!(
                "The threads{place} are uneven in the parallel region at {site}: {}. Even work would save about {gain_s:.2} s.",
                describe(region)
            );
            Finding { kind: KIND, text, gain_s: Some(gain_s) }
        })
    };
    let mut findings: Vec<Finding> = by_site.into_iter().filter_map(finding).collect();
    findings.sort_by(|a, b| b.gain_s.unwrap_or(0.0).total_cmp(&a.gain_s.unwrap_or(0.0)));
    findings.truncate(MOST_REGIONS);
    findings
}

fn describe(region: &RegionTime) -> String {
    let shares = || region.by_thread.values();
    let percent = 100.0 * shares().map(|it| it.idle()).sum::<f64>() / shares().map(|it| it.present).sum::<f64>();
    let most_s = shares().map(|it| it.busy()).fold(0.0, f64::max);
    let mean_s = shares().map(|it| it.busy()).sum::<f64>() / shares().len() as f64;
    if most_s - mean_s < region.imbalance_s() / 2.0 {
        return format!("they take turns at being the slowest, and are idle for {percent:.0}% of their time");
    }
    let is_busy =
        |(_, share): &(&u32, &kymo_waits::openmp::Share)| share.busy() - mean_s >= NEAR_BUSIEST * (most_s - mean_s);
    let (busy, others): (Vec<_>, Vec<_>) = region.by_thread.iter().partition(is_busy);
    let [busy_s, others_s] =
        [&busy, &others].map(|threads| threads.iter().map(|it| it.1.busy()).sum::<f64>() / threads.len() as f64);
    let names = busy.iter().map(|it| *it.0).collect::<Ranks>().to_string().replace("rank", "thread");
    format!(
        "{names} work{} for {busy_s:.2} s and the other{} for {others_s:.2} s, so {percent:.0}% of their time is idle",
        if busy.len() == 1 { "s" } else { "" },
        if others.len() == 1 { "" } else { "s" },
    )
}
