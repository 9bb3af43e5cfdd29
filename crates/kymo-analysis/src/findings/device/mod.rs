//! Four common faults in offloading: repeated transfers, tiny kernels, waiting for the device, and host fallback.

mod evidence;

use std::collections::BTreeMap;

use kymo_format::device::{Device, Kind, Measure, Operation};
use kymo_job::{Rank, SourceSite};
use kymo_profile::device::Total;

use crate::{Analysis, Finding};
use evidence::{DeviceWait, HostFallback, RepeatedTransfer, TinyLaunches};

const LEAST_REPEATS: u64 = 8;
const LEAST_REPEATED_BYTES: u64 = 64_000;
/// As a share of all the bytes transferred.
const LEAST_REPEATED_SHARE: f64 = 0.1;

const LEAST_LAUNCHES: u64 = 1000;
/// Launching a kernel costs a few microseconds, so one that runs less than this is mostly cost.
const TINY_KERNEL_S: f64 = 20e-6;
/// A launch's assumed cost. If the measured cost is lower, this decides whether the launches are worth a finding.
const USUAL_LAUNCH_S: f64 = 5e-6;
const LEAST_LAUNCH_SHARE: f64 = 0.02;

const LEAST_WAIT_S: f64 = 0.05;
const LEAST_WAIT_SHARE: f64 = 0.2;

/// Sums over the selected processes.
#[derive(Default)]
struct AtSite {
    /// The same for each rank, with no lists of their own.
    by_rank: BTreeMap<Rank, AtSite>,
    on_host: u64,
    on_host_s: f64,
    on_device_s: f64,
    launches: u64,
    launch_s: f64,
    kernels: u64,
    kernel_s: f64,
    wait_s: f64,
    /// The part of `wait_s` that is in blocking copies.
    copy_wait_s: f64,
    bytes: u64,
    transfer_s: f64,
    device_transfer_s: f64,
    repeats: u64,
    repeated_bytes: u64,
    comes_back: bool,
}

impl AtSite {
    fn add(&mut self, total: &Total) {
        let add = |sum: &mut u64, measure| *sum = sum.saturating_add(total.measures[measure]);
        let (count, seconds) = match total.subject.kind {
            Kind::Compute if total.subject.device == Device::Host => (&mut self.on_host, &mut self.on_host_s),
            Kind::Compute => (&mut 0, &mut self.on_device_s),
            Kind::Launch => (&mut self.launches, &mut self.launch_s),
            Kind::Kernel => (&mut self.kernels, &mut self.kernel_s),
            Kind::Wait => (&mut 0, &mut self.wait_s),
            // A data region saves the allocations too.
            Kind::Upload | Kind::Download | Kind::Alloc | Kind::Free => (&mut 0, &mut self.transfer_s),
            _ => return,
        };
        add(count, Measure::Count);
        *seconds += total.time_s;
        if total.subject.kind == Kind::Wait && total.subject.name.as_deref().map(str::as_bytes) == Some(Operation::COPY)
        {
            self.copy_wait_s += total.time_s;
        }
        if total.is_transfer() {
            add(&mut self.bytes, Measure::Bytes);
            add(&mut self.repeats, Measure::Repeats);
            add(&mut self.repeated_bytes, Measure::RepeatedBytes);
            self.device_transfer_s += total.device_s.unwrap_or(0.0);
            self.comes_back |= total.subject.kind == Kind::Download && total.measures[Measure::Repeats] > 0;
        }
    }
}

type Site<'a> = (&'a SourceSite, &'a AtSite);

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let (mut by_site, unknown) = (BTreeMap::<&SourceSite, AtSite>::new(), SourceSite::unknown());
    for (process, all) in analysis.devices().by_process(&analysis.job) {
        for total in &all.totals {
            let sums = by_site.entry(total.subject.site.as_ref().unwrap_or(&unknown)).or_default();
            sums.add(total);
            if let Some(rank) = process.rank {
                sums.by_rank.entry(rank).or_default().add(total);
            }
        }
    }
    let sites = Vec::from_iter(by_site.iter().map(|(&site, sums)| (site, sums)));
    let all = AllSites { sites, ranks: analysis.job.concurrent_ranks(), wall_s: analysis.job.selected_wall_s() };
    [all.repeated_transfer(), all.tiny_launches(), all.device_wait(), all.host_fallback()]
        .into_iter()
        .flatten()
        .collect()
}

/// A finding that lacks only its evidence, with the sites by `size`, the largest first.
fn at(mut sites: Vec<Site>, size: impl Fn(&AtSite) -> f64, gain_s: Option<f64>, advice: &str) -> Finding {
    sites.sort_by(|a, b| size(b.1).total_cmp(&size(a.1)));
    let by_rank = sites.iter().flat_map(|(_, sums)| &sums.by_rank);
    let ranks = by_rank.filter(|(_, sums)| size(sums) > 0.0).map(|(&rank, _)| rank).collect();
    let sites = sites.into_iter().map(|(site, _)| site.clone()).collect();
    Finding { ranks, sites, gain_s, advice: Some(advice.to_owned()), ..Finding::default() }
}

