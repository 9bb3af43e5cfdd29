//! Where the heap went, and what leaked.

use std::collections::BTreeMap;

use kymo_job::SourceSite;
use kymo_profile::heap;
use serde::Serialize;

use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};
use crate::wording::{sizes, subject};

/// The runtimes themselves keep some buffers to the end.
const LEAST_LEAKED_BYTES: u64 = 1_000_000;
/// A site that makes this many allocations is named in the finding.
const MANY_ALLOCATIONS: u64 = 100_000;

/// The site with the largest amount, in bytes or in allocations.
#[derive(Serialize)]
struct Largest {
    site: SourceSite,
    amount: u64,
    /// The total over all sites.
    of: u64,
}

impl Largest {
    fn among(sums: &BTreeMap<SourceSite, u64>) -> Option<Self> {
        let (site, &amount) = sums.iter().max_by_key(|&(_, sum)| sum)?;
        Some(Self { site: site.clone(), amount, of: sums.values().copied().fold(0, u64::saturating_add) })
    }
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let peaks = analysis.job.selected().filter_map(|process| Some((heap::peak_bytes(process)?, process)));
    let Some((peak_bytes, fullest)) = peaks.max_by_key(|&(bytes, _)| bytes) else { return Vec::new() };
    let (mut allocations, mut leaks, mut peaks, mut leaking) =
        (BTreeMap::new(), BTreeMap::new(), BTreeMap::new(), Vec::new());
    for process in analysis.job.selected() {
        for (site, totals) in heap::by_site(&analysis.code, process) {
            let add = |sums: &mut BTreeMap<SourceSite, u64>, amount| {
                let sum = sums.entry(site.clone()).or_default();
                *sum = sum.saturating_add(amount);
            };
            add(&mut allocations, totals.allocations);
            add(&mut leaks, totals.leaked_bytes.unwrap_or(0));
            add(&mut peaks, if process.index == fullest.index { totals.peak_bytes } else { 0 });
            if totals.leaked_bytes > Some(0) {
                leaking.push((site, process));
            }
        }
    }
    let (bytes, allocations) =
        (Largest::among(&peaks), Largest::among(&allocations).filter(|it| it.amount >= MANY_ALLOCATIONS));
    let peak = Finding {
        ranks: ranks_of([fullest]),
        sites: bytes.iter().chain(&allocations).map(|it| it.site.clone()).collect(),
        advice: bytes.as_ref().map(|it| format!("To lower the peak, free sooner what {} allocates.", it.site.short())),
        ..Finding::default()
    };
    let peak = peak.with_evidence(Peak { peak_bytes, process: subject::of(&[fullest]), bytes, allocations });
    let leak = Largest::among(&leaks).filter(|bytes| bytes.of >= LEAST_LEAKED_BYTES).map(|bytes| {
        let advice = Some(format!("Free the blocks that {} allocates.", bytes.site.short()));
        let ranks = ranks_of(leaking.iter().filter(|(site, _)| *site == bytes.site).map(|(_, process)| *process));
        Finding { ranks, sites: vec![bytes.site.clone()], advice, ..Finding::default() }.with_evidence(Leak { bytes })
    });
    [peak].into_iter().chain(leak).collect()
}

#[derive(Serialize)]
struct Peak {
    peak_bytes: u64,
    process: String,
    bytes: Option<Largest>,
    allocations: Option<Largest>,
}

impl Evidence for Peak {
    const KIND: &str = "heap";

    fn text(&self, _: &Finding) -> String {
        let mut text = format!("The heap peaked at {} in {}", sizes::bytes(self.peak_bytes), self.process);
        if let Some(Largest { site, amount, .. }) = &self.bytes {
            text += &format!("; {} held up to {}", site.text, sizes::bytes(*amount));
        }
        if let Some(Largest { site, amount, of }) = &self.allocations {
            text += &format!(". {} made {amount} of the {of} allocations", site.text);
        }
        text + ". See --table heap, and heap_stacks for the callers."
    }
}

#[derive(Serialize)]
struct Leak {
    bytes: Largest,
}

impl Evidence for Leak {
    const KIND: &str = Peak::KIND;

    fn text(&self, _: &Finding) -> String {
        let (all, most) = (sizes::bytes(self.bytes.of), sizes::bytes(self.bytes.amount));
        format!("{all} leaked, still allocated at exit: {most} of it from {}.", self.bytes.site.text)
    }
}
