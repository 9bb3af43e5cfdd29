//! Threads or ranks that took turns on fewer cores than they could have used.

use std::collections::{BTreeMap, BTreeSet};

use kymo_job::{Process, ProcessIndex, Ranks, ThreadNumber};
use serde::Serialize;

use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};
use crate::wording::subject;

const LEAST_SHARE: f64 = 0.1;
const LEAST_GAIN_S: f64 = 0.05;

struct ConfinedThread<'a> {
    process: &'a Process,
    thread: ThreadNumber,
    span_s: (f64, f64),
    runnable_s: f64,
    preempted_s: f64,
}

/// The threads of one host that may run only on some cores, and are too many for them.
struct Oversubscription<'a> {
    cores: Ranks,
    sharers: Vec<&'a Process>,
    threads: Ranks,
    most_at_once: usize,
    gain_s: f64,
    /// Whether these threads, and not other programs, caused most of their own wait for a core.
    explains_preemption: bool,
}

fn is_within(mask: &[u8], outer: &[u8]) -> bool {
    mask.len() <= outer.len() && mask.iter().zip(outer).all(|(bits, outer)| bits & !outer == 0)
}

fn oversubscriptions(analysis: &Analysis) -> Vec<Oversubscription<'_>> {
    let mut hosts: BTreeMap<&str, BTreeMap<&[u8], Vec<ConfinedThread>>> = BTreeMap::new();
    for process in analysis.job.selected().filter(|process| process.is_whole()) {
        for thread in process.working_threads() {
            let mask = process.recorded.affinities.get(&thread.number);
            if let (Some(mask), Some(span_s), Some(preempted_s)) = (mask, thread.span_s, thread.preempted_s) {
                let (thread, runnable_s) = (thread.number, thread.cpu_s + preempted_s);
                let by_mask = hosts.entry(&process.recorded.identity.host).or_default();
                by_mask.entry(mask).or_default().push(ConfinedThread {
                    process,
                    thread,
                    span_s,
                    runnable_s,
                    preempted_s,
                });
            }
        }
    }
    let mut oversubscriptions = Vec::new();
    for by_mask in hosts.values() {
        let of_mask = |mask: &&[u8]| {
            let confined = by_mask.iter().filter(|(inner, _)| is_within(inner, mask)).flat_map(|(_, sharers)| sharers);
            Oversubscription::of(mask, &confined.collect::<Vec<_>>())
        };
        oversubscriptions.extend(by_mask.keys().filter_map(of_mask));
    }
    oversubscriptions
}

impl<'a> Oversubscription<'a> {
    fn of(mask: &[u8], sharers: &[&ConfinedThread<'a>]) -> Option<Self> {
        let cores: Ranks = Ranks::of_numbers(
            (0..8 * mask.len() as u32).filter(|core| mask[*core as usize / 8] >> (core % 8) & 1 != 0),
        );
        let mut changes: Vec<(f64, isize)> =
            sharers.iter().flat_map(|it| [(it.span_s.0, 1), (it.span_s.1, -1)]).collect();
        changes.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let alive = changes.iter().scan(0, |alive, (_, change)| {
            *alive += change;
            Some(*alive)
        });
        let (most_at_once, span_s) = (alive.max()?.max(1) as usize, changes.last()?.0 - changes.first()?.0);
        // The runnable time beyond what the cores could have supplied, even with nothing else to run.
        let excess_s = sharers.iter().map(|it| it.runnable_s).sum::<f64>() - cores.count() as f64 * span_s;
        let gain_s = excess_s / most_at_once as f64;
        (gain_s >= LEAST_GAIN_S.max(LEAST_SHARE * span_s)).then(|| Self {
            cores,
            sharers: sharers.iter().map(|it| it.process).collect(),
            threads: Ranks::of_numbers(sharers.iter().map(|it| it.thread.0)),
            most_at_once,
            gain_s,
            explains_preemption: excess_s >= sharers.iter().map(|it| it.preempted_s).sum::<f64>() / 2.0,
        })
    }
}

/// The processes whose waits for a core come from the job's own oversubscription, and not from a busy machine.
pub fn explained(analysis: &Analysis) -> BTreeSet<ProcessIndex> {
    let oversubscriptions = oversubscriptions(analysis).into_iter().filter(|group| group.explains_preemption);
    oversubscriptions.flat_map(|group| group.sharers).map(|process| process.index).collect()
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let oversubscriptions = oversubscriptions(analysis);
    let Some(worst) = oversubscriptions.iter().max_by(|a, b| a.gain_s.total_cmp(&b.gain_s)) else { return Vec::new() };
    let Oversubscription { cores, sharers, threads, most_at_once, gain_s, .. } = worst;
    let ranks = subject::ranks(sharers.iter().copied()).unwrap_or_default();
    let rank_count = BTreeSet::from_iter(sharers.iter().filter_map(|process| process.job.zip(process.rank))).len();
    let is_one_process = sharers.iter().all(|process| process.pid == sharers[0].pid);
    let threads = threads.called("Thread");
    let (who, remedy) = match (is_one_process, rank_count) {
        (true, 0) => (threads, "the number of threads, OMP_PLACES and taskset"),
        (true, _) => (format!("{threads} of {ranks}"), "the cores that the launcher gives each rank"),
        (false, 0) => (format!("{most_at_once} threads of several processes"), "how many run at once"),
        (false, count) if count == *most_at_once => (format!("R{}", &ranks[1..]), "the launcher's binding"),
        (false, _) => {
            (format!("{most_at_once} threads of {ranks}"), "the number of threads and the launcher's binding")
        }
    };
    let is_named = |process: &&Process| sharers.iter().any(|it| it.index == process.index);
    let others = subject::ranks(oversubscriptions.iter().flat_map(|it| it.sharers.clone()).filter(|it| !is_named(it)));
    let host = (rank_count > 0).then(|| sharers[0].recorded.identity.host.clone());
    let finding = Finding {
        ranks: ranks_of(oversubscriptions.iter().flat_map(|group| group.sharers.iter().copied())),
        gain_s: Some(*gain_s),
        advice: Some(format!("Give each a core of its own: check {remedy}.")),
        ..Finding::default()
    };
    vec![finding.with_evidence(SharedCore {
        who,
        most_at_once: *most_at_once,
        cores: cores.clone(),
        host,
        others,
        remedy,
    })]
}

/// Describes the group of threads that loses the most time by sharing cores.
#[derive(Serialize)]
struct SharedCore {
    who: String,
    most_at_once: usize,
    cores: Ranks,
    host: Option<String>,
    /// The other ranks that share cores.
    others: Option<String>,
    /// The settings to check.
    remedy: &'static str,
}

impl Evidence for SharedCore {
    const KIND: &str = "shared_core";

    fn text(&self, finding: &Finding) -> String {
        format!(
            "{} share {}{}, and take turns.{} A core for each would save about {:.2} s.",
            self.who,
            self.cores.called("core"),
            self.host.as_ref().map(|host| format!(" of {host}")).unwrap_or_default(),
            self.others.as_ref().map(|others| format!(" Cores are also shared in {others}.")).unwrap_or_default(),
            finding.saves_s(),
        )
    }
}
