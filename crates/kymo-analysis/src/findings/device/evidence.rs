//! The evidence and text of each finding about offloading.

use serde::Serialize;

use crate::finding::{Evidence, Finding};
use crate::wording::sizes;

const MOST_NAMED_SITES: usize = 3;

fn listed(Finding { sites, .. }: &Finding) -> String {
    let mut names = Vec::from_iter(sites.iter().take(MOST_NAMED_SITES).map(|site| site.text.clone()));
    names.extend((sites.len() > names.len()).then(|| format!("{} more", sites.len() - MOST_NAMED_SITES)));
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

fn about(seconds: f64) -> String {
    if seconds < 0.01 { "under 0.01 s".to_owned() } else { format!("about {seconds:.2} s") }
}

#[derive(Serialize)]
pub struct RepeatedTransfer {
    pub repeats: u64,
    pub repeated_bytes: u64,
    pub all_bytes: u64,
    pub comes_back: bool,
}

impl Evidence for RepeatedTransfer {
    const KIND: &str = "repeated_transfer";

    fn text(&self, finding: &Finding) -> String {
        format!(
            "The same arrays are copied to the device {}again and again, at {}. If the host does not need them \
             meanwhile, a data region around the loop would save {} transfers, {} of the {} moved, and {}.",
            if self.comes_back { "and back " } else { "" },
            listed(finding),
            self.repeats,
            sizes::bytes(self.repeated_bytes),
            sizes::bytes(self.all_bytes),
            about(finding.saves_s()),
        )
    }
}

#[derive(Serialize)]
pub struct TinyLaunches {
    pub launches: u64,
    /// A kernel's mean time if the device timed it, and else the host's mean wait for a kernel.
    pub mean_s: f64,
    pub is_timed_on_device: bool,
}

impl Evidence for TinyLaunches {
    const KIND: &str = "tiny_launches";

    fn text(&self, finding: &Finding) -> String {
        let length = match self.is_timed_on_device {
            true => format!("a kernel runs for {:.1} µs", self.mean_s * 1e6),
            false => format!("the host waits {:.1} µs for a kernel", self.mean_s * 1e6),
        };
        format!(
            "{} tiny kernels are launched at {}: on average {length}. Fusing the loops, or giving each launch more \
             work, would save {}.",
            self.launches,
            listed(finding),
            about(finding.saves_s()),
        )
    }
}

#[derive(Serialize)]
pub struct DeviceWait {
    pub wait_s: f64,
    pub share_of_time: f64,
}

impl Evidence for DeviceWait {
    const KIND: &str = "device_wait";

    fn text(&self, finding: &Finding) -> String {
        format!(
            "The host waits for the device for {:.2} s, {:.0}% of the time, at {}. Doing its own work meanwhile, with \
             async, could save up to {:.2} s; beyond that, only less work on the device helps.",
            self.wait_s,
            100.0 * self.share_of_time,
            listed(finding),
            finding.saves_s(),
        )
    }
}

#[derive(Serialize)]
pub struct HostFallback {
    pub runs: u64,
    pub time_s: f64,
}

impl Evidence for HostFallback {
    const KIND: &str = "host_fallback";

    fn text(&self, finding: &Finding) -> String {
        format!(
            "OpenACC code ran on the host, not on a device: {} {}, for {}, at {}. {}",
            self.runs,
            if self.runs == 1 { "time" } else { "times" },
            about(self.time_s),
            listed(finding),
            finding.advice.as_deref().unwrap_or_default(),
        )
    }
}
