//! The four ways in which offloading commonly disappoints.

use std::collections::BTreeMap;

use kymo_format::device::{Device, Kind, Measure, Operation};

use super::{Finding, sizes};
use crate::Analysis;
use kymo_profile::device::Total;

const MOST_NAMED_SITES: usize = 3;

const LEAST_REPEATS: u64 = 8;
const LEAST_REPEATED_BYTES: u64 = 64_000;
/// Of all the bytes that cross.
const LEAST_REPEATED_SHARE: f64 = 0.1;

const LEAST_LAUNCHES: u64 = 1000;
/// Launching a kernel costs a few microseconds, so one that runs less than this is mostly cost.
const TINY_KERNEL_S: f64 = 20e-6;
/// Judges whether the launches matter, where the host's own clock saw less.
const USUAL_LAUNCH_S: f64 = 5e-6;
const LEAST_LAUNCH_SHARE: f64 = 0.02;

const LEAST_WAIT_S: f64 = 0.05;
const LEAST_WAIT_SHARE: f64 = 0.2;

/// Sums over the selected processes.
#[derive(Default)]
struct AtSite {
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

type Site<'a> = (&'a str, &'a AtSite);

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let mut by_site: BTreeMap<&str, AtSite> = BTreeMap::new();
    analysis.devices().all().for_each(|total| by_site.entry(total.subject.site_text()).or_default().add(total));
    let sites = Vec::from_iter(by_site.iter().map(|(&site, sums)| (site, sums)));
    let job = Job { sites, ranks: analysis.job.side_by_side(), wall_s: analysis.job.selected_wall_s() };
    [job.repeated_transfer(), job.tiny_launches(), job.device_wait(), job.host_fallback()]
        .into_iter()
        .flatten()
        .collect()
}

/// The largest first.
fn listed(sites: &[Site], size: impl Fn(&AtSite) -> f64) -> String {
    let mut sites = sites.to_vec();
    sites.sort_by(|a, b| size(b.1).total_cmp(&size(a.1)));
    let mut names = Vec::from_iter(sites.iter().take(MOST_NAMED_SITES).map(|site| site.0.to_owned()));
    names.extend((sites.len() > names.len()).then(|| format!("{} more", sites.len() - MOST_NAMED_SITES)));
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

fn about(seconds: f64) -> String {
    if seconds < 0.01 { "under 0.01 s".to_owned() } else { format!("about {seconds:.2} s") }
}

fn count(sites: &[Site], of: impl Fn(&AtSite) -> u64) -> u64 {
    sites.iter().map(|site| of(site.1)).fold(0, u64::saturating_add)
}

struct Job<'a> {
    sites: Vec<Site<'a>>,
    ranks: f64,
    wall_s: f64,
}

impl<'a> Job<'a> {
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
        let text = format!(
            "The same arrays are copied to the device {}again and again, at {}. If the host does not need them \
             meanwhile, a data region around the loop would save {} transfers, {} of the {} moved, and {}.",
            if sites.iter().any(|site| site.1.comes_back) { "and back " } else { "" },
            listed(&sites, |it| it.repeated_bytes as f64),
            count(&sites, |it| it.repeats),
            sizes::bytes(saved),
            sizes::bytes(all),
            about(gain_s),
        );
        let matters = saved >= LEAST_REPEATED_BYTES && saved as f64 >= all as f64 * LEAST_REPEATED_SHARE;
        matters.then_some(Finding { kind: "repeated_transfer", text, gain_s: Some(gain_s) })
    }

    fn tiny_launches(&self) -> Option<Finding> {
        // Without the device's times, the host's waits bound them: a site's own, and a share of those elsewhere.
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
        let length = match sites.iter().all(|site| site.1.kernels > 0) {
            true => format!("a kernel runs for {:.1} µs", mean_s * 1e6),
            false => format!("the host waits {:.1} µs for a kernel", mean_s * 1e6),
        };
        let text = format!(
            "{launches} tiny kernels are launched at {}: on average {length}. Fusing the loops, or giving each launch \
             more work, would save {}.",
            listed(&sites, |it| it.launches as f64),
            about(gain_s),
        );
        let matters = gain_s.max(launches as f64 * USUAL_LAUNCH_S / self.ranks) >= self.wall_s * LEAST_LAUNCH_SHARE;
        matters.then_some(Finding { kind: "tiny_launches", text, gain_s: Some(gain_s) })
    }

    fn device_wait(&self) -> Option<Finding> {
        let wait_s = self.wall_s(&self.sites, |it| it.wait_s).min(self.wall_s);
        let sites = self.sites_where(|it| it.wait_s / self.ranks >= wait_s / 10.0).unwrap_or(self.sites.clone());
        // Only what the host does besides can go on meanwhile.
        let serving_s = |it: &AtSite| (it.transfer_s - it.copy_wait_s).max(0.0) + it.launch_s;
        let besides_s = self.wall_s - wait_s - self.wall_s(&self.sites, serving_s);
        let gain_s = wait_s.min(besides_s).max(0.0);
        let text = format!(
            "The host waits for the device for {wait_s:.2} s, {:.0}% of the time, at {}. Doing its own work meanwhile, \
             with async, could save up to {gain_s:.2} s; beyond that, only less work on the device helps.",
            100.0 * wait_s / self.wall_s,
            listed(&sites, |it| it.wait_s),
        );
        let matters = wait_s >= LEAST_WAIT_S.max(self.wall_s * LEAST_WAIT_SHARE);
        matters.then_some(Finding { kind: "device_wait", text, gain_s: Some(gain_s) })
    }

    fn host_fallback(&self) -> Option<Finding> {
        let sites = self.sites_where(|it| it.on_host > 0)?;
        let remedy = match self.sites.iter().any(|site| site.1.on_device_s > 0.0) {
            true => "Others ran on a device, so look for an if clause or a change of device.",
            false => "Check that the build offloads (-foffload, -acc=gpu), that a GPU is visible, and ACC_DEVICE_TYPE.",
        };
        let runs = count(&sites, |it| it.on_host);
        let text = format!(
            "OpenACC code ran on the host, not on a device: {runs} {}, for {}, at {}. {remedy}",
            if runs == 1 { "time" } else { "times" },
            about(self.wall_s(&sites, |it| it.on_host_s)),
            listed(&sites, |it| it.on_host_s),
        );
        Some(Finding { kind: "host_fallback", text, gain_s: None })
    }
}
