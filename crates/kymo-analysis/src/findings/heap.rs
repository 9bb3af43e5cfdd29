//! Where the heap went, and what could not be seen of it.

use std::collections::BTreeMap;

use kymo_format::fact::Notice;

use super::{Finding, sizes, subject};
use crate::Analysis;
use kymo_profile::resources;

const KIND: &str = "heap";
/// The runtimes themselves keep some buffers to the end.
const LEAST_LEAKED_BYTES: u64 = 1_000_000;
/// From one site, this many are worth naming.
const MANY_ALLOCATIONS: u64 = 100_000;

/// The sum, and the largest part.
fn largest(sums: &BTreeMap<String, u64>) -> Option<(u64, &str, u64)> {
    let (site, &most) = sums.iter().max_by_key(|&(_, sum)| sum)?;
    Some((sums.values().copied().fold(0, u64::saturating_add), site, most))
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let peaks = analysis.job.selected().filter_map(|process| Some((resources::heap_peak_bytes(process)?, process)));
    let Some((peak_bytes, fullest)) = peaks.max_by_key(|&(bytes, _)| bytes) else { return Vec::new() };
    let (mut allocations, mut leaks, mut peaks) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for process in analysis.job.selected() {
        for (site, totals) in resources::heap_by_site(&analysis.code, process) {
            let add = |sums: &mut BTreeMap<String, u64>, amount| {
                let sum = sums.entry(site.clone()).or_default();
                *sum = sum.saturating_add(amount);
            };
            add(&mut allocations, totals.allocations);
            add(&mut leaks, totals.leaked_bytes.unwrap_or(0));
            add(&mut peaks, if process.index == fullest.index { totals.peak_bytes } else { 0 });
        }
    }
    let mut text = format!("The heap peaked at {} in {}", sizes::bytes(peak_bytes), subject::of(&[fullest]));
    text.extend(largest(&peaks).map(|(_, site, most)| format!("; {site} held up to {}", sizes::bytes(most))));
    if let Some((all, site, most)) = largest(&allocations).filter(|&(.., most)| most >= MANY_ALLOCATIONS) {
        text += &format!(". {site} made {most} of the {all} allocations");
    }
    let leak = largest(&leaks).filter(|&(all, ..)| all >= LEAST_LEAKED_BYTES).map(|(all, site, most)| {
        format!("{} leaked, still allocated at exit: {} of it from {site}.", sizes::bytes(all), sizes::bytes(most))
    });
    let texts = [text + ". See --table heap."].into_iter().chain(leak);
    texts.map(|text| Finding { kind: KIND, text, gain_s: None }).collect()
}

/// The sentence for one of this source's notices.
pub fn notice(kind: u32, who: &str) -> String {
    match kind {
        Notice::HEAP_OWN_MALLOC => format!(
            "The heap of {who} was not recorded: its malloc is in the program itself, or preloaded ahead of kymo's. \
             Link the allocator as a shared library."
        ),
        Notice::HEAP_SANITIZER => {
            format!("The heap of {who} was not recorded, since a sanitizer keeps it. Build without -fsanitize.")
        }
        Notice::HEAP_OWN_NEW => format!(
            "The heap figures of {who} lack C++'s new, which its allocator serves without malloc. \
             Run with the C library's allocator to see it."
        ),
        _ => format!("There was no memory to follow some blocks of {who}, so its heap peaks and leaks are too low."),
    }
}
