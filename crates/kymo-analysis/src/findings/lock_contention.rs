//! Threads that take turns at a mutex, a critical section or another lock.

use std::collections::BTreeMap;

use kymo_job::{FunctionId, Location, Process, SourceSite};
use kymo_profile::{Lock, LockWaits};
use kymo_waits::replay::{Change, Scenario, Work};
use serde::Serialize;

use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};
use crate::fixes::{Fix, Suspects};

const MOST_NAMED: usize = 2;
const LEAST_GAIN_SHARE: f64 = 0.01;
/// Of the threads' time. So much waiting is worth a word even if the holders would be as late without it.
const LEAST_SHARE_WITHOUT_GAIN: f64 = 0.15;
/// A holder with this much of the waiting stands for all of it.
const NEARLY_ALL: f64 = 0.9;

/// The waits for the locks that one function takes.
struct Contention<'a> {
    /// Where most of them are.
    site: Location,
    kind: Lock,
    wait_s: f64,
    waits: Vec<(&'a Process, LockWaits)>,
}

/// The longest first.
fn contentions(analysis: &Analysis) -> Vec<Contention<'_>> {
    let mut by_function: BTreeMap<FunctionId, Vec<(&Process, LockWaits)>> = BTreeMap::new();
    for process in analysis.job.selected() {
        for waits in analysis.profile.lock_waits(process, &analysis.code) {
            by_function.entry(waits.site.function).or_default().push((process, waits));
        }
    }
    let mut all = Vec::from_iter(by_function.into_values().filter_map(|waits| {
        let ((site, kind), _) = most_waited(&waits, |it| (it.site, it.kind))?;
        Some(Contention { site, kind, wait_s: waits.iter().map(|(_, waits)| waits.wait_s).sum(), waits })
    }));
    all.retain(|it| it.wait_s >= analysis.least_gain_s(LEAST_GAIN_SHARE));
    all.sort_by(|a, b| b.wait_s.total_cmp(&a.wait_s));
    all.truncate(MOST_NAMED);
    all
}

fn most_waited<Key: Ord>(waits: &[(&Process, LockWaits)], key: impl Fn(&LockWaits) -> Key) -> Option<(Key, f64)> {
    let mut sums: BTreeMap<Key, f64> = BTreeMap::new();
    waits.iter().for_each(|(_, waits)| *sums.entry(key(waits)).or_default() += waits.wait_s);
    sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
}

pub fn suspects(analysis: &Analysis) -> Suspects {
    let suspect = |Contention { site, .. }| (Fix::NoLock(site), Scenario::of([Change::removing(Work::Locking(site))]));
    contentions(analysis).into_iter().map(suspect).collect()
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let finding = |Contention { site, kind, wait_s, mut waits }: Contention| {
        let gain_s = analysis.gains().get(&Fix::NoLock(site))?;
        let gain_s = Some(gain_s).filter(|&it| it >= analysis.least_gain_s(LEAST_GAIN_SHARE));
        let of_thread = |(process, waits): &(&Process, LockWaits)| {
            waits.wait_s / f64::from(analysis.workloads().of(process).width.max(1))
        };
        let mean_wait_s = waits.iter().map(of_thread).sum::<f64>() / analysis.job.concurrent_ranks();
        if gain_s.is_none() && mean_wait_s < analysis.least_gain_s(LEAST_SHARE_WITHOUT_GAIN) {
            return None;
        }
        let (ranks, site) = (ranks_of(waits.iter().map(|&(process, _)| process)), analysis.code.source_site(site));
        waits.retain(|(_, waits)| waits.holder.is_some());
        let holder = most_waited(&waits, |it| it.holder.map(|holder| holder.function));
        waits.retain(|(_, waits)| holder.is_some_and(|it| it.0 == waits.holder.map(|holder| holder.function)));
        let evidence = LockContention {
            lock: kind.name(),
            in_words: match kind {
                Lock::Critical => "a critical section",
                Lock::Atomic => "an atomic update",
                Lock::Mutex => "a mutex",
                Lock::ReadWrite | Lock::OpenMp => "a lock",
            },
            wait_s,
            may_be_more: analysis.why_lock_waits_are_missing().is_some(),
            holder: most_waited(&waits, |it| it.holder).and_then(|it| it.0).map(|it| analysis.code.source_site(it)),
            holder_share: holder.map_or(0.0, |(_, held_s)| held_s / wait_s),
        };
        let advice = match evidence.holder.as_ref().filter(|holder| holder.function != site.function) {
            Some(holder) => {
                format!("Call {} outside the lock, on each thread's own data.", kymo_symbols::shorten(&holder.function))
            }
            None => "Let each thread work on its own data, and take the lock only to merge that.".to_owned(),
        };
        let sites = [site].into_iter().chain(evidence.holder.clone()).collect();
        Some(
            Finding {
                ranks,
                sites,
                gain_s,
                concerns_s: gain_s.is_none().then_some(mean_wait_s),
                advice: Some(advice),
                ..Finding::default()
            }
            .with_evidence(evidence),
        )
    };
    contentions(analysis).into_iter().filter_map(finding).collect()
}

#[derive(Serialize)]
struct LockContention {
    /// As in the `locks` table.
    lock: &'static str,
    #[serde(skip)]
    in_words: &'static str,
    /// Over all threads.
    wait_s: f64,
    /// Whether the waiting threads also slept in no sample.
    may_be_more: bool,
    /// Where the holder mostly was, and that function's share of the waiting.
    holder: Option<SourceSite>,
    holder_share: f64,
}

impl Evidence for LockContention {
    const KIND: &str = "lock_contention";

    fn text(&self, finding: &Finding) -> String {
        let most = if self.holder_share < NEARLY_ALL { "most of all " } else { "" };
        let holder = self.holder.as_ref().map(|holder| format!(", {most}while its holder is in {}", holder.short()));
        let gain = match finding.gain_s {
            Some(gain_s) => format!("would save about {gain_s:.2} s"),
            None => "saves time only if the waiting threads then take over some work".to_owned(),
        };
        format!(
            "Threads take turns at {} in {}: they wait {}{:.2} s for it{}. Ending those waits {gain}.",
            self.in_words,
            finding.sites[0].short(),
            if self.may_be_more { "at least " } else { "" },
            self.wait_s,
            holder.unwrap_or_default(),
        )
    }
}