fn count(sites: &[Site], of: impl Fn(&AtSite) -> u64) -> u64 {
    sites.iter().map(|site| of(site.1)).fold(0, u64::saturating_add)
}

struct AllSites<'a> {
    sites: Vec<Site<'a>>,
    ranks: f64,
    wall_s: f64,
}

impl<'a> AllSites<'a> {
    /// `None` if there are none.
    fn sites_where(&self, holds: impl Fn(&AtSite) -> bool) -> Option<Vec<Site<'a>>> {
        Some(Vec::from_iter(self.sites.iter().copied().filter(|site| holds(site.1)))).filter(|it| !it.is_empty())
    }

    fn wall_s(&self, sites: &[Site], of: impl Fn(&AtSite) -> f64) -> f64 {
        sites.iter().map(|site| of(site.1)).sum::<f64>() / self.ranks
    }

    fn repeated_transfer(&self) -> Option<Finding> {
        let sites = self.sites_where(|it| it.repeats >= LEAST_REPEATS)?;
        let (saved, all) = (count(&sites, |it| it.repeated_bytes), count(&self.sites, |it| it.bytes));
        let share = |it: &AtSite| it.repeated_bytes as f64 / it.bytes.max(1) as f64;
        let gain_s = self.wall_s(&sites, |it| it.transfer_s.max(it.device_transfer_s) * share(it));
        let evidence = RepeatedTransfer {
            repeats: count(&sites, |it| it.repeats),
            repeated_bytes: saved,
            all_bytes: all,
            comes_back: sites.iter().any(|site| site.1.comes_back),
        };
        let matters = saved >= LEAST_REPEATED_BYTES && saved as f64 >= all as f64 * LEAST_REPEATED_SHARE;
        matters.then(|| {
            at(sites, |it| it.repeated_bytes as f64, Some(gain_s), "Put a data region around the loop.")
                .with_evidence(evidence)
        })
    }

    fn tiny_launches(&self) -> Option<Finding> {
        // Without times from the device, the host's waits are an upper bound on the kernels' time: the launching site's
        // own waits, plus its share of the waits at sites that launch nothing.
        let all_launches = count(&self.sites, |it| it.launches).max(1) as f64;
        let elsewhere_s: f64 = self.sites.iter().filter(|site| site.1.launches == 0).map(|site| site.1.wait_s).sum();
        let each_s = |it: &AtSite| match it.kernels {
            0 => it.wait_s / it.launches as f64 + elsewhere_s / all_launches,
            kernels => it.kernel_s / kernels as f64,
        };
        let sites = self.sites_where(|it| it.launches >= LEAST_LAUNCHES && each_s(it) < TINY_KERNEL_S)?;
        let launches = count(&sites, |it| it.launches);
        let gain_s = self.wall_s(&sites, |it| it.launch_s.max(it.on_device_s - it.wait_s - it.transfer_s));
        let mean_s = sites.iter().map(|site| each_s(site.1) * site.1.launches as f64).sum::<f64>() / launches as f64;
        let evidence =
            TinyLaunches { launches, mean_s, is_timed_on_device: sites.iter().all(|site| site.1.kernels > 0) };
        let matters = gain_s.max(launches as f64 * USUAL_LAUNCH_S / self.ranks) >= self.wall_s * LEAST_LAUNCH_SHARE;
        let advice = "Fuse the loops, or give each launch more work.";
        matters.then(|| at(sites, |it| it.launches as f64, Some(gain_s), advice).with_evidence(evidence))
    }

    fn device_wait(&self) -> Option<Finding> {
        let wait_s = self.wall_s(&self.sites, |it| it.wait_s).min(self.wall_s);
        let sites = self.sites_where(|it| it.wait_s / self.ranks >= wait_s / 10.0).unwrap_or(self.sites.clone());
        // Async can overlap a wait only with the host's own work, which excludes transfers and launches.
        let serving_s = |it: &AtSite| (it.transfer_s - it.copy_wait_s).max(0.0) + it.launch_s;
        let besides_s = self.wall_s - wait_s - self.wall_s(&self.sites, serving_s);
        let gain_s = wait_s.min(besides_s).max(0.0);
        let evidence = DeviceWait { wait_s, share_of_time: wait_s / self.wall_s };
        let matters = wait_s >= LEAST_WAIT_S.max(self.wall_s * LEAST_WAIT_SHARE);
        let advice = "Launch with async, and do the host's own work before the wait.";
        matters.then(|| at(sites, |it| it.wait_s, Some(gain_s), advice).with_evidence(evidence))
    }

    fn host_fallback(&self) -> Option<Finding> {
        let sites = self.sites_where(|it| it.on_host > 0)?;
        let advice = match self.sites.iter().any(|site| site.1.on_device_s > 0.0) {
            true => "Others ran on a device, so look for an if clause or a change of device.",
            false => "Check that the build offloads (-foffload, -acc=gpu), that a GPU is visible, and ACC_DEVICE_TYPE.",
        };
        let evidence =
            HostFallback { runs: count(&sites, |it| it.on_host), time_s: self.wall_s(&sites, |it| it.on_host_s) };
        Some(at(sites, |it| it.on_host_s, None, advice).with_evidence(evidence))
    }
}
